"""OpenGaussian's protocol for selection in 3D: render only the chosen Gaussians, and compare outlines.

Unlike a heatmap, this shows everything that was selected, even what is hidden behind other things in the labelled view.
"""

import numpy as np

from langsplat_st.evaluation import protocol
from langsplat_st.geometry import Camera
from langsplat_st.scene import Scene

OUTLINE_ALPHA = 0.7
RIGHT_IOU = 0.25  # a selection counts as right above this


def selection_iou(scene: Scene, text: str, camera: Camera, truth: np.ndarray) -> float:
    """The selection is what `extract --instance all --guess` would cut out."""
    renderer = scene.renderer.with_splats(
        scene.splats.picked(scene.members(scene.find(text, camera).instances()))
    )
    alpha = renderer.rasterize(renderer.on_device.means.new_ones(len(renderer.splats), 1), camera, None, None)
    return protocol.iou((camera.as_photographed(alpha[..., 0].cpu()) > OUTLINE_ALPHA).numpy(), truth)
