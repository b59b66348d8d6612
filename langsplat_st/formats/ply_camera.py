"""The camera that Apple's SHARP stores in a PLY, beside the splats that it made from one photo."""

import numpy as np
import torch

from langsplat_st.geometry import Camera, Splats


def stored_camera(splats: Splats) -> Camera | None:
    """None if the file had no camera, or no valid one."""
    sizes = {"extrinsic": 16, "intrinsic": 9, "image_size": 2}
    if any(len(splats.elements.get(name, {}).get(name, ())) != size for name, size in sizes.items()):
        return None
    viewmat, K, size = (torch.from_numpy(splats.elements[name][name].astype(np.float32)) for name in sizes)
    viewmat, K = viewmat.view(4, 4), K.view(3, 3)
    if not (torch.cat([viewmat.flatten(), K.flatten(), size]).isfinite().all() and viewmat.det() > 0):
        return None
    return (
        Camera(viewmat, K, *size.long().tolist()) if min(K[0, 0], K[1, 1]) > 0 and size.min() >= 1 else None
    )
