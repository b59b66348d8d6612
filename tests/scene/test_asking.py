"""`ls.Scene`, `query` and `render`."""

import gc
import json
import weakref

import numpy as np
import pytest
import torch
from PIL import Image

import langsplat_st as ls
from langsplat_st.geometry.camera import looking
from langsplat_st.render import render_pass, renderer
from langsplat_st.scene import storage
from tests import toy


@pytest.mark.parametrize("spp", [None, 1, 40])
def test_each_thing_lights_up_alone(built, spp):
    scene = ls.Scene.open(built)
    camera = scene.cameras["view_3"]
    for channel, name in enumerate(toy.SQUARES):
        heat, inside = scene.heatmap(name, camera, spp=spp), toy.photo_of(camera)[..., channel]
        assert heat.shape == (68, 120)
        assert heat[inside > 240].mean() > 0.8 and heat[inside == 0].max() < 0.01
        toy.assert_on_square(scene.query(name, "view_3", spp).view.peak, camera, name)


def test_each_level_holds_its_own_segments(built):
    scene = ls.Scene.open(built)
    top_left = 2 * 12 + 2  # of the red square's 12x12 Gaussians
    expected = toy.FakeEmbedder("", None).embed_texts(["red corner", "red half", "red"])
    found = torch.cat([scene.gaussian_features(level, [top_left]) for level in (1, 2, 3)])
    torch.testing.assert_close(found, expected, rtol=0, atol=0.01)

    peaks = {
        text: scene.relevancy(text, scene.cameras["view_2"]).amax((1, 2))
        for text in ("red corner", "red half")
    }
    assert (peaks["red corner"] > 0.5).tolist() == [True, False, False]
    assert (peaks["red half"] > 0.5).tolist() == [False, True, False]
    for text, columns, rows in (("red half", 6, 12), ("red corner", 6, 6)):
        found = (
            scene.query(text).instances[0].gaussians
        )  # the row of Gaussians on a mask's edge may go either way
        assert columns * rows <= len(found) <= (columns + 2) * min(12, rows + 2)


@pytest.mark.parametrize("text", ["red", "green half", "blue corner"])
def test_the_score_peak_heatmap_and_first_instance_describe_one_thing(built, text):
    scene = ls.Scene.open(built)
    answer = scene.query(text, "view_2")
    (instance,) = answer.instances
    mask, hot = scene.mask(instance, answer.view.camera), answer.view.heatmap > 0.5
    assert instance.score == answer.score and mask[answer.view.peak[::-1]]
    assert (mask & hot).sum() / (mask | hot).sum() > 0.7


def test_many_texts_are_answered_in_order_and_checked_first(built):
    scene = ls.Scene.open(built)
    answers = scene.query_many(["blue", "giraffe", "red"], spp=1)
    assert [a.as_json() for a in answers] == [
        scene.query(t, spp=1).as_json() for t in ("blue", "giraffe", "red")
    ]
    for texts, cause in (("red", "list of texts"), (["red", ""], "empty")):
        with pytest.raises(ls.InputError, match=cause):
            scene.query_many(texts)


def test_a_picture_is_a_query_in_any_form(built, command, tmp_path):
    scene, picture = ls.Scene.open(built), Image.new("RGB", (30, 20), (10, 200, 20))
    picture.save(tmp_path / "green.jpg")
    for image in (picture, tmp_path / "green.jpg", np.array(picture), torch.tensor(np.array(picture)) / 255):
        answer = scene.query(image=image)
        assert answer.found and answer.instances[0].gaussians.tolist() == list(range(144, 288))
    assert json.loads(command("query", built, "--image", tmp_path / "green.jpg", "--json").out)["found"]
    assert not scene.query(image=Image.new("L", (9, 9), 128)).found
    for wrong in (
        {},
        {"text": "red", "image": picture},
        {"image": np.zeros((3, 8, 8))},
        {"image": "none.png"},
    ):
        with pytest.raises(ls.InputError):
            scene.query(**wrong)


def test_a_mask_leaves_out_what_is_hidden(built):
    scene = ls.Scene.open(built)
    red, green = (torch.tensor(toy.SQUARES[name]) for name in ("red", "green"))
    camera = looking(red + 2 * (red - green), green - red, torch.tensor([0, -1.0, 0]), 96, 96, 20)
    masks = [scene.mask(scene.query(name).instances, camera) for name in ("red", "green")]
    assert masks[0][48, 48] and not (masks[0] & masks[1]).any()


def test_every_gaussian_gets_its_class_or_none(built):
    classes = ls.Scene.open(built).classify(["blue", "giraffe", "red"])
    assert classes.tolist() == [2] * 144 + [-1] * 144 + [0] * 144


def test_a_text_that_the_model_cannot_read_is_not_found_and_the_answer_says_why(built, command):
    scene = ls.Scene.open(built)
    answer = scene.query("red 杯子")
    assert not answer.found and answer.view.heatmap.max() < 0.5
    assert "杯子" in answer.as_json()["reason"] and "SigLIP2" in command("query", built, "杯子").out


def test_a_dropped_scene_is_freed_at_once(built):
    gc.disable()
    try:
        scene = ls.Scene.open(built)
        scene.query("red", spp=1).instances  # noqa: B018
        scene.select(0).instances()
        scene.feature_colors(scene.cameras["view_0"])
        parts = [weakref.ref(part) for part in (scene, scene.field, scene.splats, scene.renderer)]
        del scene
        assert [part() for part in parts] == [None] * 4
    finally:
        gc.enable()


def test_the_peak_is_in_the_photos_pixels_when_the_heatmap_is_reduced(built):
    scene = ls.Scene.open(built)
    view = scene.query("blue", "view_0.png", size=48).view
    assert view.heatmap.shape == (36, 48)
    toy.assert_on_square(view.peak, scene.cameras["view_0"], "blue")


def test_the_score_tells_present_from_absent(built):
    scene = ls.Scene.open(built)
    assert scene.query("green").score > 0.99
    assert scene.query("giraffe").score < 0.5


@pytest.mark.parametrize("spp", [None, 1, 3, 40])
@pytest.mark.parametrize("values_at_once", [2**26, 5 * 128 * 96])
def test_a_feature_map_is_the_gaussians_features_rasterized(built, monkeypatch, spp, values_at_once):
    monkeypatch.setattr(render_pass, "_VALUES_AT_ONCE", values_at_once)
    scene = ls.Scene.open(built)
    camera, rows = scene.cameras["view_0"], scene.gaussian_features(level=2)
    expected = ls.rasterization(*scene.splats.geometry, rows, *camera.arguments("cpu"), spp=spp, seed=0)[0][0]
    torch.testing.assert_close(scene.features(camera, level=2, spp=spp), expected)


def test_rows_of_features_by_id(built):
    scene = ls.Scene.open(built)
    assert scene.gaussian_features(3, ids=[200, -1])[:, :3].round(decimals=2).tolist() == [
        [0, 1, 0],
        [0, 0, 0],
    ]
    with pytest.raises(ls.InputError, match="`ids`"):
        scene.gaussian_features(ids=[432])
    with pytest.raises(ls.InputError, match="`level`"):
        scene.gaussian_features(level=0)


def test_a_thing_has_one_feature_colour_in_every_view(built):
    scene = ls.Scene.open(built)

    def colours(camera):
        image = scene.feature_colors(camera, level=3)
        return torch.stack(
            [image[int(y), int(x)] for x, y in (toy.pixel_of(camera, c) for c in toy.SQUARES.values())]
        )

    first, second = colours(scene.cameras["view_0"]), colours(scene.cameras["view_3"])
    torch.testing.assert_close(first, second, rtol=0, atol=0.05)
    assert torch.pdist(first).min() > 0.5


def test_a_new_query_on_an_unmoved_camera_rasterizes_nothing(built, monkeypatch):
    scene = ls.Scene.open(built)
    scene.heatmap("red", scene.cameras["view_0"], spp=2)
    monkeypatch.setattr(renderer.Renderer, "ids", None)
    monkeypatch.setattr(renderer.Renderer, "rasterize", None)
    assert scene.heatmap("blue", scene.cameras["view_0"], spp=2).max() > 0.8
    with pytest.raises(TypeError, match="not callable"):
        scene.heatmap("blue", scene.cameras["view_2"], spp=2)


def test_query_prints_one_object_and_saves_the_heatmap(built, command, tmp_path):
    result = command(
        "query", built, " a  red one ", "--view", "view_2", "--spp", 1, "--json", "-o", tmp_path / "a.PNG"
    )
    answer = json.loads(result.out)
    assert answer["view"]["name"] == "view_2" and answer["score"] > 0.5
    toy.assert_on_square(answer["view"]["peak"], toy.cameras()["view_2"], "red")
    assert Image.open(tmp_path / "a.PNG").size == (128, 96)


@pytest.mark.parametrize(
    ("show", "shape"), [("color", (96, 128, 3)), ("depth", (96, 128)), ("features", (96, 128, 12))]
)
def test_render_writes_a_picture_or_the_values(built, command, tmp_path, show, shape):
    for name in ("a.png", "a.npy"):
        assert (
            command(
                "render", built, "--view", "view_2", "--show", show, "--level", 3, "-o", tmp_path / name
            ).status
            == 0
        )
    values = np.load(tmp_path / "a.npy")
    assert values.shape == shape and np.asarray(Image.open(tmp_path / "a.png")).std() > 10
    x, y = toy.pixel_of(toy.cameras()["view_2"], toy.SQUARES["red"]).long()
    assert values[y, x].flat[0] == pytest.approx(3 if show == "depth" else 1, abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([""], "The query is empty"),
        ([" \t"], "The query is empty"),
        (["?!"], "no words"),
        (["a" * 501], "limit is 500"),
        (["red", "--view", "view_9"], "no view 'view_9'"),
        (["red", "--spp", "0"], "--spp"),
        (["red", "--spp", "9999999"], "65536"),
        (["red", "--device", "tpu"], "device"),
        (["red", "-o", "out.txt"], "must end in .png"),
        (["red", "--model", "another"], "not the weights that the scene was built with"),
    ],
)
def test_a_mistake_in_a_query_is_one_message(built, command, arguments, cause):
    result = command("query", built, *arguments, "--json")
    assert cause in result.status and result.out == ""


def test_what_is_not_a_whole_scene_does_not_open(built):
    with pytest.raises(ls.InputError, match="no such scene"):
        ls.Scene.open(built / "nothing")
    field = next(built.glob("field-*"))
    whole = field.read_bytes()
    for damaged in (whole[:-5], whole[:-5] + b"\7" * 5):
        field.write_bytes(damaged)
        with pytest.raises(ls.InputError, match=f"{field.name}: .*damaged"):
            ls.Scene.open(built)
    manifest = built / "scene.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(ls.InputError, match="version 99.*Upgrade"):
        ls.Scene.open(built)


@pytest.mark.parametrize(
    "change",
    [
        lambda scene: scene["cameras"].pop(scene["origin"]["views"][0]),
        lambda scene: scene["cameras"]["view_0"]["viewmat"].pop(),
        lambda scene: scene["cameras"]["view_0"].update(K=[[0, 0, 0]] * 3),
        lambda scene: scene["cameras"]["view_0"].update(width=0),
        lambda scene: scene["origin"].update(views=[]),
        lambda scene: scene["origin"].update(up=[0, 0, 0]),
        lambda scene: scene["origin"].update(settings={}),
        lambda scene: scene.update(field_kind="latent"),
        lambda scene: scene.update(field_kind="dense"),
        lambda scene: scene.update(elements={"camera": ["x"]}),
    ],
)
def test_a_manifest_that_contradicts_itself_is_named_and_a_rebuild_mends_it(built, build, change):
    manifest = json.loads((built / "scene.json").read_text())
    change(manifest)
    (built / "scene.json").write_text(json.dumps(manifest))
    with pytest.raises(ls.InputError, match="scene.json"):
        ls.Scene.open(built)
    assert build().status == 0 and ls.Scene.open(built).query("red").found


def test_a_scene_opens_while_it_is_being_replaced(built, build, monkeypatch):
    read_arrays = storage.read_arrays

    def rebuilt_first(path):
        monkeypatch.setattr(storage, "read_arrays", read_arrays)
        assert build("--views", 2).status == 0
        return read_arrays(path)

    monkeypatch.setattr(storage, "read_arrays", rebuilt_first)
    assert len(ls.Scene.open(built).origin.views) == 2


def test_a_camera_that_sees_nothing_gets_empty_maps(built):
    scene, away = ls.Scene.open(built), toy.cameras()["view_0"]
    away.viewmat[2, 3] = -100
    for spp in (None, 1, 4):
        assert not scene.heatmap("red", away, spp).any()
        assert not scene.features(away, spp=spp).any()
