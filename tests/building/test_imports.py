"""Fields that other tools made: LangSplat's models, its language_features/, and ready features."""

import json
import shutil
import zipfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import langsplat_st as ls
from langsplat_st.app.library import Library
from langsplat_st.raster import twin
from tests import toy
from tests.data import real


def write_autoencoder(path, widths=(3, 16, 32, 12)):
    torch.manual_seed(0)
    layers = [module for a, b in pairwise(widths) for module in (torch.nn.ReLU(), torch.nn.Linear(a, b))][1:]
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(
        torch.nn.ModuleDict(
            {"encoder": torch.nn.Linear(2, 2), "decoder": torch.nn.Sequential(*layers)}
        ).state_dict(),
        path,
    )


def state_of(splats, latents):
    count = len(splats)
    tensors = [
        splats.means,
        splats.sh,
        torch.zeros(count, 15, 3),
        splats.scales.log(),
        2 * splats.quats,
        splats.opacities.logit()[:, None],
        latents,
    ]
    statistics = [torch.zeros(count), torch.zeros(count, 1), torch.zeros(count, 1)]
    return (
        3,
        *map(torch.nn.Parameter, tensors),
        *statistics,
        {"state": {}, "param_groups": [{"lr": 0.0025}]},
        np.float64(4.5),
    )


def as_from_numpy_1(path):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in entries.items():
            archive.writestr(
                name,
                data.replace(b"numpy._core.multiarray", b"numpy.core.multiarray")
                if name.endswith(".pkl")
                else data,
            )


@pytest.fixture
def model(tmp_path):
    """In LangSplat's layout. The first Gaussian is nearer than its near plane, and some latents are zero."""
    splats, root = toy.splats(), tmp_path / "models"
    splats.means[0] = torch.tensor([0, 0, 0.15])
    latents = (
        torch.randn(3, len(splats), 3, generator=torch.Generator().manual_seed(0))
        * (torch.arange(432) % 9 > 0)[:, None]
    )
    latents[:, 0] = 1
    cameras = []
    for name, camera in toy.cameras().items():
        pose = camera.viewmat.inverse()
        size = {"width": camera.width, "height": camera.height, "fx": 100, "fy": 104}
        cameras.append(
            {
                "id": 0,
                "img_name": name,
                "position": pose[:3, 3].tolist(),
                "rotation": pose[:3, :3].tolist(),
                **size,
            }
        )
    for level in (1, 2, 3):
        folder = root / f"output/toys_{level}"
        folder.mkdir(parents=True)
        torch.save((state_of(splats, latents[level - 1]), 30_000), folder / "chkpnt30000.pth")
        torch.save((state_of(splats, -latents[level - 1]), 7000), folder / "chkpnt7000.pth")
        (folder / "cameras.json").write_text(json.dumps(cameras))
        (folder / "cfg_args").write_text(
            f"Namespace(eval=True, source_path=open({str(tmp_path / 'ran')!r}, 'w'))"
        )
    as_from_numpy_1(root / "output/toys_2/chkpnt30000.pth")
    write_autoencoder(root / "ckpt/toys/ae_ckpt/best_ckpt.pth")
    write_autoencoder(root / "ckpt/another/best_ckpt.pth", (3, 4, 12))
    return root, splats, latents


@pytest.fixture
def load(command, tmp_path, fake_models):
    def run(source, *more):
        status = command("build", source, "-o", tmp_path / "scene", *more).status
        return status or ls.Scene.open(tmp_path / "scene")

    return run


def independent_features(splats, latents, autoencoder):
    """[3,H,W,D] for view_2, in float64, through the twin and the state dict alone."""
    means, quats, scales, opacities = (tensor.double() for tensor in splats.geometry)
    K = torch.tensor([[100.0, 0, 64], [0, 104, 48], [0, 0, 1]]).double()
    projection = twin.project(means, quats, scales, toy.cameras()["view_2"].viewmat.double(), K, 128, 96)
    weights = twin.weights(twin.alphas(projection, opacities, 128, 96, near_plane=0.2), projection.depths)
    x = torch.einsum("nhw,lnd->lhwd", weights, latents.double() / (latents.norm(dim=2, keepdim=True) + 1e-9))
    state = torch.load(autoencoder, map_location="cpu", weights_only=True)
    for i in range(0, sum(name.startswith("decoder") for name in state), 2):
        x = (x.relu() if i else x) @ state[f"decoder.{i}.weight"].double().T + state[f"decoder.{i}.bias"]
    return x / x.norm(dim=-1, keepdim=True)


def least_softmax(features, text, negatives):
    pairs = torch.stack(
        [(features @ text)[..., None].expand(*features.shape[:-1], len(negatives)), features @ negatives.T]
    )
    return (10 * pairs).softmax(0)[0].amin(-1)


@pytest.mark.parametrize("real_autoencoder", [False, True])
def test_relevancy_matches_an_independent_computation(load, model, tmp_path, monkeypatch, real_autoencoder):
    root, splats, latents = model
    autoencoder, width = root / "ckpt/toys/ae_ckpt/best_ckpt.pth", 512 if real_autoencoder else 12
    if real_autoencoder:
        shutil.copyfile(real("formats/langsplat_autoencoder.pth"), autoencoder)
    words = ["red mug", "object", "things", "stuff", "texture"]  # exactly these: no prompt is added
    vectors = normalize(torch.randn(5, width, generator=torch.Generator().manual_seed(0)))
    monkeypatch.setattr(toy.FakeEmbedder, "width", width)
    monkeypatch.setattr(
        toy.FakeEmbedder, "embed_texts", lambda self, texts: vectors[[words.index(t) for t in texts]]
    )

    scene = load(root) if real_autoencoder else load(root, "--model", "mine")
    assert ("laion2B" in scene.origin.embedder.name) == real_autoencoder
    features, camera = independent_features(splats, latents, autoencoder), scene.cameras["view_2"]
    expected = least_softmax(features, vectors[0].double(), vectors[1:].double())
    assert expected.std() > 0.01
    # A pixel stops at a transmittance of 1e-4, and the decoder magnifies that.
    torch.testing.assert_close(scene.relevancy("red mug", camera).double(), expected, rtol=0, atol=2e-3)
    torch.testing.assert_close(scene.features(camera, level=3).double(), features[2], rtol=0, atol=2e-3)
    assert scene.origin.held_out == ["view_0"] and not (tmp_path / "ran").exists()


def test_an_import_queries_renders_and_evaluates(load, model, command, tmp_path):
    scene = load(model[0] / "output/toys_3", "--model", "mine")
    assert scene.gaussian_features(1, [8, 9]).norm(dim=1).tolist() == pytest.approx([1, 0])
    folder, labels = tmp_path / "scene", toy.write_labels(tmp_path / "labels/toys", "view_1").parent
    assert command("query", folder, "red", "--spp", 1, "-o", tmp_path / "a.png").status == 0
    assert command("render", folder, "--show", "features", "-o", tmp_path / "b.png").status == 0
    log = json.loads(
        command("eval", folder, "--labels", labels, "--spp", "sorted,2", "-o", tmp_path / "run", "--json").out
    )
    assert [row["queries"] for row in log["results"]] == [3, 3]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda state, _: state[:7] + state[8:], "plain 3DGS checkpoint"),
        (lambda state, _: (*state, None), "LangSplatV2"),
        (lambda state, _: (*state[:7], torch.zeros(432, 512), *state[8:]), "Occam's LGS"),
        (
            lambda state, _: (*state[:5], torch.zeros(432, 3), *state[6:]),
            "item 5, the rotations, has shape [432, 3]",
        ),
        (lambda state, _: (3, state[1] + 1, *state[2:]), "one colour checkpoint"),
        (lambda state, folder: (*state[:12], Trap(folder / "ran")), "unsafe to load"),
    ],
)
def test_a_look_alike_is_named(load, model, tmp_path, change, cause):
    root, splats, latents = model
    torch.save(
        (change(state_of(splats, latents[0]), tmp_path), 30_000), root / "output/toys_3/chkpnt30000.pth"
    )
    message = load(root, "--model", "mine")
    assert "toys_3/chkpnt30000.pth" in message and cause in message
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("lost", "cause"),
    [("ckpt/toys", "found no autoencoder"), ("output/toys_2", "level of the model is missing")],
)
def test_a_missing_part_is_named(load, model, lost, cause):
    shutil.rmtree(model[0] / lost)
    assert cause in load(model[0], "--model", "mine")


def test_a_text_model_of_another_width_is_refused(load, model, monkeypatch):
    assert "not from LangSplat's CLIP" in load(model[0])
    monkeypatch.setattr(toy.FakeEmbedder, "width", 768)
    assert "12 wide, but those of mine are 768" in load(model[0], "--model", "mine")


def test_language_features_are_lifted_with_no_image_model(build, capture, tmp_path):
    (capture / "language_features").mkdir()
    for name, camera in list(toy.cameras().items())[1:]:
        photo = toy.photo_of(camera.resized(camera.width // 2, camera.height // 2))
        rows = np.where(photo.amax(2) > 128, photo.argmax(2), np.nan)
        planes = np.nan_to_num([rows + 3 * level for level in range(4)], nan=-1).astype(np.float32)
        np.save(capture / f"language_features/{name}_s.npy", planes)
        # The pooled level is given wrong embeddings, since it must not be used.
        np.save(
            capture / f"language_features/{name}_f.npy",
            np.eye(12, dtype=np.float32)[[2, 0, 1, *[0, 1, 2] * 3]],
        )
    assert build("--model", "mine").status == 0
    scene = ls.Scene.open(tmp_path / "scene")
    assert (toy.FakeSegmenter.calls, toy.FakeEmbedder.calls, scene.origin.segmenter) == (0, 0, None)
    toy.assert_on_square(scene.query("green", "view_0").view.peak, scene.cameras["view_0"], "green")
    assert build("--no-reuse-features").status == 0 and toy.FakeSegmenter.calls == 5


@pytest.mark.parametrize("dtype", ["<f2", ">f8"])
def test_ready_features_are_blended_and_then_scored(load, capture, tmp_path, dtype):
    rows = 7 * np.eye(12)[np.arange(432) // 144]
    rows[5] = np.nan
    np.save(tmp_path / "rows.npy", rows.astype(dtype))
    scene = load(
        capture, "--splats", capture / "splats.ply", "--features", tmp_path / "rows.npy", "--model", "mine"
    )
    assert scene.gaussian_features(ids=[4, 5])[:, 0].tolist() == [1, 0]
    camera, axes = scene.cameras["view_1"], torch.eye(12)
    for spp in (None, 2):
        expected = least_softmax(normalize(scene.features(camera, spp=spp), dim=2), axes[2], axes[3:4])
        torch.testing.assert_close(scene.heatmap("blue", camera, spp=spp), expected)
    view = scene.query("blue").view
    toy.assert_on_square(view.peak, view.camera, "blue")


def test_ready_features_on_a_bare_splat_file(load, capture, tmp_path):
    file = tmp_path / "rows.npy"
    np.save(file, np.eye(12)[np.arange(432) // 144])
    view = load(capture / "splats.ply", "--features", file, "--model", "mine").query("red").view
    toy.assert_on_square(view.peak, view.camera, "red")
    for wrong, cause in ((np.zeros((431, 12)), "shape [432, D]"), (np.array([{}]), "not a whole .npy")):
        np.save(file, wrong)
        assert cause in load(capture / "splats.ply", "--features", file, "--model", "mine")


def test_a_model_whose_latents_were_never_trained_is_refused(model, command, tmp_path):
    torch.save((state_of(toy.splats(), torch.zeros(432, 3)), 1), tmp_path / "zero.pth")
    for level in tmp_path.glob("models/output/toys_*"):
        shutil.copy(tmp_path / "zero.pth", level / "chkpnt30000.pth")
    assert "never trained" in command("build", tmp_path / "models/output", "-o", tmp_path / "scene").status


def test_features_of_no_model_are_asked_with_a_vector_or_a_click(load, command, capture, tmp_path):
    """As with DINO's, all are much alike. The finest level tells the squares apart, and the coarsest does not."""
    generator = torch.Generator().manual_seed(0)
    kinds = 2 * torch.randn(384, generator=generator) + torch.randn(4, 384, generator=generator)
    owners = torch.tensor([[0, 1, 2], [0, 0, 2], [3, 3, 3]]).repeat_interleave(144, dim=1)
    np.save(tmp_path / "rows.npy", kinds[owners].numpy())
    scene = load(capture, "--splats", capture / "splats.ply", "--features", tmp_path / "rows.npy")
    for level, own in enumerate(owners, 1):
        torch.testing.assert_close(scene.gaussian_features(level), normalize(kinds[own]))
    for options in ({}, {"spp": 1, "resolve": True}):
        answer = scene.query(vector=5 * kinds[1].numpy(), view="view_2", **options)
        assert answer.found and answer.view.level == 1
        assert answer.instances[0].gaussians.tolist() == list(range(144, 288))
        assert scene.mask(answer.instances[0], "view_2")[answer.view.peak[::-1]]
    assert scene.select(150).instances(1)[0].gaussians.tolist() == list(range(144, 288))
    for asked, words in (
        ({"text": "red"}, "no model"),
        ({"vector": kinds}, "384"),
        ({"vector": 0 * kinds[0]}, "zero"),
    ):
        with pytest.raises(ls.InputError, match=words):
            scene.query(**asked)
    assert json.loads(command("info", tmp_path / "scene", "--json").out)["model"] is None
    assert Library([tmp_path / "scene"], torch.device("cpu")).names


def test_a_texts_vector_gives_the_texts_answer(built, capture, tmp_path):
    np.save(tmp_path / "rows.npy", torch.eye(3, 12).repeat_interleave(144, dim=0).numpy())
    dense = ls.build(capture / "splats.ply", tmp_path / "dense", features=tmp_path / "rows.npy", model="mine")
    for scene in (ls.Scene.open(built), dense):
        by_text, by_vector = scene.query("green"), scene.query(vector=scene.encoder.vector("green"))
        assert by_vector.score == pytest.approx(by_text.score)
        torch.testing.assert_close(by_vector.view.heatmap, by_text.view.heatmap)
