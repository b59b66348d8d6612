"""`--ray local` gives what a serial run gives. Each run is a process of its own, as Ray reads its settings once."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import toy

pytest.importorskip("ray")


def on_cluster(tmp_path, *arguments):
    """Runs the command in cluster_run.py, where the first job to run a model kills its own worker."""
    mark = tmp_path / f"killed-{arguments[0]}"
    run = subprocess.run(
        [sys.executable, "-m", "tests.support.cluster_run", *map(str, arguments), "--ray", "local", "--json"],
        env=os.environ | {"KILL_MARK": str(mark), "PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    assert mark.exists()
    return json.loads(run.stdout)


def test_a_build_is_the_same_though_a_worker_is_killed(built, capture, tmp_path):
    on_cluster(tmp_path, "build", capture, "--splats", capture / "splats.ply", "-o", tmp_path / "spread")
    assert (tmp_path / "spread" / "scene.json").read_text() == (built / "scene.json").read_text()


def test_an_evaluation_is_the_same_though_a_worker_is_killed(built, command, tmp_path):
    asked = ("eval", built, built, "--labels", toy.write_labels(tmp_path / "labels", "view_1"), "--seeds", 2)
    assert command(*asked, "-o", tmp_path / "serial").status == 0
    on_cluster(tmp_path, *asked, "-o", tmp_path / "spread")
    serial, spread = (
        {p.relative_to(run): p.read_bytes() for p in [run / "queries.csv", *run.glob("pictures/*/*")]}
        for run in (tmp_path / "serial", tmp_path / "spread")
    )
    assert len(serial) == 7
    assert serial == spread


def test_without_ray_the_message_says_how_to_get_it(build, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "langsplat-st[ray]" in build("--ray", "local").status
