"""A scene as one log of edits leaves it. Its parts are made when they are first needed."""

import threading
from functools import cached_property, partial

import torch

from langsplat_st.asking.searching import Searcher
from langsplat_st.editing.draft import edited
from langsplat_st.editing.log import Edits
from langsplat_st.editing.staging import Stage, steps_of
from langsplat_st.fields import SegmentField
from langsplat_st.fields.queries import QueryEncoder
from langsplat_st.render.renderer import Renderer
from langsplat_st.scene import storage
from langsplat_st.scene.trees import tree_of
from langsplat_st.things.corrections import Corrections
from langsplat_st.things.rooms import Rooms
from langsplat_st.things.scale import estimated_scale
from langsplat_st.things.scorers import Weights
from langsplat_st.things.storeys import Storey, storeys_of
from langsplat_st.things.thing import Things
from langsplat_st.things.tree import Tree
from langsplat_st.views.visibility import SceneVisibility

# The most views that visibility is measured in. A field with no segments may have to score each one's pixels.
_MOST_VIEWS, _MOST_SCORED_VIEWS = 128, 32
_LOW_COVERAGE = 0.8


class Built:
    """What no edit changes."""

    def __init__(
        self, contents: storage.Contents, renderer: Renderer, encoder: QueryEncoder, weights: Weights
    ) -> None:
        """`contents` has its field on the renderer's device."""
        self.contents, self.renderer, self.encoder, self.weights = contents, renderer, encoder, weights
        self.lock = threading.RLock()

    def tree(self) -> Tree:
        """Only for a field of segments."""
        with self.lock:
            return self._tree

    @cached_property
    def _tree(self) -> Tree:
        """A scene of an earlier format needs its text model to get one."""
        if self.contents.tree:
            return self.contents.tree
        return tree_of(self.contents.on_cpu(), self.renderer.with_depth("center"), self.encoder.words())

    @cached_property
    def storeys(self) -> list[Storey]:
        has_tree = isinstance(self.contents.field, SegmentField)
        return storeys_of(self.renderer.splats, self.tree()) if has_tree else []


class State:
    def __init__(self, built: Built, edits: Edits, earlier: "State | None" = None) -> None:
        """An `earlier` state lends its stage, if it has the same removals and moves."""
        self._built, self.edits = built, edits
        is_same = earlier and earlier.stage.steps == steps_of(edits)
        self.stage: Stage = earlier.stage if earlier and is_same else Stage(built.renderer, edits, built.tree)
        self.ids: dict[str, int] = {}  # once there are `things`: for each edit's key, its first thing

    @property
    def searcher(self) -> Searcher:
        with self._built.lock:
            return self._searcher

    @property
    def set_scale(self) -> float | None:
        return next((edit.metres for edit in reversed(self.edits) if edit.action == "scale"), None)

    @cached_property
    def scale(self) -> float | None:
        built = self._built
        if self.set_scale or not isinstance(built.contents.field, SegmentField):
            return self.set_scale
        return estimated_scale(_corrected(built, self.edits), built.storeys)

    @cached_property
    def _searcher(self) -> Searcher:
        built, field, origin = self._built, self._built.contents.field, self._built.contents.origin
        tree, views, corrections, cameras = None, [], Corrections(), built.contents.cameras
        if isinstance(field, SegmentField):
            tree, corrections, self.ids = edited(built.tree(), self.edits, self.stage.placed)
            views = [origin.views[view] for view in field.views.cpu().tolist()]
        renderer, most = self.stage.renderer.with_depth("center"), _MOST_VIEWS if tree else _MOST_SCORED_VIEWS
        visibility = SceneVisibility(renderer, cameras, origin.views, most)
        blind_spot = (
            "Only a region of the scene was built, so it may be elsewhere." if origin.is_partial else None
        )
        if not blind_spot and origin.coverage is not None and origin.coverage < _LOW_COVERAGE:
            blind_spot = f"The build saw only {origin.coverage:.0%} of the scene, so it may be in the rest."
        things = Things(tree, visibility, cameras, views, corrections, partial(_rooms, built, self.edits))
        return Searcher(things, field, built.encoder, built.weights, blind_spot)


def _rooms(built: Built, edits: Edits) -> Rooms:
    given = [(torch.tensor(edit.point), edit.name) for edit in edits if edit.action == "rename room"]
    return Rooms(built.storeys, _corrected(built, edits), given)


def _corrected(built: Built, edits: Edits) -> Tree:
    """The tree with no removals or moves. A room keeps its name when it is emptied, and the scene its scale."""
    corrections = [edit for edit in edits if edit.action not in ("remove", "move")]
    return edited(built.tree(), corrections, built.renderer.splats).tree
