"""Photos whose pose is not valid. A tracker or a solver that loses a photo often writes NaN, infinity or zeros."""

import logging
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from langsplat_st.support.errors import InputError

log = logging.getLogger(__name__)

_NAMED = 5


def valid_poses(viewmats: Mapping[str, Tensor | None], source: Path) -> dict[str, Tensor]:
    """Leaves out, with a warning, each pose [4,4] that is None or has no finite inverse. Raises if none is left."""
    valid = {name: pose for name, pose in viewmats.items() if pose is not None and _is_valid(pose)}
    if lost := [name for name in viewmats if name not in valid]:
        names = ", ".join(lost[:_NAMED]) + (f" and {len(lost) - _NAMED} more" if len(lost) > _NAMED else "")
        if not valid:
            raise InputError(f"{source}: the pose of {names} is not valid, and it has no other poses.")
        log.warning(
            "%s: %d of the %d poses are not valid, and are left out: %s.",
            source,
            len(lost),
            len(viewmats),
            names,
        )
    return valid


def _is_valid(viewmat: Tensor) -> bool:
    return bool(viewmat.float().isfinite().all() and viewmat[:3, :3].det() != 0)
