"""The tree of things in a scene, and how a build chooses it from the segments of its field."""
