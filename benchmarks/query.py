"""Times a new query from a fixed camera, and a feature map. The field and the texts are synthetic.

python -m benchmarks.query FILE --eye X Y Z --forward X Y Z --up X Y Z [--threads N]
"""

import itertools
from functools import partial
from typing import cast

import numpy as np
import torch
from torch.nn.functional import normalize

import langsplat_st as ls
from benchmarks.views import viewed
from langsplat_st.bench import frames
from langsplat_st.building.settings import load_settings
from langsplat_st.fields import SegmentField, vocabulary
from langsplat_st.models.embedder import Embedder
from langsplat_st.models.model_files import ModelId
from langsplat_st.scene.storage import Contents, Origin
from langsplat_st.support import devices
from langsplat_st.things.tree import PART, THING, Tree

SEGMENTS, WIDTH = 2000, 768


class MadeTexts:
    logit_scale = 100.0

    def unreadable_words(self, text: str) -> list[str]:
        return []

    def embed_texts(self, texts: list[str]) -> torch.Tensor:
        return normalize(torch.randn(len(texts), WIDTH))


def made_scene(splats: ls.Splats, camera: ls.Camera, device: str = "cpu") -> ls.Scene:
    """A scene with a synthetic field.

    Every Gaussian has as many segments as a build allows. Nearby Gaussians share segments, as they do in a real field.
    """
    torch.manual_seed(0)
    settings = load_settings()
    places = settings.lifting.segments_per_gaussian
    cells = (splats.means.nan_to_num() * 2).floor().long() @ torch.tensor([1, 131, 17_161])
    field = SegmentField(
        segments=torch.stack([((cells * 31 + 137 * k) % SEGMENTS).short() for k in range(places)], dim=1),
        shares=torch.rand(len(splats), places, dtype=torch.float16),
        table=normalize(torch.randn(SEGMENTS, WIDTH)),
        agreement=torch.rand(SEGMENTS).clamp(min=0.05),
        levels=torch.eye(3, dtype=torch.bool)[torch.randint(3, (SEGMENTS,))],
        views=torch.zeros(SEGMENTS, dtype=torch.int32),
    )
    nodes = np.arange(SEGMENTS, dtype=np.int32)
    tree = Tree(
        owners=field.segments[:, 0].int().numpy(),
        parents=np.where(nodes % 10, nodes // 10 * 10, 0),
        kinds=np.where(nodes % 10, PART, THING),
        names=nodes.astype(str),
        chances=np.full(SEGMENTS, 0.5),
        scores=np.full(SEGMENTS, 0.5),
        rests_on=0 * nodes,
        boxes=np.ones((SEGMENTS, 5, 3), np.float32),
        pixels=np.ones(SEGMENTS),
        sources=nodes[:, None],
        weights=np.ones((SEGMENTS, 1)),
    )
    origin = Origin(
        source="made",
        embedder=ModelId("made", None, None),
        settings=settings.model_dump(mode="json"),
        views=["view"],
    )
    scene = ls.Scene(Contents(splats, {"view": camera}, field, origin, tree), devices.resolve(device))
    scene.encoder.model.embedder = cast(Embedder, MadeTexts())
    words = normalize(torch.randn(len(vocabulary.WORDS), WIDTH))
    scene.encoder.words = lambda progress=None: words  # type: ignore[method-assign]
    return scene


def main() -> None:
    splats, camera = viewed(__doc__)
    scene, texts = made_scene(splats, camera), map(str, itertools.count())
    timed = frames.timed(lambda: scene.heatmap(next(texts), camera, spp=1), torch.device("cpu"), seconds=5)
    for spp in (1, None):
        drawn = frames.timed(
            partial(scene.features, camera, spp=spp, seed=None), torch.device("cpu"), seconds=5
        )
        print(f"`scene.features`, {WIDTH} wide, {scene.renderer.describe(spp)}: {drawn.ms:.0f} ms")
    print(
        f"{len(splats):,} Gaussians, {torch.get_num_threads()} threads: {timed.ms:.1f} ms for a new heatmap at 1 SPP"
    )


if __name__ == "__main__":
    main()
