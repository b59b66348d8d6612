"""`fetch` against a local stand-in for Hugging Face, and `reproduce`."""

import json
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlparse

import huggingface_hub
import pytest

from langsplat_st.evaluation import fetching
from langsplat_st.evaluation.manifests import load_manifest
from tests import toy

MANIFEST = """
name = "toys"
licence = "Any."
photos = 10
sources = { hugging_face = "someone/toys", by_hand = "its home page" }
layout = { capture = "{scene}", labels = "label/{scene}", label_file = "view_{frame}.json" }
scenes = { one = { frames = [1], queries = 3 }, two = { frames = [1, 2], queries = 6 } }
published = [{ method = "Earlier", source = "a paper", accuracy = { one = 12.5, mean = 25.0 } }]
"""


@pytest.fixture
def toys(tmp_path):
    root = tmp_path / "download/toys"
    for scene, views in {"one": ["view_1"], "two": ["view_1", "view_2"]}.items():
        toy.write_capture(root / scene)
        toy.write_labels(root / "label" / scene, *views, polygons=True)
    (tmp_path / "toys.toml").write_text(MANIFEST)
    return root


@pytest.fixture
def fetch(command, tmp_path):
    return lambda *more: command("fetch", tmp_path / "toys.toml", "-o", tmp_path / "data", *more).status


def zipped(root):
    return Path(shutil.make_archive(root.parent.parent / "toys", "zip", root.parent))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves the files that are put in it, as the data set someone/toys. With none, it has no such data set."""
    files, commit = {}, "c" * 40

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = urlparse(self.path).path
            name = path.partition(f"/resolve/{commit}/")[2]
            tree = [
                {"type": "file", "path": n, "size": len(data), "oid": f"{i:040}"}
                for i, (n, data) in enumerate(files.items())
            ]
            body = (
                files.get(name)
                or json.dumps(tree if "/tree/" in path else {"id": "someone/toys", "sha": commit}).encode()
            )
            self.send_response(200 if files else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", f'"{list(files).index(name) if name in files else 0:040}"')
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        local = {
            "endpoint": f"http://127.0.0.1:{server.server_port}",
            "cache_dir": tmp_path / "cache",
            "token": False,
        }
        monkeypatch.setattr(
            fetching, "snapshot_download", partial(huggingface_hub.snapshot_download, **local)
        )
        yield files
        server.shutdown()


@pytest.mark.parametrize("as_zip", [False, True])
def test_a_download_of_files_or_of_a_zip(hub, fetch, toys, tmp_path, as_zip):
    hub.update({"toys.zip": zipped(toys).read_bytes()} if as_zip else contents(toys))
    assert fetch() == 0
    assert contents(tmp_path / "data") == contents(toys)
    hub.clear()
    assert fetch() == 0  # it is only checked


def test_a_failed_download_says_where_else_to_go(hub, fetch, toys):
    assert "Get it from its home page, and give the zip or folder with --from" in fetch()


@pytest.mark.parametrize("source", [zipped, lambda root: root, lambda root: root.parent])
def test_a_users_copy_is_adopted(fetch, toys, tmp_path, source):
    assert fetch("--from", source(toys)) == 0
    assert contents(tmp_path / "data") == contents(toys)


@pytest.mark.parametrize(
    ("lost", "cause"),
    [("label/two/view_2.json", "lacks view_2.json"), ("one/images/view_3.png", "such as view_3")],
)
def test_an_incomplete_copy_is_named_and_leaves_nothing(fetch, toys, tmp_path, lost, cause):
    (toys / lost).unlink()
    message = fetch("--from", zipped(toys))
    assert "toys.zip" in message and cause in message
    assert {path.name for path in tmp_path.iterdir()} == {"download", "toys.toml", "toys.zip"}


def test_bad_archives_and_occupied_folders(fetch, toys, tmp_path, monkeypatch):
    archive = zipped(toys)
    monkeypatch.setattr("langsplat_st.support.archives.MAX_UNPACKED_BYTES", 1000)
    assert "the limit" in fetch("--from", archive)
    archive.write_bytes(archive.read_bytes()[:-99])
    assert "not a whole zip" in fetch("--from", archive)
    (tmp_path / "data/mine").mkdir(parents=True)
    assert "something other than toys" in fetch("--from", toys)


def test_one_command_goes_from_the_data_to_the_table(command, toys, tmp_path, fake_models):
    (toys / "two/splats.ply").unlink()  # so that this one is trained
    places = ("--from", toys, "--data", tmp_path / "data", "-o", tmp_path / "out")
    result = command(
        "reproduce", tmp_path / "toys.toml", *places, "--steps", 80, "--spp", "sorted,1", "--hold-out"
    )
    assert "| 1 SPP | 3/3 (100.0%) | 6/6 (100.0%) |" in result.out
    assert result.out.index("Published, not measured here") < result.out.index(
        "| Earlier | 12.5 | - | 25.0 |"
    )


def test_the_lerf_manifest_adds_up():
    manifest = load_manifest("lerf_ovs")
    assert sum(len(scene.frames) for scene in manifest.scenes.values()) == 22
    assert sum(scene.queries for scene in manifest.scenes.values()) == 208
    for row in manifest.published:
        assert sum(row.accuracy[scene] for scene in manifest.scenes) / 4 == pytest.approx(
            row.accuracy["mean"], abs=0.1
        )
