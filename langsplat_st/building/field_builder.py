"""Makes a field from the views' masks and embeddings: a segment field by lifting, or a latent field by training."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from langsplat_st.building.features import FeatureSource, ModelFeatures, Views, cached
from langsplat_st.building.langsplat import autoencoder, latents
from langsplat_st.building.lifting import shares
from langsplat_st.building.lifting.counts import MaskCounts
from langsplat_st.building.lifting.joining import join
from langsplat_st.building.lifting.tiles import plan_tiles
from langsplat_st.building.settings import Settings
from langsplat_st.fields import LanguageField, LatentField
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.arrays import digest, read_arrays, write_arrays
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress
from langsplat_st.training.checkpoint import Checkpoint

_NOTHING = "No mask was found on the splats in any of the chosen views."


@dataclass(frozen=True)
class FieldBuilder:
    views: Views  # in the order that the scene records
    features: FeatureSource
    renderer: Renderer
    settings: Settings
    folder: Path
    progress: Progress

    def build(self) -> LanguageField:
        return self._latent() if self.settings.field.kind == "latent" else self._segments()

    def _segments(self) -> LanguageField:
        settings = self.settings.lifting
        ids = (
            (self.renderer.ids(camera, settings.spp, seed=i).cpu(), masks)
            for i, (camera, masks) in enumerate(self.features.masks(self.views, self.progress))
        )
        mask_counts = MaskCounts.count(len(self.renderer.splats), ids)
        segments = shares.measure(mask_counts, join(mask_counts))
        if not segments:
            raise InputError(_NOTHING)
        # Each segment is cropped once, in the view that shows it best.
        segments.sort(key=lambda segment: segment.masks[0])
        clearest = np.array([segment.masks[0] for segment in segments])
        places, views = mask_counts.place[clearest], mask_counts.view[clearest]
        wanted = [torch.from_numpy(places[views == view]) for view in range(len(self.views))]
        crops = self.features.embeddings(self.views, wanted, self.progress)
        if not isinstance(self.features, ModelFeatures):  # pooling needs the model itself
            return shares.lift(self.renderer.splats, mask_counts, segments, crops, settings)
        plan = plan_tiles(
            mask_counts, segments, None if self.features.can_pool else self.settings.embedder.context
        )
        table = plan.table(self.features.pooled(self.views, plan.tiles, self.progress))
        return replace(shares.lift(self.renderer.splats, mask_counts, segments, table, settings), crops=crops)

    def _latent(self) -> LanguageField:
        painted, cameras, counts = [], [], []
        for camera, masks in self.features.masks(self.views, self.progress):
            painted.append(latents.painted(masks))
            cameras.append(camera)
            counts.append(len(masks.pixels))
        if not any(counts):
            raise InputError(_NOTHING)
        table = self.features.embeddings(self.views, [torch.arange(count) for count in counts], self.progress)

        splats, settings = self.renderer.splats, self.settings.latents
        inputs = [table, *splats.geometry, *painted, *(c.viewmat for c in cameras), *(c.K for c in cameras)]
        key = digest({f"{i} {settings}": tensor.numpy() for i, tensor in enumerate(inputs)})
        finished = self.folder / "training" / f"latents-{key[:12]}.safetensors"
        if not cached(finished):
            codes, decoder = autoencoder.compress(table, settings.epochs, self.progress)
            views = [view for view in zip(cameras, painted, codes.split(counts), strict=True) if len(view[2])]
            with Checkpoint(finished, digest({"codes": codes.numpy()})) as checkpoint:
                fitted = latents.fit_latents(self.renderer, views, settings.steps, checkpoint, self.progress)
            write_arrays(finished, {k: v.numpy() for k, v in LatentField(fitted, decoder).tensors().items()})
            checkpoint.path.unlink(missing_ok=True)
        return LatentField.from_tensors({k: torch.from_numpy(v) for k, v in read_arrays(finished).items()})
