"""Times a new query from a fixed camera. The field and the text embeddings are synthetic, so no model runs.

python -m benchmarks.query FILE --eye X Y Z --forward X Y Z --up X Y Z [--threads N]
"""

import itertools
from typing import cast

import torch
from torch.nn.functional import normalize

import langsplat_st as ls
from benchmarks.views import viewed
from langsplat_st.bench import frames
from langsplat_st.building.settings import load_settings
from langsplat_st.fields import TreeField
from langsplat_st.models.embedder import Embedder
from langsplat_st.models.model_files import ModelId
from langsplat_st.scene.storage import Contents, Origin
from langsplat_st.support import devices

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
    field = TreeField(
        segments=torch.stack([((cells * 31 + 137 * k) % SEGMENTS).short() for k in range(places)], dim=1),
        shares=torch.rand(len(splats), places, dtype=torch.float16),
        table=normalize(torch.randn(SEGMENTS, WIDTH)),
        baselines=torch.zeros(SEGMENTS),
        agreement=torch.rand(SEGMENTS).clamp(min=0.05),
        levels=torch.eye(3, dtype=torch.bool)[torch.randint(3, (SEGMENTS,))],
        views=torch.zeros(SEGMENTS, dtype=torch.int32),
        crops=normalize(torch.randn(SEGMENTS, WIDTH)),
        sizes=torch.rand(SEGMENTS),
        nesting=torch.randint(SEGMENTS, (2, 2 * SEGMENTS)),
        words=normalize(torch.randn(200, WIDTH)),
        nonsense=normalize(torch.randn(WIDTH), dim=0),
        chance=torch.ones(SEGMENTS),  # so that an answer has one instance
    )
    origin = Origin(
        source="made",
        embedder=ModelId("made", None, None),
        settings=settings.model_dump(mode="json"),
        views=["view"],
    )
    scene = ls.Scene(Contents(splats, {"view": camera}, field, origin), devices.resolve(device))
    scene.encoder.model.embedder = cast(Embedder, MadeTexts())
    return scene


def main() -> None:
    splats, camera = viewed(__doc__)
    scene, texts = made_scene(splats, camera), map(str, itertools.count())
    timed = frames.timed(lambda: scene.heatmap(next(texts), camera, spp=1), torch.device("cpu"), seconds=5)
    print(
        f"{len(splats):,} Gaussians, {torch.get_num_threads()} threads: {timed.ms:.1f} ms for a new heatmap at 1 SPP"
    )


if __name__ == "__main__":
    main()
