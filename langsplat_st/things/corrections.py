"""What a user has said about the nodes of a tree, beyond what the edited tree itself holds."""

from dataclasses import dataclass, field

from langsplat_st.fields.nouns import ends_in


@dataclass
class Corrections:
    given: dict[int, str] = field(default_factory=dict)  # names
    replaced: dict[int, str] = field(default_factory=dict)  # the build's names for some of those
    muted: set[int] = field(default_factory=set)  # nodes that are never an answer
    gone: dict[int, str] = field(default_factory=dict)  # why an id is no longer in use, such as "removed"
    changed: set[int] = field(default_factory=set)  # nodes that have moved, or have other Gaussians

    def called(self, text: str) -> list[int]:
        """The nodes whose given name is the text, or ends in it: "chairs" calls "Anna's chair"."""
        return [node for node, name in self.given.items() if ends_in(name, text) and node not in self.muted]
