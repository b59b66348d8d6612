"""Fixtures that run the command on the toy capture, with fake models."""

import logging
import sys
from types import SimpleNamespace

import pytest

# The product is imported inside the fixtures, so that the rasterizer's tests need only torch and numpy.


@pytest.fixture
def fake_models(monkeypatch):
    from tests import toy

    toy.use_fake_models(monkeypatch.setattr)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `langsplat-st` in this process. `status` is 0, or else an exit code or the error's message."""

    from langsplat_st.cli.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["langsplat-st", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return SimpleNamespace(status=stopped.value.code, **capsys.readouterr()._asdict())

    yield run
    logging.getLogger(
        "langsplat_st"
    ).handlers.clear()  # the command's handler writes to this test's captured output


@pytest.fixture
def capture(tmp_path):
    from tests import toy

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
