"""Makes a field from the masks and embeddings of the chosen views, by counting or in LangSplat's way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from langsplat_st.build.describers import Describer, Report
from langsplat_st.build.settings import Settings
from langsplat_st.errors import InputError
from langsplat_st.formats.arrays import digest, read_arrays, write_arrays
from langsplat_st.formats.photos import Picture
from langsplat_st.language import lifting, vocabulary
from langsplat_st.language.fields import Field, LatentField
from langsplat_st.language.joining import join
from langsplat_st.language.langsplat import autoencoder, latents
from langsplat_st.language.masks import Masks
from langsplat_st.language.sightings import Sightings
from langsplat_st.progress import Progress
from langsplat_st.renderer import Renderer
from langsplat_st.training.checkpoint import Checkpoint

_NOTHING = "No mask was found on the splats in any of the chosen views."


@dataclass(frozen=True)
class FieldBuilder:
    views: dict[str, Callable[[int], Picture]]  # in the order that the scene records
    describer: Describer
    renderer: Renderer
    settings: Settings
    folder: Path
    progress: Progress

    def build(self) -> Field:
        return self._latent() if self.settings.field.kind == "latent" else self._segments()

    def _segments(self) -> Field:
        settings = self.settings.lifting
        ids = (
            (self.renderer.ids(picture.camera, settings.spp, seed=i).cpu(), masks)
            for i, (picture, masks) in enumerate(self._segmented())
        )
        sightings = Sightings.count(len(self.renderer.splats), ids)
        segments = lifting.measure(sightings, join(sightings))
        if not segments:
            raise InputError(_NOTHING)
        # Each segment is embedded once, in the view that shows it best.
        segments.sort(key=lambda segment: segment.masks[0])
        clearest = np.array([segment.masks[0] for segment in segments])
        places, views = sightings.place[clearest], sightings.view[clearest]
        table = self._embedded([torch.from_numpy(places[views == view]) for view in range(len(self.views))])
        words = self.describer.words([self.settings.scoring.phrase(word) for word in vocabulary.VOCABULARY])
        baselines = torch.empty(0) if words is None else vocabulary.baselines(table, words)
        return lifting.lift(self.renderer.splats, sightings, segments, table, baselines, settings)

    def _latent(self) -> Field:
        painted, cameras, counts = [], [], []
        for picture, masks in self._segmented():
            painted.append(latents.painted(masks))
            cameras.append(picture.camera)
            counts.append(len(masks.pixels))
        if not any(counts):
            raise InputError(_NOTHING)
        table = self._embedded([torch.arange(count) for count in counts])

        splats, settings = self.renderer.splats, self.settings.latents
        inputs = [table, *splats.geometry, *painted, *(c.viewmat for c in cameras), *(c.K for c in cameras)]
        key = digest({f"{i} {settings}": tensor.numpy() for i, tensor in enumerate(inputs)})
        finished = self.folder / "training" / f"latents-{key[:12]}.safetensors"
        if not finished.exists():
            codes, decoder = autoencoder.compress(table, settings.epochs, self.progress)
            views = [view for view in zip(cameras, painted, codes.split(counts), strict=True) if len(view[2])]
            with Checkpoint(finished, digest({"codes": codes.numpy()})) as checkpoint:
                fitted = latents.fit_latents(
                    self.renderer.on_device, views, settings.steps, checkpoint, self.progress
                )
            write_arrays(finished, {k: v.numpy() for k, v in LatentField(fitted, decoder).tensors().items()})
            checkpoint.path.unlink(missing_ok=True)
        return LatentField.from_tensors({k: torch.from_numpy(v) for k, v in read_arrays(finished).items()})

    def _segmented(self) -> Iterator[tuple[Picture, Masks]]:
        tally = _Tally(self.progress, "Segmenting", len(self.views))
        self.describer.expect_masks(map(self._picture, self.views), partial(tally.add, 1))
        for i, name in enumerate(self.views):
            report, picture = tally.part(i, 1, self._place(i)), self._picture(name)
            yield picture, self.describer.masks(name, picture, report)
            report(1)

    def _embedded(self, wanted: list[Tensor]) -> Tensor:
        """The embeddings of some masks of each view, one view after another."""
        tally, parts = _Tally(self.progress, "Embedding", sum(map(len, wanted))), []
        work = list(zip(self.views, wanted, strict=True))
        self.describer.expect_embeddings(((self._picture(name), masks) for name, masks in work), tally.add)
        for i, (name, masks) in enumerate(work):
            report = tally.part(sum(map(len, wanted[:i])), len(masks), self._place(i))
            if len(masks):
                parts.append(self.describer.embeddings(name, self._picture(name), masks, report))
            report(1)
        return torch.cat(parts)

    def _picture(self, view: str) -> Picture:
        return self.views[view](self.settings.views.size)

    def _place(self, view: int) -> str:
        return f"view {view + 1} of {len(self.views)}"


class _Tally:
    """A stage's progress, which a cluster may make before the views are gone through in order."""

    def __init__(self, progress: Progress, stage: str, total: int) -> None:
        self._progress, self._stage, self._total, self._ahead = progress, stage, total, 0

    def add(self, count: int) -> None:
        self._ahead += count
        self._progress(self._stage, self._ahead / self._total, "")

    def part(self, before: int, count: int, detail: str) -> Report:
        def report(done: float) -> None:
            self._progress(self._stage, max(self._ahead, before + count * done) / self._total, detail)

        report(0)
        return report
