"""Scores and logs single queries that are typed in the app, when they have a label."""

import csv
import threading
from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from torch.nn.functional import interpolate

from langsplat_st.asking.answers import Answer
from langsplat_st.capture.labels import Label
from langsplat_st.evaluation import figures, protocol, tables
from langsplat_st.evaluation.run import Trial
from langsplat_st.render.spp import Method
from langsplat_st.scene import Scene

LOG = "asked.csv"
_lock = threading.Lock()


class Scored(NamedTuple):
    trial: Trial
    picture: Image.Image
    why_unlogged: str | None  # a sentence, if the log could not be written


def labelled_query(label: Label | None, text: str) -> str | None:
    """The label's own spelling of a text, if it has it. Case and spacing are ignored."""
    queries = label.queries if label else ()
    return next((query for query in queries if query.casefold().split() == text.casefold().split()), None)


def score_answer(
    scene: Scene, name: str, label: Label, query: str, answer: Answer, method: Method, folder: Path
) -> Scored:
    """Scores the very peak that the user is shown against the label of its view, and appends that to the log."""
    where, truth, pictures = answer.view, label.queries[query], figures.QueryPictures(scene, 1)
    original, camera = scene.cameras[where.name], scene.cameras[where.name].resized(label.width, label.height)
    x, y = (
        int((where.peak[0] + 0.5) * label.width / original.width),
        int((where.peak[1] + 0.5) * label.height / original.height),
    )
    spike = np.zeros((1, label.height, label.width), np.float32)
    spike[0, y, x] = 1
    trial = Trial(
        where.name, query, method, 0, protocol.localise(spike, truth.boxes)._replace(level=where.level), None
    )
    heat = interpolate(where.heatmap.cpu()[None, None], (label.height, label.width), mode="bilinear")[0]
    pictures.add(trial, camera, truth, camera.as_photographed(heat)[0])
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
