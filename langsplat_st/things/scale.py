"""Estimates how many metres a scene's unit is, from its ceilings and from things whose usual size is known."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from langsplat_st.things.household import HEIGHTS, LENGTHS, kind_of
from langsplat_st.things.storeys import Storey
from langsplat_st.things.tree import THING, Tree

_CEILING = (2.65, 0.12)  # metres above the floor, and the spread of that
_BOX_ERROR = 0.08  # of a thing's measured size
_WILD = 0.25  # the likelihood, per unit of log scale, of the vote of a thing that is misnamed or only a part
_LEAST_SURE = 0.7  # the probability of being within 20% that an estimate needs


def estimated_scale(tree: Tree, storeys: Sequence[Storey]) -> float | None:
    """Each clue votes for a scale, and any of them may be wrong. None if they do not agree, or are too few."""
    clues = [("ceiling", *_CEILING, storey.height, 0.95) for storey in storeys if storey.has_ceiling]
    for node in np.flatnonzero(tree.kinds == THING):
        box, support = tree.box(node), tree.rests_on[node]
        if kind := kind_of(tree.names[node], [*HEIGHTS, *LENGTHS]):
            # Masks often miss legs, so a thing on a floor is measured from that.
            tops = [float(s.floor.heights(box.centre) + box.size[2] / 2) for s in storeys]
            height = min(
                (top for top in tops if top > 0 and tree.names[support] == "floor"), default=box.size[2]
            )
            size = float(height if kind in HEIGHTS else box.size[0])
            metres, spread = (HEIGHTS | LENGTHS)[kind]
            clues.append((kind, metres, np.hypot(spread, _BOX_ERROR), size, 0.8 * tree.scores[node]))
    if not (clues := [clue for clue in clues if clue[3] > 0]):
        return None
    counts = Counter(clue[0] for clue in clues)
    metres, spreads, sizes, chances = np.array([clue[1:] for clue in clues]).T
    votes = np.log(metres / sizes)
    tried = np.arange(votes.min() - 3, votes.max() + 3, 0.005)
    fits = np.exp(-0.5 * ((tried[:, None] - votes) / spreads) ** 2) / (spreads * np.sqrt(2 * np.pi))
    # Six chairs of one make are little better than one.
    logs = np.log(chances * fits + (1 - chances) * _WILD) @ [counts[clue[0]] ** -0.7 for clue in clues]
    odds, is_near = np.exp(logs - logs.max()), np.abs(tried - tried[logs.argmax()]) < 0.2
    return float(np.exp(tried[logs.argmax()])) if odds[is_near].sum() > _LEAST_SURE * odds.sum() else None
