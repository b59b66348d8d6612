"""Turns what a visitor has selected into Gaussians. The picture, the boxes and the cut-out all come from here."""

import base64
import binascii
from io import BytesIO
from typing import NamedTuple

import torch
from PIL import Image

from langsplat_st.app.library import Library
from langsplat_st.app.view_requests import MAX_SIDE, Click, Question, Selection
from langsplat_st.asking.examples import example_pixels
from langsplat_st.asking.finding import Finding
from langsplat_st.editing.log import Edits
from langsplat_st.fields.queries import FOUND
from langsplat_st.geometry import Camera
from langsplat_st.scene import Scene
from langsplat_st.support.caches import RecentValues
from langsplat_st.support.errors import InputError
from langsplat_st.things.thing import Thing


class Mended(NamedTuple):
    instance: Thing
    note: str = ""  # why the last click changed nothing


class Selections:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._findings: RecentValues[tuple[Question, Edits], Finding | None] = RecentValues(16)
        self._mended: RecentValues[tuple[Selection, Edits], Mended] = RecentValues(64)

    def finding(self, selection: Selection) -> Finding | None:
        """None if there is no question, or it is a click on nothing."""
        key = selection.question, self._library[selection.scene].scene.edits
        return self._findings.get(key, lambda key: self._found(key[0]))

    def instances(self, selection: Selection) -> list[Thing]:
        finding = self.finding(selection)
        return finding.instances(selection.level or None, selection.threshold) if finding else []

    def score(self, selection: Selection) -> float:
        """That of the best match at the chosen level."""
        finding, instances = self.finding(selection), self.instances(selection)
        if not finding or not instances:
            return 0.0
        return (
            finding.score if selection.level in (0, finding.level) else min(finding.score, instances[0].score)
        )

    def chosen(self, selection: Selection) -> list[Thing]:
        """The instances that are boxed, isolated or hidden."""
        return self._picked(selection) if selection.edits is None else [self.mended(selection).instance]

    def mended(self, selection: Selection) -> Mended:
        """What a cut-out holds: the chosen instances as one, after the visitor's edits."""
        plain = selection.model_copy(
            update={"mode": "highlight", "depth": "center", "edits": selection.edits or ()}
        )
        return self._mended.get(
            (plain, self._library[selection.scene].scene.edits), lambda key: self._mend(key[0])
        )

    def _picked(self, selection: Selection) -> list[Thing]:
        instances, rank = self.instances(selection), selection.instance
        if self.score(selection) < FOUND and not selection.guess:
            return []
        return instances if rank is None else instances[rank : rank + 1]

    def _mend(self, selection: Selection) -> Mended:
        scene, edits = self._library[selection.scene].scene, selection.edits
        if not edits:
            if not (picked := self._picked(selection)):
                raise InputError("Find or click something first.")
            return Mended(picked[0].with_gaussians(scene.members(picked).nonzero()[:, 0]))
        before = self.mended(selection.model_copy(update={"edits": edits[:-1]})).instance
        camera, x, y = point = _in_pixels(edits[-1].click, scene)
        if scene.gaussian_at(camera, x, y) is None:
            return Mended(before, "Nothing is there.")
        try:
            after = (
                scene.refine(before, add=[point])
                if edits[-1].adding
                else scene.refine(before, remove=[point])
            )
        except InputError as error:
            return Mended(before, str(error))
        if torch.equal(after.gaussians, before.gaussians):
            return Mended(before, f"That is already {'in' if edits[-1].adding else 'outside'} the selection.")
        return Mended(after)

    def _found(self, question: Question) -> Finding | None:
        scene = self._library[question.scene].scene
        if question.click:
            gaussian = scene.gaussian_at(*_in_pixels(question.click, scene))
            return None if gaussian is None else scene.searcher.select(gaussian, question.inside)
        if question.picture:
            return scene.searcher.by_picture(example_pixels(_decoded(question.picture)))
        if question.thing is not None:
            return scene.searcher.of_node(scene.thing(question.thing).id)
        if not question.text.strip():
            return None
        return scene.find(question.text, question.seen_from.camera(scene.up) if question.seen_from else None)


def _in_pixels(click: Click, scene: Scene) -> tuple[Camera, float, float]:
    camera = click.pose.camera(scene.up)
    return camera, click.point[0] * camera.width, click.point[1] * camera.height


def _decoded(url: str) -> Image.Image:
    try:
        image = Image.open(BytesIO(base64.b64decode(url.partition(",")[2])), formats=["JPEG", "PNG"])
        if max(image.size) > MAX_SIDE:
            raise InputError(f"The picture may have {MAX_SIDE} pixels a side.")
        image.load()
        return image
    except (binascii.Error, OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError("The picture cannot be read.") from error
