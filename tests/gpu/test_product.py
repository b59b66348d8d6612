"""Training, building, asking, evaluating and the app's viewport, on a GPU."""

import json
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

import langsplat_st as ls
from langsplat_st.app.common import served
from langsplat_st.app.library import Library
from langsplat_st.app.selections import Selections
from langsplat_st.app.viewport import Viewport
from langsplat_st.asking.peaks import best_map
from langsplat_st.bench import floor, peer
from langsplat_st.evaluation.comparison import compare
from langsplat_st.fields import DenseField, LatentField
from langsplat_st.raster import cpu
from langsplat_st.scene import storage
from langsplat_st.training import checkpoint
from tests import toy


@pytest.fixture
def capture(gpu, tmp_path, monkeypatch):
    """Commands take the GPU by default, and may then draw nothing on the CPU."""
    monkeypatch.setattr(cpu, "_kernels", lambda: pytest.fail("a CPU kernel ran beside the GPU"))
    return toy.write_capture(tmp_path / "capture", device="cuda")


def with_field(folder, kind):
    one_hot = torch.eye(3).repeat_interleave(144, dim=0)
    contents = storage.read(folder)
    fields = {
        "segments": contents.field,
        "dense": DenseField((one_hot @ torch.eye(3, 12)).half()),
        "latent": LatentField(one_hot.repeat(3, 1, 1), [(torch.eye(12, 3), torch.zeros(12))]),
    }
    return ls.Scene(replace(contents, field=fields[kind]), torch.device("cuda", 0))


@pytest.mark.parametrize("fits", [True, False], ids=["on the GPU", "too large for it"])
@pytest.mark.parametrize("kind", ["segments", "dense", "latent"])
def test_each_kind_of_field_answers(built, kind, fits, monkeypatch):
    if not fits:
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1000, 1000))
    scene = with_field(built, kind)
    assert all(tensor.is_cuda == fits for tensor in scene.field.tensors().values())
    camera = scene.cameras["view_1"]
    x, y = toy.pixel_of(camera, toy.SQUARES["green"]).long().tolist()
    for spp in (None, 2, 40):
        toy.assert_on_square(scene.query("green", "view_1", spp).view.peak, camera, "green")
        heat, features = scene.heatmap("green", camera, spp), scene.features(camera, spp=spp)
        assert heat.is_cuda and heat[y, x] > 0.5 and features[y, x].argmax() == 1
        assert scene.feature_colors(camera, spp=spp)[y, x].max() > 0
    green = list(range(144, 288))
    assert [instance.gaussians.tolist() for instance in scene.query("green").instances] == [green]
    assert scene.select(scene.gaussian_at(camera, x, y)).instances()[0].gaussians.tolist() == green
    assert scene.gaussian_features(3, [200, -1])[:, :3].numpy().round(2).tolist() == [[0, 1, 0], [0, 0, 0]]
    assert not scene.query("giraffe").found


def test_the_maps_of_an_unmoved_view_never_wait_for_the_gpu(built, gpu):
    scene = ls.Scene.open(built, "cuda")
    camera = scene.cameras["view_0"]
    scene.heatmap("red", camera, spp=1)
    scene.find("blue")  # encodes the text, and reads its score
    with gpu():
        heat = scene.heatmap("blue", camera, spp=1)
        scene.color(scene.cameras["view_1"], spp=1)
    x, y = toy.pixel_of(camera, toy.SQUARES["blue"]).long().tolist()
    assert heat[y, x] > 0.8


def test_the_best_level_is_the_one_that_a_cpu_picks(gpu):
    for maps in torch.rand(6, 3, 90, 130, generator=torch.Generator().manual_seed(0)):
        assert torch.equal(best_map(maps.cuda()).cpu(), best_map(maps))


def test_the_commands_that_read_a_scene(built, command, tmp_path):
    def run(*arguments):
        result = command(*arguments, "--json")
        assert result.status == 0
        return json.loads(result.out)

    assert run("query", built, "red", "-o", tmp_path / "red.png")["found"]
    assert run("extract", built, "red", "-o", tmp_path / "red.ply")["gaussians"] == 144
    for depth in ("center", "plane", "volume"):
        drawn = run("render", built, "--view", "view_2", "--depth", depth, "-o", tmp_path / f"{depth}.npy")
        x, y = toy.pixel_of(toy.cameras()["view_2"], toy.SQUARES["red"]).long()
        assert drawn["method"].endswith("on the GPU") and np.load(tmp_path / f"{depth}.npy")[y, x, 0] > 0.95
    for show in ("depth", "features"):
        run("render", built, "--show", show, "-o", tmp_path / f"{show}.png")


@pytest.mark.parametrize("more", [(), ("--blend-first",)])
def test_eval(built, command, tmp_path, monkeypatch, more):
    monkeypatch.setattr(
        "langsplat_st.evaluation.results.version", lambda name: "0"
    )  # they may not be installed
    labels = toy.write_labels(tmp_path / "labels", "view_1", polygons=True)
    asked = ("--labels", labels, "--spp", "sorted,2", "--seeds", 1, "-o", tmp_path / "run", "--json")
    log = json.loads(command("eval", built, *asked, *more).out)
    assert [row["hits"] for row in log["results"]] == [3, 3] and log["hardware"]["gpu"]


@pytest.mark.parametrize("problem", [None, "there is no nvcc"])
def test_bench_times_gsplat_beside_our_sorting_if_it_can(built, command, tmp_path, monkeypatch, problem):
    monkeypatch.setattr(peer, "why_unavailable", lambda: problem)
    monkeypatch.setattr(peer, "rasterization", ls.rasterization)
    monkeypatch.setattr(floor, "measure_rates", lambda *_: floor.Rates(1e12, 1e12))
    asked = (
        "--size",
        32,
        "--channels",
        3,
        "--spp",
        "sorted,1",
        "--sweeps",
        "channels,backward",
        "--seconds",
        0,
    )
    rows = json.loads(command("bench", built, *asked, "-o", tmp_path / "run", "--json").out)["results"]
    methods = [("gsplat", "sorted")] * (problem is None) + [("ours", "sorted"), ("ours", 1)]
    assert [(row["renderer"], row["spp"]) for row in rows] == 2 * methods


@pytest.mark.parametrize("source", ["bare splats", "LangSplat's recipe"])
def test_other_ways_to_build(build, command, capture, tmp_path, source):
    if source == "bare splats":
        small = ("--views", 3, "--set", "views.size=128", "--up", "-y")
        assert command("build", capture / "splats.ply", "-o", tmp_path / "scene", *small).status == 0
    else:
        short = ("--set", "latents.steps=100", "--set", "latents.epochs=400", "--views", 3)
        assert build("--preset", "langsplat", *short).status == 0
    centre = ls.Scene.open(tmp_path / "scene", "cuda").query("blue").instances[0].center
    assert centre.tolist() == pytest.approx(toy.SQUARES["blue"], abs=0.1)


def test_training_adds_gaussians_and_fine_tuning_helps(command, capture, tmp_path):
    def train(*more):
        return json.loads(command("train", capture, "--json", *more).out)

    fitted = train("-o", tmp_path / "fitted.ply", "--steps", 260, "--test-every", 3)
    assert fitted["psnr"] > 28 and fitted["gaussians"] > 432
    ls.save_splats(replace(toy.splats(), opacities=torch.full((432,), 0.3)), tmp_path / "faint.ply")
    tuning = ("--init", tmp_path / "faint.ply", "--spp", 2)
    before, after = (train(*tuning, "--steps", n, "-o", tmp_path / f"{n}.ply")["psnr"] for n in (1, 80))
    assert after > before + 2


def test_a_checkpoint_holds_its_own_step_and_is_written_while_training_goes_on(gpu, tmp_path, monkeypatch):
    may_write, write = threading.Event(), checkpoint.Checkpoint._write
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "_write", lambda *what: may_write.wait(60) and write(*what))
    weights = torch.zeros(1000, device="cuda")
    with checkpoint.Checkpoint(tmp_path / "out.ply", "run") as saver:
        with gpu():
            for step in range(1, 4):
                weights.add_(1)
                saver.save_if_due(step, lambda: {"weights": weights})
        assert not saver.path.exists()
        may_write.set()
    step, state = saver.load()
    assert step == 1 and (state["weights"] == 1).all()


@pytest.mark.parametrize("mode", ["highlight", "isolate"])
def test_the_viewport_draws_answers_and_picks(built, mode):
    library = Library([built], torch.device("cuda", 0))
    viewport = Viewport(library, Selections(library))
    stand, frame, answer = map(served, (viewport.stand, viewport.frame, viewport.answer))
    pose = stand({"scene": "scene", "view": "view_2"})["pose"]
    request = {
        "selection": {"scene": "scene", "text": "green", "mode": mode},
        "pose": pose,
        "width": 96,
        "height": 72,
    }
    assert [frame(request)["samples"] for _ in range(2)] == [4, 8]
    moved = request | {"pose": pose | {"eye": [0.05, 0, 0]}, "moving": True}
    assert frame(moved)["samples"] >= 1
    assert [found["gaussians"] for found in answer(request)["instances"]] == [144]
    clicked = {"scene": "scene", "click": {"pose": pose, "point": (0.5, 0.63)}, "edits": []}
    assert [found["gaussians"] for found in answer(request | {"selection": clicked})["instances"]] == [144]


@pytest.mark.parametrize("show", ["color", "features", "relevancy"])
def test_compare(built, show):
    scene = ls.Scene.open(built, "cuda")
    plain, resolved = compare(scene, scene.cameras["view_0"], show, 16, scene.find("red"))
    assert plain.peaks_agree and resolved.peaks_agree and 25 < plain.psnr < resolved.psnr
