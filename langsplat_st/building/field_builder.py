"""Makes a field from the views' masks and embeddings: a segment field by lifting, or a latent field by training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from langsplat_st.building.embedding import embedded, worth_embedding
from langsplat_st.building.features import FeatureSource, ModelFeatures, Views, cached
from langsplat_st.building.langsplat import autoencoder, latents
from langsplat_st.building.lifting import shares
from langsplat_st.building.lifting.counts import MaskCounts
from langsplat_st.building.lifting.joining import join
from langsplat_st.building.lifting.measuring import Segment, measure
from langsplat_st.building.looking.rounds import Rounds
from langsplat_st.building.looking.shots import Album, Shot
from langsplat_st.building.settings import Settings
from langsplat_st.fields import LanguageField, LatentField
from langsplat_st.support.arrays import digest, read_arrays, write_arrays
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress
from langsplat_st.training.checkpoint import Checkpoint

_NOTHING = "No mask was found on the splats in any of the chosen views."


@dataclass(frozen=True)
class FieldBuilder:
    album: Album
    up: Tensor
    features: FeatureSource
    settings: Settings
    folder: Path
    progress: Progress

    def build(self) -> tuple[LanguageField, list[str]]:
        """The field, and the names of the source's views that it was made from."""
        if self.settings.field.kind == "latent":
            return self._latent(), list(_views(self.album.first))
        splats, settings = self.album.renderer.splats, self.settings.lifting
        shots, counts, segments = self._segments()
        if not segments:
            raise InputError(_NOTHING)
        table, crops = embedded(self.features, _views(shots), counts, segments, self.settings, self.progress)
        field = shares.lift(splats, counts, segments, table, settings)
        names = list(dict.fromkeys(shot.view for shot in shots))
        views = torch.tensor([names.index(shot.view) for shot in shots], dtype=torch.int32)[field.views]
        return replace(field, crops=crops, views=views), names

    def _segments(self) -> tuple[list[Shot], MaskCounts, list[Segment]]:
        renderer, shots = self.album.renderer, self.album.first
        if isinstance(self.features, ModelFeatures) and self.settings.segmenter.rules == "default":
            x, y, z = self.up.tolist()
            splats = replace(renderer.splats, up=(x, y, z))
            rounds = Rounds(self.album, splats, self.features, self.settings, self.progress)
            segments = rounds.run()
            return rounds.shots, rounds.counts, worth_embedding(segments, rounds.counts, rounds.is_plain)
        counts = MaskCounts.joined(
            MaskCounts.seen(renderer, view, camera, masks, self.settings.lifting.spp)
            for view, (camera, masks) in enumerate(self.features.masks(_views(shots), self.progress))
        )
        return shots, counts, measure(counts, join(counts))

    def _latent(self) -> LanguageField:
        painted, cameras, counts, views = [], [], [], _views(self.album.first)
        for camera, masks in self.features.masks(views, self.progress):
            painted.append(latents.painted(masks))
            cameras.append(camera)
            counts.append(len(masks.pixels))
        if not any(counts):
            raise InputError(_NOTHING)
        table = self.features.embeddings(views, [torch.arange(count) for count in counts], self.progress)

        splats, settings = self.album.renderer.splats, self.settings.latents
        inputs = [table, *splats.geometry, *painted, *(c.viewmat for c in cameras), *(c.K for c in cameras)]
        key = digest({f"{i} {settings}": tensor.numpy() for i, tensor in enumerate(inputs)})
        finished = self.folder / "training" / f"latents-{key[:12]}.safetensors"
        if not cached(finished):
            codes, decoder = autoencoder.compress(table, settings.epochs, self.progress)
            targets = [
                view for view in zip(cameras, painted, codes.split(counts), strict=True) if len(view[2])
            ]
            with Checkpoint(finished, digest({"codes": codes.numpy()})) as checkpoint:
                fitted = latents.fit_latents(
                    self.album.renderer, targets, settings.steps, checkpoint, self.progress
                )
            write_arrays(finished, {k: v.numpy() for k, v in LatentField(fitted, decoder).tensors().items()})
            checkpoint.path.unlink(missing_ok=True)
        return LatentField.from_tensors({k: torch.from_numpy(v) for k, v in read_arrays(finished).items()})


def _views(shots: Sequence[Shot]) -> Views:
    return {shot.name: shot.load for shot in shots}
