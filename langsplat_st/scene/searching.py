"""From a text to a finding: reads its words about place, matches the rest, and checks a doubtful match close up."""

import math

from torch import Tensor

from langsplat_st.fields import LanguageField, TreeField
from langsplat_st.fields.queries import QueryEncoder, cleaned
from langsplat_st.geometry import Camera
from langsplat_st.scene.confirmation import rivals_in_close_ups
from langsplat_st.scene.finding import Finding
from langsplat_st.scene.instances import Instance
from langsplat_st.scene.inventory import everyday_words
from langsplat_st.scene.phrases import parsed
from langsplat_st.scene.relations import PlacedFinding
from langsplat_st.scene.storage import Origin
from langsplat_st.support.caches import RecentValues
from langsplat_st.views.visibility import SceneVisibility

_KEPT_FINDINGS = 8
_LOW_COVERAGE = 0.8
CONFIRMING_RIVALS = 12  # close-ups confirm a text if fewer everyday words than this fit them better
# The most margin that close-ups can add, and take away. The latter grows with the number of segments, because a match
# by chance is likelier among many.
_MOST_ADDED, _MOST_TAKEN, _MANY_SEGMENTS = 0.012, (0.005, 0.018), 1500


class Searcher:
    def __init__(
        self,
        field: LanguageField,
        encoder: QueryEncoder,
        visibility: SceneVisibility,
        up: Tensor,
        origin: Origin,
    ) -> None:
        self._field, self._encoder, self._visibility, self._up, self._origin = (
            field,
            encoder,
            visibility,
            up,
            origin,
        )
        self._findings: RecentValues[str, Finding] = RecentValues(_KEPT_FINDINGS)

    def find(self, text: str, view: tuple[str | None, Camera] | None) -> Finding:
        """`view` is the name, if any, and the camera in which left and right are meant."""
        phrase = parsed(cleaned(text))
        if not phrase.is_about_place:
            return self._findings.get(cleaned(text), self._described)
        landmarks = self.find(phrase.landmark, view) if phrase.relation else None
        things = self._findings.get(f'"{phrase.thing}"', self._described)
        return PlacedFinding(phrase, things, landmarks, self._visibility, self._up, view)

    def matched(self, text: str, extra_margin: float = 0.0) -> Finding:
        """The finding of the whole text, by the field alone."""
        match = self._field.match(self._encoder.encode([text]), self._visibility)
        match, reason = match._replace(margin=match.margin + extra_margin), self._encoder.why_unreadable(text)
        return Finding(match, self._encoder.score, self._visibility, self._up, reason=reason)

    def rivals(self, instance: Instance, text: str) -> int | None:
        """How many everyday words fit close-ups of an instance better than the text. None if it cannot be seen."""
        encoder, words = self._encoder, everyday_words(self._field, self._encoder)
        vector, renderer = encoder.encode([text]).vectors[0], self._visibility.renderer
        return rivals_in_close_ups(renderer, instance, self._up, encoder.model.embedder, vector, words)

    def _described(self, text: str) -> Finding:
        """The finding of a text that is all description, with what the user should know about it."""
        phrase, coverage = parsed(text), self._origin.coverage
        finding = self._checked(phrase.thing)
        finding.understood = phrase.caveat
        if not finding.found and not finding.reason:
            if self._origin.is_partial:
                finding.reason = "Only a region of the scene was built, so it may be elsewhere."
            elif coverage is not None and coverage < _LOW_COVERAGE:
                finding.reason = f"The build saw only {coverage:.0%} of the scene, so it may be in the rest."
        return finding

    def _checked(self, text: str) -> Finding:
        """`matched`, with close-ups as a second opinion where they could change whether the text is found."""
        finding = self.matched(text)
        if finding.reason or not isinstance(self._field, TreeField):
            return finding
        most_taken = max(_MOST_TAKEN[0], _MOST_TAKEN[1] * min(1, len(self._field.table) / _MANY_SEGMENTS))
        lead = finding.match.margin - self._encoder.found_margin
        if not -_MOST_ADDED < lead < most_taken or not finding.instances():
            return finding
        if (rivals := self.rivals(finding.instances()[0], text)) is None:
            return finding
        opinion = max(-1, 1 - math.log1p(rivals) / math.log1p(CONFIRMING_RIVALS))
        return self.matched(text, opinion * (_MOST_ADDED if opinion > 0 else most_taken))
