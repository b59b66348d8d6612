"""Makes a splat file or a scene several times as large, by splitting each Gaussian into smaller ones.

python -m benchmarks.enlarged FILE|SCENE TIMES -o OUTPUT
"""

import argparse
from dataclasses import replace
from pathlib import Path

import langsplat_st as ls
from benchmarks.views import split
from langsplat_st.fields import SegmentField
from langsplat_st.scene import storage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("times", type=int)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    if not storage.is_scene(options.source):
        return ls.save_splats(split(ls.load_splats(options.source), options.times), options.output)
    scene = storage.read(options.source)
    assert isinstance(scene.field, SegmentField)
    assert scene.tree and scene.field.pixels is not None
    segments, shares, pixels = (
        rows.repeat_interleave(options.times, 0)
        for rows in (scene.field.segments, scene.field.shares, scene.field.pixels)
    )
    field = replace(scene.field, segments=segments, shares=shares, pixels=pixels / options.times)
    tree = replace(scene.tree, owners=scene.tree.owners.repeat(options.times))
    with storage.locked(options.output):
        storage.write(
            options.output, replace(scene, splats=split(scene.splats, options.times), field=field, tree=tree)
        )


if __name__ == "__main__":
    main()
