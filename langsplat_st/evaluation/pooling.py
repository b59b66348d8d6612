"""Decides which fields' scores may be added up. Two fields of one scene are rival methods, and never are."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any


def pools(scenes: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """Groups the names of `Results.scenes` so that no group has two fields of one capture.

    If no capture has two, there is one group. Otherwise a group has the fields that were built in the same way, and
    fields of one capture that were built alike join the groups in the order given.
    """
    if len({about["capture"] for about in scenes.values()}) == len(scenes):
        return [list(scenes)]
    groups, earlier = defaultdict(list), Counter[tuple[str, str]]()
    for name, about in scenes.items():
        recipe = repr([about[key] for key in ("field", "segmenter", "embedder", "settings")])
        groups[recipe, earlier[recipe, about["capture"]]].append(name)
        earlier[recipe, about["capture"]] += 1
    return list(groups.values())
