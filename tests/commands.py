"""Fixtures that run the command on the toy capture, with fake models."""

import sys
from types import SimpleNamespace

import pytest

from langsplat_st import scene
from langsplat_st.build import describers, imports
from langsplat_st.cli.main import main
from tests import toy


@pytest.fixture
def fake_models(monkeypatch):
    toy.FakeSegmenter.calls = toy.FakeEmbedder.calls = 0
    monkeypatch.setattr(describers, "Segmenter", toy.FakeSegmenter)
    monkeypatch.setattr(describers, "Embedder", toy.FakeEmbedder)
    monkeypatch.setattr(imports, "Embedder", toy.FakeEmbedder)
    monkeypatch.setattr(scene, "Embedder", toy.FakeEmbedder)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `langsplat-st` in this process. `status` is 0, or else an exit code or the error's message."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["langsplat-st", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return SimpleNamespace(status=stopped.value.code, **capsys.readouterr()._asdict())

    return run


@pytest.fixture
def capture(tmp_path):
    return toy.write_capture(tmp_path / "capture")


@pytest.fixture
def build(command, capture, tmp_path, fake_models):
    """Builds the toy capture into tmp_path/scene."""
    return lambda *more: command(
        "build", capture, "--splats", capture / "splats.ply", "-o", tmp_path / "scene", *more
    )


@pytest.fixture
def built(build, tmp_path):
    assert build().status == 0
    return tmp_path / "scene"
