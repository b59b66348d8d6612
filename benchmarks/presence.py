"""Fits `scoring.found_margin` on the first scene, then counts the present and absent objects found in each scene.

python -m benchmarks.presence SCENE... --labels DIR

A scene's present objects come from presence.toml if it is listed there, and otherwise from its labels. The absent
objects always come from presence.toml.
"""

import argparse
import tomllib
from pathlib import Path

import numpy as np

import langsplat_st as ls
from langsplat_st.evaluation.labelling import labels_for


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, nargs="+")
    parser.add_argument("--labels", type=Path, required=True)
    options = parser.parse_args()
    lists = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))

    fitted = None
    for folder in options.scenes:
        scene = ls.Scene.open(folder)
        things = lists["present"].get(scene.origin.source) or sorted(
            {text for label in labels_for(scene.header, options.labels) for text in label.queries}
        )
        present, absent = (
            np.array(
                [scene.field.match(scene.encoder.encode([text]), scene.visibility).margin for text in texts]
            )
            for texts in (things, lists["absent"])
        )
        if fitted is None:
            tried = np.linspace(-0.05, 0.1, 1501)
            right = (present[:, None] >= tried).mean(0) + (absent[:, None] < tried).mean(0)
            fitted = round(float(np.median(tried[right == right.max()])), 4)
            print(f"found_margin = {fitted}")
        missed = [text for text, margin in zip(things, present, strict=True) if margin < fitted]
        imagined = [text for text, margin in zip(lists["absent"], absent, strict=True) if margin >= fitted]
        print(f"{folder.name}: {len(things) - len(missed)} of {len(things)} present are found; not {missed}")
        print(f"{folder.name}: {len(imagined)} of {len(absent)} absent are found: {imagined}")


if __name__ == "__main__":
    main()
