"""Scores and logs single queries that are typed in the app, when they have a label."""

import csv
import threading
from dataclasses import replace
from datetime import datetime
from io import BytesIO
from pathlib import Path

from PIL import Image

from langsplat_st.capture.labels import Label
from langsplat_st.evaluation import figures, tables
from langsplat_st.evaluation.run import EvaluationSettings, Trial, run_protocol
from langsplat_st.scene import Scene

LOG = "asked.csv"
_lock = threading.Lock()


def score_if_labelled(
    scene: Scene, name: str, label: Label | None, text: str, spp: int | None, folder: Path
) -> tuple[Trial, Image.Image] | None:
    """Scores a query against a view's label, appends it to the log in `folder`, and returns the trial and its picture.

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
    folder.mkdir(parents=True, exist_ok=True)
    with _lock, (folder / LOG).open("a", newline="", encoding="utf-8") as file:
        rows = [["time", *tables.COLUMNS]] if file.tell() == 0 else []
        csv.writer(file).writerows(
            [*rows, [datetime.now().astimezone().isoformat(timespec="seconds"), *tables.cells(name, trial)]]
        )
    return trial, Image.open(BytesIO(*pictures.files.values()))
