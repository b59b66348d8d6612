"""Scores and logs single queries that are typed in the app, when they have a label."""

import csv
import threading
from dataclasses import replace
from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from langsplat_st.capture.labels import Label
from langsplat_st.evaluation import figures, tables
from langsplat_st.evaluation.run import EvaluationSettings, Trial, run_protocol
from langsplat_st.scene import Scene

LOG = "asked.csv"
_lock = threading.Lock()


class Scored(NamedTuple):
    trial: Trial
    picture: Image.Image
    why_unlogged: str | None  # a sentence, if the log could not be written


def score_if_labelled(
    scene: Scene, name: str, label: Label | None, text: str, spp: int | None, folder: Path
) -> Scored | None:
    """Scores a query against a view's label, and appends it to the log in `folder`.

    Returns None if the label does not have this text. Case and spacing are ignored.
    """
    same = [
        query
        for query in (label.queries if label else ())
        if query.casefold().split() == text.casefold().split()
    ]
    if label is None or not same:
        return None
    pictures = figures.QueryPictures(scene, 1)
    only = replace(label, queries={same[0]: label.queries[same[0]]})
    (trial,) = run_protocol(
        scene, [only], EvaluationSettings((spp,), 1), pictures.add, lambda done: None
    ).trials
    picture, now = Image.open(BytesIO(*pictures.files.values())), datetime.now().astimezone()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _lock, (folder / LOG).open("a", newline="", encoding="utf-8") as file:
            rows = [["time", *tables.COLUMNS]] if file.tell() == 0 else []
            csv.writer(file).writerows(
                [*rows, [now.isoformat(timespec="seconds"), *tables.cells(name, trial)]]
            )
    except OSError as error:
        return Scored(trial, picture, f"It could not be logged in {LOG}: {error.strerror}.")
    return Scored(trial, picture, None)
