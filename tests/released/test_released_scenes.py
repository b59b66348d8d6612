"""Scenes that earlier releases built still open and answer. README.md says how they were made."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import langsplat_st as ls
from tests import toy

COLOURS = list(toy.SQUARES)
EACH = 90  # Gaussians in a thing


@pytest.fixture(params=[1, 2])
def folder(request, fake_models):
    folder = Path(__file__).with_name(f"format_{request.param}")
    assert json.loads((folder / "scene.json").read_bytes())["version"] == request.param
    return folder


def colour_of(labels):
    """The thing that these Gaussians are, with at most a little of the floor that it stands on."""
    floor, *things = np.bincount(labels, minlength=4)
    assert floor < EACH / 5 and sum(things) == max(things) > 0.95 * EACH
    return COLOURS[np.argmax(things)]


def test_it_answers_texts_and_pictures_and_lists_its_things(folder):
    scene = ls.Scene.open(folder)
    labels, classes = scene.splats.extras["label"], scene.classify(COLOURS).numpy()
    for index, colour in enumerate(COLOURS):
        for answer in (scene.query(colour), scene.query(image=Image.new("RGB", (8, 8), colour))):
            assert answer.found and colour_of(labels[answer.instances[0].gaussians]) == colour
        assert colour_of(labels[classes == index]) == colour
    assert not scene.query("cat").found
    assert sorted(colour_of(labels[thing.gaussians]) for thing in scene.inventory()) == sorted(COLOURS)


def test_a_thing_is_cut_out_of_it_with_its_properties(folder, command, tmp_path):
    assert command("extract", folder, "blue", "-o", tmp_path / "blue.ply").status == 0
    assert colour_of(ls.load_splats(tmp_path / "blue.ply").extras["label"]) == "blue"
