"""The server's half of the bar above the tabs."""

import threading

from pydantic import Field

from langsplat_st.app.common import Reply, part, served
from langsplat_st.app.library import Library
from langsplat_st.app.view_requests import MAX_SIDE, Checked, SceneRequest
from langsplat_st.evaluation import asked
from langsplat_st.evaluation.run import SORTED
from langsplat_st.fields.queries import MAX_QUERY_LENGTH
from langsplat_st.render.pictures import data_url


class _Typed(SceneRequest):
    text: str = Field(max_length=MAX_QUERY_LENGTH)


def create(library: Library) -> None:
    def scenes(request: Checked) -> Reply:
        return {"names": library.names}

    def views(request: SceneRequest) -> Reply:
        entry = library[request.scene]
        return {
            "views": [*entry.labels, *(name for name in entry.scene.cameras if name not in entry.labels)],
            "labelled": [(view, list(label.queries)) for view, label in entry.labels.items()],
            "first": entry.scene.first_view,
        }

    def score(request: _Typed) -> Reply:
        entry = library[request.scene]
        view = request.view or entry.scene.first_view
        if not (label := entry.labels.get(view)) or not (query := asked.labelled_query(label, request.text)):
            return {}
        scene = entry.scene.as_built  # edits must not flatter a score
        answer = scene.query(request.text, view, size=MAX_SIDE)
        scored = asked.score_answer(scene, request.scene, label, query, answer, SORTED, library.places.runs)
        words = f"This query has a label in this view: a {'hit' if scored.trial.found.hit else 'miss'}."
        if scored.why_unlogged:
            return {"error": f"{words} {scored.why_unlogged}", "picture": data_url(scored.picture, 90)}
        return {"words": f"{words} It is logged.", "picture": data_url(scored.picture, 90)}

    part("bar", [served(scenes), served(views), served(score, threading.Semaphore(2))])
