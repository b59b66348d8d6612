"""The half of `Scene` that makes edits, and that follows those which other programs make."""

import copy
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from langsplat_st.asking.searching import Searcher
from langsplat_st.editing import carrying
from langsplat_st.editing.edits import Edit, Piece, checked_name
from langsplat_st.editing.log import Log
from langsplat_st.formats import comments
from langsplat_st.geometry import Splats
from langsplat_st.render.renderer import Renderer
from langsplat_st.scene import storage
from langsplat_st.scene.states import Built, State
from langsplat_st.support.errors import InputError
from langsplat_st.things.rooms import Room
from langsplat_st.things.storeys import Storey
from langsplat_st.things.thing import Thing
from langsplat_st.things.tree import Tree

Id = int | Tensor | Thing
_FARTHEST = 1000  # of a move, in diagonals of what is moved


class Editable:
    def __init__(self, built: Built, folder: Path | None) -> None:
        splats = built.renderer.splats
        self._built, self._log = built, Log(folder, partial(storage.geometry_digest, splats), len(splats))
        self._state, self._own_edits, self._editing = State(built, ()), set[str](), threading.RLock()
        self._unedited = self._state

    @property
    def state(self) -> State:
        with self._editing:
            if (edits := self._log.read()) != self._state.edits:
                self._state = State(self._built, edits, self._state) if edits else self._unedited
            return self._state

    @property
    def renderer(self) -> Renderer:
        return self.state.stage.renderer

    @property
    def searcher(self) -> Searcher:
        return self.state.searcher

    @property
    def edits(self) -> tuple[Edit, ...]:
        """The edits that have been made, by any program, the oldest first."""
        with self._editing:
            return self._log.read()

    @property
    def scale(self) -> float | None:
        """Metres a unit: what `set_scale` was given, or else an estimate, or None if there is too little to go by."""
        return self.state.scale

    @property
    def scale_is_estimate(self) -> bool:
        """Whether `scale` was estimated, from ceilings, doors and things of known size."""
        return not self.state.set_scale and self.scale is not None

    @property
    def rooms(self) -> list[Room]:
        """The rooms, by name. A scene with no floor or no walls has none."""
        rooms = self.searcher.things.rooms
        return sorted(rooms.rooms, key=lambda room: room.name) if rooms else []

    @property
    def storeys(self) -> list[Storey]:
        return self._built.storeys

    @property
    def as_built(self) -> Self:
        """The scene with none of its edits. It shares this one's memory, and its own edits are not saved."""
        return self._apart(self._unedited)

    def frozen(self) -> Self:
        """The scene as it is now, which no later edit changes. Use it for work that takes more than one call."""
        return self._apart(self.state)

    def _apart(self, state: State) -> Self:
        other = copy.copy(self)
        other._log, other._state, other._editing = Log(None, str, 0), state, threading.RLock()
        other._log.edits = state.edits
        return other

    def thing(self, id: Id) -> Thing:
        """The thing, surface or part that has this id.

        Raises:
            InputError: If there is none, or it has been removed or merged into another.
        """
        number = id.id if isinstance(id, Thing) else id.item() if isinstance(id, Tensor) else id
        count, things = len(self._required_tree()) - 1, self.searcher.things
        if isinstance(number, bool) or not isinstance(number, int | np.integer) or not 1 <= number <= count:
            raise InputError(f"This scene has no thing #{number}. Its ids run from 1 to {count}.")
        if why := things.corrections.gone.get(int(number)):
            raise InputError(f"Thing #{number} has been {why}.")
        return things[number]

    def rename(self, id: Id | str, name: str) -> None:
        """Gives a thing a name, by which queries then find it. Like every edit, it is saved in the scene at once.

        Args:
            id: The thing or its id; or the present name of a room.
            name: Any text of up to 100 characters.

        Raises:
            InputError: If there is no such thing, or the scene's folder cannot be written.
        """
        name = checked_name(name)
        if isinstance(id, str):
            self._edit(
                lambda: Edit(action="rename room", name=name, point=tuple(self._room(id).middle.tolist()))
            )
        else:
            self._edit(lambda: Edit(action="rename", things=self._pieces([id]), name=name))

    def merge(self, ids: Iterable[Id]) -> Thing:
        """Makes one thing of several, and returns it. It has the id and the name of the first."""
        given = _several(ids)

        def edit() -> Edit:
            if len(pieces := self._pieces(given)) < 2:
                raise InputError("Merging takes two or more different things.")
            return Edit(action="merge", things=pieces)

        return self._thing_of(edit)

    def dismiss(self, id: Id) -> None:
        """Says that it is not a thing. It leaves the inventory and is never an answer, but stays in the picture."""
        self._edit(lambda: Edit(action="dismiss", things=self._pieces([id])))

    def keep(self, instance: Thing | Tensor | np.ndarray | Sequence[int], name: str | None = None) -> Thing:
        """Lists some Gaussians as a thing.

        Args:
            instance: A thing, such as an answer or what `refine` returns, which then keeps its id. Or rows of
                `splats`, or a boolean mask [N].
            name: Its name. A thing has one already.

        Returns:
            The thing. Its Gaussians have left the things and surfaces that had them, apart from one that it lies in.
        """
        self._required_tree()
        thing = instance if isinstance(instance, Thing) else None
        name = checked_name(thing.name if thing and name is None else name)
        rows = self._rows(instance.gaussians if isinstance(instance, Thing) else instance)

        def edit() -> Edit:
            if not len(left := rows[~self.state.stage.is_removed[rows]].numpy()):
                raise InputError("There are no Gaussians to keep, or all of them have been removed.")
            old = self._pieces([thing]) if thing and thing.id else ()
            is_same = old and np.array_equal(old[0].rows, left)
            return Edit(action="keep", things=old if is_same else (*old, Piece.of(left)), name=name)

        return self._thing_of(edit)

    def remove(self, ids: Id | Iterable[Id]) -> None:
        """Takes things out of the scene, with what rests on them. The floor, wall or table behind them is filled."""
        given = _several(ids)
        self._edit(lambda: Edit(action="remove", things=self._pieces(given), carried=self._carried(given)))

    def move(self, id: Id, by: Tensor | Sequence[float] = (0, 0, 0), degrees: float = 0) -> None:
        """Moves a thing from where it now is, with what rests on it. Its old place is filled.

        Args:
            id: The thing or its id.
            by: The shift [3], in the file's coordinates and units.
            degrees: A turn about the upright line through its centre, anticlockwise as seen from above.
        """
        shift = by.tolist() if isinstance(by, Tensor | np.ndarray) else by
        if not isinstance(shift, Sequence) or len(shift) != 3 or not all(map(_is_number, [*shift, degrees])):
            raise InputError(f"`by` must be three numbers, and `degrees` one; not {by!r} and {degrees!r}.")

        def edit() -> Edit:
            box, (x, y, z) = self.thing(id).upright, shift
            if math.hypot(x, y, z) > _FARTHEST * max(box.diagonal, self._required_tree().boxes[:, 4].max()):
                raise InputError(f"A move by ({x:g}, {y:g}, {z:g}) goes far beyond the scene.")
            things, carried, point = self._pieces([id]), self._carried([id]), tuple(box.centre.tolist())
            return Edit(
                action="move", things=things, carried=carried, by=(x, y, z), degrees=degrees, point=point
            )

        self._edit(edit)

    def set_scale(self, metres: float) -> None:
        """Says how many metres a unit is. For a thing of known height, that is `height / thing.size[2]`."""
        value = metres.item() if isinstance(metres, Tensor) and metres.numel() == 1 else metres
        if not _is_number(value) or not 1e-12 < value < 1e12:
            raise InputError(f"The scale must be a positive number of metres, not {metres!r}.")
        self._edit(lambda: Edit(action="scale", metres=float(value)))

    def undo(self, edit: Edit | None = None) -> Edit:
        """Takes an edit back, and returns it.

        Args:
            edit: One of `edits`. By default the last that was made through this object, so that another editor's work
                is left alone; or if there is none, the last of all.

        Raises:
            InputError: If there is nothing to undo.
        """
        with self.editing():
            edits = self._log.read()
            wanted = (
                [e for e in edits if e == edit]
                if edit
                else [e for e in edits if e.key in self._own_edits] or edits
            )
            if not wanted:
                raise InputError(
                    "That edit has been undone already." if edit else "There is nothing to undo."
                )
            self._log.edits = tuple(other for other in edits if other != wanted[-1])
        return wanted[-1]

    def staged(self, fill: bool = True) -> Splats:
        """The splats with the removals and moves. `splats` itself never changes.

        Args:
            fill: Whether to fill the holes. The new Gaussians come last, and `extras["made_up"]` is 1 for them. They
                replace those that show a removed thing's shadow.
        """
        return comments.for_others(self.state.stage.staged(fill))

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Makes the edits of a `with` block as one: they are saved at its end, or if it raises an error, not at all."""
        with self._editing, self._log.changing():
            self._require_same_splats()
            yield

    def _edit(self, made: Callable[[], Edit]) -> Edit:
        """`made` is called under the lock, so it sees every edit that came before."""
        with self.editing():
            edit = made()
            self._log.edits += (edit,)
            self._own_edits.add(edit.key)
        return edit

    def _thing_of(self, made: Callable[[], Edit]) -> Thing:
        with self.editing():
            key, state = self._edit(made).key, self.state
            return state.searcher.things[state.ids[key]]

    def _require_same_splats(self) -> None:
        folder = self._log.folder
        if folder and storage.stored_geometry(folder) != self._log.geometry:
            raise InputError(f"{folder}: the scene has been rebuilt with other splats. Open it again.")

    def _required_tree(self) -> Tree:
        if not (tree := self.searcher.things.tree):
            raise InputError(
                "This scene's field has no segments, so its things cannot be listed. Build it with the default preset."
            )
        return tree

    def _pieces(self, ids: Sequence[Id]) -> tuple[Piece, ...]:
        things = {thing.id: thing for thing in map(self.thing, ids)}.values()
        return tuple(Piece.of(t.gaussians.numpy(), t.id, t.name, t.kind) for t in things)

    def _carried(self, ids: Sequence[Id]) -> tuple[Piece, ...]:
        things, chosen = self.searcher.things, list(map(self.thing, ids))
        resting = carrying.resting_on(things, chosen)
        loose = carrying.loose_pieces(things, [*chosen, *resting])
        return (*self._pieces(resting), *([Piece.of(loose)] if len(loose) else []))

    def _room(self, name: str) -> Room:
        for room in self.rooms:
            if room.name.casefold() == " ".join(name.casefold().split()):
                return room
        names = ", ".join(room.name for room in self.rooms) or "none"
        raise InputError(f"This scene has no room {name!r}. It has {names}. A thing is given by its id.")

    def _rows(self, given: Tensor | np.ndarray | Sequence[int]) -> Tensor:
        count = len(self._built.renderer.splats)
        try:
            rows = torch.as_tensor(given).cpu()
        except (TypeError, ValueError, RuntimeError):
            rows = torch.tensor(math.nan)
        if rows.dtype == torch.bool and rows.shape == (count,):
            return rows.nonzero()[:, 0]
        is_whole = not rows.is_floating_point() and rows.dtype != torch.bool
        if rows.ndim != 1 or (len(rows) and not (is_whole and rows.min() >= 0 and rows.max() < count)):
            raise InputError(
                f"Give a thing, a list of rows from 0 to {count - 1}, or a boolean mask of {count}."
            )
        return rows.long().unique()


def _several(ids: Id | Iterable[Id]) -> list[Id]:
    is_one = not isinstance(ids, Iterable) or isinstance(ids, str) or getattr(ids, "ndim", 1) == 0
    if not (found := [ids] if is_one else list(ids)):  # type: ignore[arg-type]
        raise InputError("No thing is given.")
    return found  # type: ignore[return-value]


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
