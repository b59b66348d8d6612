"""No edit is lost."""

import errno
import multiprocessing
import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import langsplat_st as ls
from langsplat_st.editing import log
from tests import toy
from tests.editing import house
from tests.editing.house import ID


def summary(scene):
    return sorted((thing.name, thing.gaussians.tolist()) for thing in scene.inventory())


def _scale_often(folder, first, barrier):
    scene = ls.Scene.open(folder)
    barrier.wait()
    for value in range(first, first + 10):
        scene.set_scale(value)
    Path.replace = lambda *_: os.kill(
        os.getpid(), signal.SIGKILL
    )  # with the lock held, and the new file written
    scene.set_scale(1000)


def test_two_editors_and_a_kill_lose_nothing(folder, scene):
    processes = multiprocessing.get_context("spawn")
    barrier = processes.Barrier(2)
    editors = [processes.Process(target=_scale_often, args=(folder, first, barrier)) for first in (1, 11)]
    for editor in editors:
        editor.start()
    for editor in editors:
        editor.join()
    assert [editor.exitcode for editor in editors] == [-signal.SIGKILL] * 2
    scene.set_scale(21)
    assert sorted(edit.metres for edit in ls.Scene.open(folder).edits) == list(range(1, 22))
    assert not list(folder.glob(".partial*"))


def test_an_editor_sees_anothers_edits_and_undoes_its_own(folder, scene):
    other = ls.Scene.open(folder)
    scene.rename(1, "mine")
    held = scene.frozen()
    other.rename(2, "theirs")
    assert (scene.thing(2).name, held.thing(2).name) == ("theirs", "stove")
    scene.undo()
    assert [other.thing(1).name, other.thing(2).name] == ["sofa", "theirs"]


def test_a_full_disk_or_a_read_only_folder_changes_nothing(folder, scene, monkeypatch):
    def failing(code):
        def fail(*_, **__):
            raise OSError(code, os.strerror(code))

        return fail

    scene.rename(1, "couch")
    for owner, name, code, words in (
        (os, "fsync", errno.ENOSPC, "No space left"),
        (log.FileLock, "acquire", errno.EROFS, "cannot be edited.*Read-only"),
    ):
        monkeypatch.setattr(owner, name, failing(code))
        with pytest.raises(ls.InputError, match=words):
            scene.remove(1)
        assert scene.thing(1).name == ls.Scene.open(folder).thing(1).name == "couch"


@pytest.mark.parametrize(
    "damage", [lambda text: text[:-20], lambda text: text.replace('"gaussians": "', '"gaussians": "A')]
)
def test_a_damaged_log_is_named_and_never_replaced(folder, scene, damage):
    scene.rename(1, "couch")
    (folder / log.FILE).write_text(text := damage((folder / log.FILE).read_text()))
    with pytest.raises(ls.InputError, match=log.FILE):
        ls.Scene.open(folder).rename(2, "oven")
    assert (folder / log.FILE).read_text() == text


def edit_widely(scene):
    scene.rename(ID["floor lamp"], "torch")
    scene.merge([ID["bed"], ID["stove"]])
    scene.dismiss(ID["painting"])
    scene.move(ID["dining table"], (0.5, 0, 0), 20)
    scene.remove(ID["sofa"])


def test_edits_follow_their_gaussians_into_another_tree(folder, scene, contents):
    edit_widely(scene)
    house.write(folder, house.with_another_tree(contents))
    rebuilt = ls.Scene.open(folder)
    assert summary(rebuilt) == summary(scene) and len(summary(scene)) == 4
    assert torch.equal(rebuilt.staged(fill=False).means, scene.staged(fill=False).means)


def test_edits_follow_splats_that_are_trained_again(folder, scene, contents):
    edit_widely(scene)
    rows = torch.arange(len(contents.splats)).flip(0)[::2]
    field = replace(
        contents.field, segments=contents.field.segments[rows], shares=contents.field.shares[rows]
    )
    tree = replace(contents.tree, owners=contents.tree.owners[rows])
    house.write(folder, replace(contents, splats=contents.splats.picked(rows), field=field, tree=tree))
    retrained = [(name, sorted(rows[own].tolist())) for name, own in summary(ls.Scene.open(folder))]
    assert retrained == [(name, sorted(set(own) & set(rows.tolist()))) for name, own in summary(scene)]
    with pytest.raises(ls.InputError, match="rebuilt with other splats"):
        scene.rename(ID["bed"], "late")


def test_edits_wait_while_the_folder_has_another_scene(folder, scene, contents, caplog):
    scene.rename(1, "couch")
    house.write(folder, house.contents(unit=2))
    assert "1 edits were made to other splats" in caplog.text and not ls.Scene.open(folder).edits
    house.write(folder, contents)
    assert ls.Scene.open(folder).thing(1).name == "couch"


def test_a_real_rebuild_keeps_them_and_scores_ignore_them(build, built, tmp_path):
    scene = ls.Scene.open(built)
    red, blue = (scene.query(text).instances[0] for text in ("red", "blue"))
    scene.rename(red, "ruby")
    scene.remove(blue)
    assert build("--views", 2).status == 0
    scene = ls.Scene.open(built)
    assert (
        torch.equal(scene.query("ruby").instances[0].gaussians, red.gaussians)
        and not scene.query("blue").found
    )
    scores = ls.evaluate(scene, toy.write_labels(tmp_path / "labels", "view_1"), spp=None, progress=False)
    assert "3/3" in scores.table
