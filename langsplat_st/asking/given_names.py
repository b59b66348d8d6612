"""How the names that a user has given change what a query finds.

A name that ends in another word of the bank corrects the old one: a "sofa" that becomes "Anna's bed" is no sofa. Any
other name, such as "Lot 12", is only a label, and the thing is still found by what it looks like.
"""

from collections.abc import Iterator

import numpy as np

from langsplat_st.fields import vocabulary
from langsplat_st.fields.nouns import ends_in, word_ending
from langsplat_st.things.looks import Renaming
from langsplat_st.things.thing import Things


def renamings(things: Things) -> Iterator[Renaming]:
    return (renaming for _, renaming in _corrected(things))


def verdicts(things: Things, text: str) -> tuple[list[int], np.ndarray]:
    """The nodes that a text calls by their given names, and which nodes [T] may answer it at all."""
    assert things.tree
    is_allowed = np.ones(len(things.tree), bool)
    is_allowed[list(things.corrections.muted)] = False
    for node, renaming in _corrected(things):
        if ends_in(text, vocabulary.WORDS[renaming.wrong]) and not ends_in(things.tree.names[node], text):
            is_allowed[renaming.sets] = False
    return things.corrections.called(text), is_allowed


def _corrected(things: Things) -> Iterator[tuple[int, Renaming]]:
    """Each corrected node, with its own parts and the two words."""
    tree, notes = things.tree, things.corrections
    for node, old in notes.replaced.items():
        wrong, right = word_ending(old), word_ending(notes.given[node])
        if tree and wrong is not None and right is not None and not _are_kin(wrong, right):
            inside = tree.holds[[node]].indices
            yield node, Renaming(inside[tree.wholes[inside] == tree.wholes[node]], wrong, right)


def _are_kin(first: int, second: int) -> bool:
    """A "dining chair" is still a "chair"."""
    return ends_in(vocabulary.WORDS[second], vocabulary.WORDS[first])
