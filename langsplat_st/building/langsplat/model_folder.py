"""A trained LangSplat model: a folder for each of three levels, and an autoencoder in a nearby folder."""

import ast
import glob
import logging
import re
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from langsplat_st.building.langsplat.checkpoints import read_decoder, read_gaussians
from langsplat_st.capture.inria_cameras import listed_views, read_cameras
from langsplat_st.capture.trainer_output import refuse_trainer_output
from langsplat_st.geometry import Camera, Splats
from langsplat_st.support.errors import InputError

log = logging.getLogger(__name__)

NEAR_PLANE = 0.2  # of LangSplat's rasterizer. Its latents were never fitted on what is nearer.
_AUTOENCODER = "best_ckpt.pth"
_TEST_EVERY = 8


@dataclass(frozen=True)
class LangSplatModel:
    name: str
    splats: Splats
    latents: Tensor  # [3,N,d], before normalising
    decoder: list[tuple[Tensor, Tensor]]
    cameras: dict[str, Camera]
    held_out: list[str]


def looks_like_a_model(folder: Path) -> bool:
    return bool(folder.is_dir() and _trained_folders(folder))


def read_model(folder: Path, autoencoder: Path | None = None) -> LangSplatModel:
    """Loads a model. `folder` is one level's folder, or is up to two folders above the levels."""
    name, levels = _level_folders(folder.resolve())
    checkpoints = [_latest_checkpoint(level) for level in levels]
    splats, first = read_gaussians(checkpoints[0])
    latents = [first]
    for path in checkpoints[1:]:
        other, more = read_gaussians(path)
        pairs = zip((*splats.geometry, first), (*other.geometry, more), strict=True)
        if any(a.shape != b.shape for a, b in pairs) or not torch.allclose(
            splats.means, other.means, equal_nan=True
        ):
            raise InputError(
                f"{path}: its {len(other):,} Gaussians are not the {len(splats):,} of {checkpoints[0]}. "
                "All three levels must be trained from one colour checkpoint."
            )
        latents.append(more)
    for path, level in zip(checkpoints, latents, strict=True):
        if not (level.nan_to_num() != level.nan_to_num()[:1]).any():
            raise InputError(
                f"{path}: every Gaussian has the same language latent, so this level was never trained, and would "
                "give every query the same answer everywhere."
            )
    if all(torch.equal(first, level) for level in latents[1:]):
        log.warning("%s: its three levels are copies of one another.", folder)
    if autoencoder and not autoencoder.is_file():
        raise InputError(f"{autoencoder}: no such file.")
    decoder = read_decoder(
        autoencoder or _find_autoencoder(folder.resolve(), levels[0].parent, name), first.shape[1]
    )
    places = [place / "cameras.json" for place in (*levels, levels[0].parent)]
    camera_file = next((place for place in places if place.is_file()), places[0])
    cameras = read_cameras(camera_file)
    tested = listed_views(camera_file)[::_TEST_EVERY] if _held_out_a_split(levels[0] / "cfg_args") else []
    held_out = [view for view in tested if view in cameras]
    return LangSplatModel(name, splats, torch.stack(latents), decoder, cameras, held_out)


def _trained_folders(folder: Path) -> list[Path]:
    patterns = [f"{'*/' * depth}{mark}" for depth in range(3) for mark in ("chkpnt*.pth", "cfg_args")]
    return sorted({path.parent for pattern in patterns for path in folder.glob(pattern)})


def _level_folders(folder: Path) -> tuple[str, list[Path]]:
    trained = _trained_folders(folder)
    models = {
        (path.parent, match[1]) for path in trained if (match := re.fullmatch(r"(.+)_[123]", path.name))
    }
    if not models or not any(any(path.glob("chkpnt*.pth")) for path in trained):
        refuse_trainer_output(trained[0])
    if not models:
        read_gaussians(_latest_checkpoint(trained[0]))  # raises a more specific error for other formats
        raise InputError(
            f"{folder}: a LangSplat model has folders NAME_1, NAME_2 and NAME_3, and this has none."
        )
    if len(models) > 1:
        names = ", ".join(sorted(f"{name}_1" for _, name in models))
        raise InputError(f"{folder}: it holds several models. Give the folder of one of these: {names}.")
    ((parent, name),) = models
    return name, [parent / f"{name}_{level}" for level in (1, 2, 3)]


def _latest_checkpoint(folder: Path) -> Path:
    if not folder.is_dir():
        raise InputError(f"{folder}: this level of the model is missing.")
    numbered = {
        int(m[1]): path
        for path in sorted(folder.iterdir())
        if (m := re.fullmatch(r"chkpnt(\d+).*\.pth", path.name))
    }
    if not numbered:
        raise InputError(
            f"{folder}: it has no chkpnt*.pth. Only that file holds language latents; point_cloud.ply has none."
        )
    return numbered[max(numbered)]


def _find_autoencoder(given: Path, parent: Path, name: str) -> Path:
    """Searches near the model for its autoencoder.

    One scene's decoder gives nonsense for another scene's latents, so the file must be in a folder with this scene's
    name, or right beside the level folders.
    """
    tails = [f"{name}/{_AUTOENCODER}", f"{name}/ae_ckpt/{_AUTOENCODER}"]
    for root in (given, parent, parent.parent):
        found = {
            path
            for tail in tails
            for depth in range(3)
            for path in root.glob("*/" * depth + glob.escape(tail))
        }
        if root != parent.parent:  # also accept a file right beside the level folders
            found |= {
                path for path in (root / _AUTOENCODER, root / "ae_ckpt" / _AUTOENCODER) if path.is_file()
            }
        if len({path.read_bytes() for path in found}) > 1:
            raise InputError(
                f"{root}: there are several autoencoders for {name}. Choose one with `autoencoder`."
            )
        if found:
            return min(found)
    raise InputError(f"{given}: found no autoencoder ({tails[0]} or {tails[1]}). Give it with `autoencoder`.")


def _held_out_a_split(cfg_args: Path) -> bool:
    """Whether the model was trained with `eval=True`. LangSplat executes cfg_args as code; here it is only parsed."""
    if not cfg_args.is_file():
        return False
    try:
        tree = ast.parse(cfg_args.read_bytes().strip())
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{cfg_args}: this is not a line of the form Namespace(key=value, ...).") from error
    options = (node for node in ast.walk(tree) if isinstance(node, ast.keyword) and node.arg == "eval")
    return any(isinstance(option.value, ast.Constant) and option.value.value is True for option in options)
