"""From a text, a picture or a click to a finding."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from langsplat_st.asking.finding import Finding, blended_heat
from langsplat_st.asking.given_names import renamings, verdicts
from langsplat_st.asking.in_rooms import InRoom, in_room
from langsplat_st.asking.nodes import NodeFinding, Picks
from langsplat_st.asking.phrases import Phrase, parsed
from langsplat_st.asking.ranking import Asked, Ranker
from langsplat_st.asking.relations import PlacedFinding, overlap
from langsplat_st.asking.scored import ScoredFinding
from langsplat_st.fields import LanguageField, ScoredField, SegmentField
from langsplat_st.fields.nouns import head_of
from langsplat_st.fields.queries import Queries, QueryEncoder, cleaned
from langsplat_st.geometry import Camera
from langsplat_st.models.masks import LEVELS
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.support.caches import RecentValues
from langsplat_st.things.looks import Looks
from langsplat_st.things.scorers import Weights
from langsplat_st.things.thing import Things
from langsplat_st.things.tree import PART, SURFACE, Tree

_KEPT_FINDINGS = 64
_SURFACE = re.compile(r"(?:(?:a|the|all|every) )*(floor|ground|wall|ceiling)s?\W*", re.I)
_USUAL_SHARPNESS = 60


class Searcher:
    def __init__(
        self,
        things: Things,
        field: LanguageField,
        encoder: QueryEncoder,
        weights: Weights,
        blind_spot: str | None,
    ) -> None:
        """`blind_spot` is a sentence on what the build did not see, for when a text is not found."""
        self.things, self._field, self._encoder, self._blind_spot = things, field, encoder, blind_spot
        self._weights, self._rankers = weights, RecentValues[int, Ranker](1)
        # A finding with no tree behind it holds a heat for every Gaussian.
        self._findings = RecentValues[tuple[str, InRoom | None], Finding](
            _KEPT_FINDINGS if things.tree else _KEPT_FINDINGS // 8
        )

    @property
    def ranker(self) -> Ranker:
        tree, field = self.things.tree, self._field
        assert tree and isinstance(field, SegmentField)

        def made(_: int) -> Ranker:
            looks = Looks(field, tree.sources, tree.weights, self._encoder.words(), renamings(self.things))
            return Ranker(tree, looks, self._weights)

        return self._rankers.get(0, made)

    def find(self, text: str, view: tuple[str | None, Camera] | None = None) -> Finding:
        """`view` is the name, if any, and the camera in which left and right are meant."""
        if self.things.corrections.called(text := cleaned(text)):
            return self.described(text)
        room = in_room(text, self.things)
        phrase = parsed(text := room.rest if room else text)
        if not phrase.is_about_place or self.things.corrections.called(text):
            return self.described(text, room) if phrase.is_about_place else self._kept(text, room)
        landmarks = self.find(phrase.landmark, view) if phrase.relation else None
        placed = PlacedFinding(phrase, self.described(phrase.thing, room), landmarks, view)
        if room:
            placed.understood = f"{placed.understood} Looked only {room}."
        is_one = landmarks and self._is_one_description(text, phrase, placed, landmarks)
        return self.described(text, room) if is_one else placed

    def described(self, text: str, room: InRoom | None = None) -> Finding:
        """The finding of a text in which no word is read as a place."""
        return self._kept(f'"{text}"', room)

    def _kept(self, text: str, room: InRoom | None) -> Finding:
        return self._findings.get((text, room), lambda key: self._described(*key))

    def by_picture(self, pixels: Tensor) -> Finding:
        queries = self._encoder.encode_image(pixels)
        if self.things.tree:
            return self.ranked(self.ranker.picture_query(queries.vectors[0].cpu()))
        return self._scored(queries, "")

    def by_vector(self, vector: Tensor) -> Finding:
        """`vector` [D] has unit length. With no text model, nothing says how near a real match must be."""
        if self.things.tree:
            return self.ranked(Asked(vector))
        if self._encoder.model.exists:
            return self._scored(self._encoder.with_negatives(vector), "")
        field, vector = self._field, vector.to(self._field.device)
        assert isinstance(field, ScoredField)
        queries = Queries(vector[None], 1, field.usual_cosine(vector))
        return ScoredFinding(self.things, 1.0, field.match(queries, self.things.visibility).heat, "", queries)

    def of_node(self, node: int) -> Finding:
        assert isinstance(self._field, SegmentField)
        return NodeFinding(self.things, self._field, lambda _: Picks.certain([node]))

    def select(self, gaussian: int, inside: int | None = None) -> Finding:
        """If the Gaussian is `inside` a node, the next smaller one is taken; and after the smallest, the whole."""
        field, tree = self._field, self.things.tree
        if not isinstance(field, SegmentField) or not tree or not tree.owners[gaussian]:
            return ScoredFinding(
                self.things, 1.0, partial(_likeness, field, gaussian, self.things), "", gaussian
            )
        # Where nothing is listed, the whole is the node that is likeliest to be a thing.
        above = tree.above(int(tree.owners[gaussian]))
        whole = above.index(tree.wholes[above[0]] or max(above, key=tree.chances.__getitem__))
        if inside in above:
            outermost = max(whole, *(i for i, node in enumerate(above) if tree.kinds[node] != PART), 0)
            return self.of_node(above[(above.index(inside) or outermost + 1) - 1])
        nodes = {None: whole, 3: whole, 2: max(whole - 1, 0), 1: 0}
        return NodeFinding(self.things, field, lambda level: Picks.certain([above[nodes[level]]]), LEVELS[-1])

    def maps(self, findings: Sequence[Finding], render: RenderPass) -> Tensor:
        """Relevancy maps [Q,3,H,W]. A field with no things renders its features first, and then scores each pixel."""
        asked = {
            i: f.asked
            for i, f in enumerate(findings)
            if isinstance(f, ScoredFinding) and isinstance(f.asked, Queries)
        }
        if not asked:
            return blended_heat(findings, render)
        if len(asked) < len(findings):
            return torch.cat([self.maps([finding], render) for finding in findings])
        vectors = torch.cat([*(queries.vectors[:1] for queries in asked.values()), asked[0].vectors[1:]])
        return self._field.blended_relevancy(Queries(vectors, len(asked), asked[0].baseline), render)

    def ranked(self, asked: Asked, text: str = "", is_wanted: np.ndarray | None = None) -> NodeFinding:
        """`text` is what was asked, for the names that a user has given. `is_wanted` [T] limits the answers."""
        ranker, features = self.ranker, self.ranker.features(asked)
        called, is_allowed = verdicts(self.things, text)
        tree, ranks = ranker.tree, ranker.ranks(asked, features)
        steepness, is_simple = (
            self._encoder.settings.sharpness / _USUAL_SHARPNESS,
            tree.holds.sum(axis=1) == 1,
        )

        def picks_at(level: int | None) -> Picks:
            # A node that has no parts stands at the finer levels too.
            is_eligible = (
                (tree.levels == level) | (is_simple & (tree.levels > level)) if level else tree.levels > 0
            )
            nodes = ranker.picks(ranks, is_eligible & is_allowed)
            gaps = steepness * (ranks[nodes[:1]] - ranks[nodes])
            picks = Picks(nodes, ranker.chances(asked, features, ranks, nodes), gaps)
            picks = picks.led_by([node for node in called if is_eligible[node]], tree)
            return picks if is_wanted is None else picks.among(is_wanted)

        assert isinstance(self._field, SegmentField)
        return NodeFinding(self.things, self._field, picks_at, fits=features["fit"])

    def _scored(self, queries: Queries, name: str) -> Finding:
        assert isinstance(self._field, ScoredField)
        match = self._field.match(queries, self.things.visibility)
        return ScoredFinding(self.things, self._encoder.score(match.margin), match.heat, name, queries)

    def _described(self, text: str, room: InRoom | None) -> Finding:
        """The finding of a text that is all description, with what the user should know about it."""
        phrase, tree, field = parsed(text), self.things.tree, self._field
        called, is_wanted = (
            self.things.corrections.called(phrase.thing),
            room.nodes(self.things) if room else None,
        )
        reason = None if called else self._encoder.why_unreadable(phrase.thing)
        if not (tree and isinstance(field, SegmentField)):
            finding = self._scored(self._encoder.encode([phrase.thing]), phrase.thing)
        elif len(surfaces := _surfaces_called(tree, phrase.thing)):
            finding = NodeFinding(self.things, field, lambda _: Picks.certain(np.union1d(surfaces, called)))
            room = None  # one floor may run through every room
        elif called and self._encoder.why_unreadable(phrase.thing):
            finding = NodeFinding(self.things, field, lambda _: Picks.certain([]).led_by(called, tree))
        else:
            asked = Asked(self._encoder.vector(phrase.thing).cpu(), head=head_of(phrase.thing))
            finding = self.ranked(asked, phrase.thing, is_wanted)
        if room and not room.numbers and not reason:
            names = ", ".join(each.name for each in self.things.rooms.rooms) if self.things.rooms else ""
            reason = f'This scene has no room "{room.room}". It has: {names}.'
        if reason:
            finding.score = 0.0
        looked = f'Looked for "{phrase.thing}" {room}.' if room else None
        finding.understood, finding.reason = (
            " ".join(filter(None, [looked, None if called else phrase.caveat])) or None,
            reason or (None if finding.found else self._blind_spot),
        )
        return finding

    def _is_one_description(self, text: str, phrase: Phrase, placed: Finding, landmarks: Finding) -> bool:
        """Whether a text such as "corn on the cob" does better as a whole than as a thing and its place."""
        if placed.found or phrase.is_negated or phrase.relation not in ("on", "with"):
            return False
        if phrase.relation == "with":  # the model cannot be trusted to find a handle or a logo by itself
            return self.described(phrase.thing).found
        if not (whole := self.described(text)).found:
            return False
        best, landmark = whole.instances()[0], landmarks.instances()[0]
        if landmarks.found and (landmark.kind == "surface" or not overlap(best, landmark)):
            return False  # it is a place, and the thing is not there
        if not best.id:
            return whole.score > max(self.described(phrase.thing).score, landmarks.score)
        vectors = (self._encoder.vector(words).cpu() for words in (text, phrase.thing, phrase.landmark))
        full, *halves = (self.ranker.looks.fit_of(vector)[best.id] for vector in vectors)
        return bool(full > max(halves))


def _likeness(field: LanguageField, gaussian: int, things: Things) -> Tensor:
    """[N,3]: how surely each Gaussian belongs with one that is in no node of a tree."""
    if isinstance(field, ScoredField):
        return torch.stack([field.similarity(gaussian, level) for level in LEVELS], dim=1)
    return torch.zeros(len(things.splats), len(LEVELS)).index_fill_(0, torch.tensor(gaussian), 1)


def _surfaces_called(tree: Tree, text: str) -> np.ndarray:
    """All the floors, walls or ceilings, if the text is just that word."""
    name = named[1].lower().replace("ground", "floor") if (named := _SURFACE.fullmatch(text)) else ""
    return np.flatnonzero((tree.kinds == SURFACE) & (tree.names == name))
