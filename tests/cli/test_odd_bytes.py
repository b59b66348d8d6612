"""File names may be any bytes. Texts must be UTF-8."""

import os
import sys

import pytest

ODD = os.fsdecode(b"caf\xe9")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_files_with_such_names_work(command, capture, fake_models, tmp_path):
    file, scene = (capture / "splats.ply").rename(tmp_path / f"{ODD}.ply"), tmp_path / ODD
    assert (
        command("build", file, "-o", scene, "--views", 2, "--set", "views.size=64", "--up", "-y").status == 0
    )
    assert "caf\ufffd.html" in command("share", scene, "-o", tmp_path / f"{ODD}.html").out
    assert "<title>caf\ufffd" in (tmp_path / f"{ODD}.html").read_text(encoding="utf-8")


def test_such_texts_are_refused(built, command, tmp_path):
    for line in (
        ("share", built, "-o", tmp_path / "a.html", "--title"),
        ("share", built, "-o", tmp_path / "a.html", "--query"),
        ("inventory", built, "-o", tmp_path / "list", "--classes"),
        ("query", built),
    ):
        assert "not UTF-8: 'caf\ufffd'" in command(*line, ODD).status
