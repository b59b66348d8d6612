"""Structure from motion, by the `colmap` program on the CPU."""

import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

import torch

from langsplat_st.capture import colmap
from langsplat_st.capture.masks import save_plain_mask
from langsplat_st.capture.photos import lens_of
from langsplat_st.support import programs
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress

_SIDE, _FEATURES = 1600, 4096  # more would take a CPU far longer to match, for little gain
_MATCH_ALL_UP_TO = 50  # with more photos than this, sequential matching (by file name) is tried first
_ENOUGH_POSED = 0.8  # once this fraction of the photos is posed, no further matcher is tried
# The groups that our options are in, in one release or another. Other groups have options of the same names, which are
# for features and matchers that we do not use.
_OPTION_GROUPS: tuple[str, ...] = (
    "",
    "ImageReader.",
    "SiftExtraction.",
    "FeatureExtraction.",
    "SiftMatching.",
    "FeatureMatching.",
)
_OPTION_GROUPS += ("ExhaustiveMatching.", "Mapper.")


def reconstruct(images: Path, photos: Mapping[Path, Path | None], model: Path, progress: Progress) -> None:
    """Runs colmap, and moves the largest model that it finds to `model`. `photos` gives each photo's mask, or None.

    Features and matches stay on disk until that succeeds, so an interrupted run can resume.
    """
    work = model.with_name("colmap").absolute()
    work.mkdir(parents=True, exist_ok=True)
    threads = str(torch.get_num_threads())

    def step(command: str, stage: str, marker: str, total: int, options: dict[str, str | Path]) -> None:
        arguments = _arguments(
            command, {"database_path": work / "database.db", "num_threads": threads, **options}, images
        )
        programs.run(["colmap", command, *arguments], images, _counter(progress, stage, marker, total))
        progress(stage, 1, "")

    # colmap knows one way to name and draw masks, and some releases skip a photo that has none.
    masking: dict[str, str | Path] = {"mask_path": work / "masks"} if any(photos.values()) else {}
    for done, (photo, mask) in enumerate(photos.items() if masking else (), 1):
        save_plain_mask(mask, photo, work / "masks" / f"{photo.relative_to(images)}.png")
        progress("Reading masks", done / len(photos), "")

    # Photos that were taken through one lens share one camera, whose parameters they then all help to estimate.
    by_lens = defaultdict(list)
    for photo in photos:
        by_lens[photo.parent, lens_of(photo)].append(photo)
    listing = work / "photos.txt"
    for group in by_lens.values():
        listing.write_text("".join(f"{photo.relative_to(images)}\n" for photo in group), encoding="utf-8")
        reading: dict[str, str | Path] = {
            "image_path": images.absolute(),
            "image_list_path": listing,
            "use_gpu": "0",
        }
        reading |= {"single_camera": "1", "max_image_size": str(_SIDE), "max_num_features": str(_FEATURES)}
        step("feature_extractor", "Finding features", r"Processed file \[", len(group), reading | masking)

    matchers: dict[str, tuple[int, dict[str, str | Path]]] = {
        "sequential_matcher": (len(photos), {}),
        "exhaustive_matcher": ((-(-len(photos) // 10)) ** 2, {"block_size": "10"}),
    }
    best, posed = None, 0
    for matcher in list(matchers)[len(photos) <= _MATCH_ALL_UP_TO :]:
        rounds, options = matchers[matcher]
        step(
            matcher,
            "Matching photos",
            r"(Matching|Processing) (image|block) \[",
            rounds,
            options | {"use_gpu": "0"},
        )
        output = work / matcher
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
        try:
            step(
                "mapper",
                "Posing photos",
                "Registering image #",
                len(photos),
                {"image_path": images.absolute(), "output_path": output},
            )
        except InputError as error:
            if not re.search("(?i)failed to create (any )?sparse model", str(error)):
                raise
        for candidate in filter(colmap.is_model, sorted(output.iterdir())):
            if (count := len(colmap.read_cameras(candidate))) > posed:
                best, posed = candidate, count
        if posed >= _ENOUGH_POSED * len(photos):
            break
    if best is None or posed < 3:
        raise InputError(
            f"{images}: colmap could not pose these {len(photos)} photos. They must be sharp, overlap "
            "a good deal, and be taken from different places."
        )
    best.rename(model)
    shutil.rmtree(work)


def _arguments(command: str, options: dict[str, str | Path], subject: Path) -> list[str | Path]:
    """Returns command-line arguments for `options`, dropping any that this colmap release does not have.

    Option prefixes differ between releases, so the full names are looked up in the command's --help.
    """
    lines: list[str] = []
    programs.run(["colmap", command, "--help"], subject, lines.append)
    offered = set(re.findall(r"--([\w.]+) arg", "\n".join(lines)))
    named = {prefix + name: value for name, value in options.items() for prefix in _OPTION_GROUPS}
    return [word for name, value in named.items() if name in offered for word in (f"--{name}", value)]


def _counter(progress: Progress, stage: str, marker: str, total: int) -> Callable[[str], None]:
    seen = 0

    def on_line(line: str) -> None:
        nonlocal seen
        if re.search(marker, line):
            progress(stage, min(seen / total, 1), "")
            seen += 1

    return on_line
