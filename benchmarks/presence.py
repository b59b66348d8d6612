"""Counts the present and absent objects that each scene finds, and fits `scoring.found_margin` to the first two.

python -m benchmarks.presence SCENE... --labels DIR

A scene's present objects come from presence.toml if it is listed there, and otherwise from its labels. The absent
objects are those of presence.toml that the scene does not have.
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

    margins = []
    for folder in options.scenes:
        scene = ls.Scene.open(folder)
        things = lists["present"].get(scene.origin.source) or sorted(
            {text for label in labels_for(scene.header, options.labels) for text in label.queries}
        )
        others = [text for text in lists["absent"] if text not in things]
        margins.append(
            [np.array([scene.find(text).match.margin for text in texts]) for texts in (things, others)]
        )
        missed = [text for text in things if not scene.find(text).found]
        imagined = [text for text in others if scene.find(text).found]
        print(f"{folder.name}: {len(things) - len(missed)} of {len(things)} present are found; not {missed}")
        print(f"{folder.name}: {len(imagined)} of {len(others)} absent are found: {imagined}")

    present, absent = map(np.concatenate, zip(*margins[:2], strict=True))
    tried = np.linspace(-0.05, 0.1, 1501)
    right = (present[:, None] >= tried).mean(0) + (absent[:, None] < tried).mean(0)
    print(f"The best found_margin for the first two is {np.median(tried[right == right.max()]):.4f}")


if __name__ == "__main__":
    main()
