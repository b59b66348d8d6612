"""The whole product with the real SAM and SigLIP."""

import json
import os

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image
from segment_anything import SamPredictor
from torchvision.ops import box_iou
from torchvision.transforms.functional import normalize as normalize_image

import langsplat_st as ls
from langsplat_st.building import garage
from langsplat_st.building.settings import load_settings
from langsplat_st.models import precision, sam2
from langsplat_st.models.crops import stretched
from langsplat_st.models.embedder import Embedder
from langsplat_st.models.masks import boxes_of
from langsplat_st.models.model_files import locate
from langsplat_st.models.regions import Tile
from langsplat_st.models.sam import Sam1
from langsplat_st.models.sam_image import BOTTOM_RIGHT, TOP_LEFT, fitted
from langsplat_st.models.sam_weights import load_sam
from langsplat_st.models.segmenter import Segmenter
from langsplat_st.render.renderer import Renderer
from tests.data import real

# Boxes (x0, y0, x1, y1) in the garage's left photo, model-labelled.
GARAGE = {
    "headlight": (495, 115, 570, 195),
    "front wheel": (495, 225, 695, 455),
    "wooden bench": (30, 95, 300, 315),
}


def inside(peak, box):
    (x0, x1), (y0, y1) = sorted(box[::2]), sorted(box[1::2])
    return x0 <= peak[0] <= x1 and y0 <= peak[1] <= y1


def encoded_in_float32(model, pixels, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "half", torch.Tensor.float)
        return model.image(model.encode(fitted(torch.as_tensor(pixels), 1024, model.stride)))


def test_the_garages_gaussians_show_both_photos():
    source = garage.garage()
    renderer = Renderer(source.splats, torch.device("cpu"))
    for name, camera in source.cameras.items():
        error = renderer.color(camera, None, None) - source.pictures[name](1280).pixels / 255
        assert (
            -10 * error.square().mean().log10() > 22
        )  # a wrong baseline or principal point gives under 16 dB


@pytest.mark.models
def test_the_demo_finds_things_in_the_garage(command, tmp_path):
    output = os.environ.get("LANGSPLAT_ST_DEMO", tmp_path / "garage")  # one that is already built is kept
    folder = json.loads(command("demo", "-o", output, "--no-app", "--json").out)["scene"]
    scene = ls.Scene.open(folder)
    for text, box in GARAGE.items():
        for spp in (None, 1):
            answer = scene.query(text, "left", spp)
            assert inside(answer.view.peak, box), (text, spp, answer.view.peak)
        middle = scene.cameras["left"].locate(answer.instances[0].center)[0].tolist()
        assert inside(middle, box), (text, middle)
        assert answer.found, text
    assert [thing.name for thing in scene.inventory()].count("motorcycle") == 1
    assert scene.query("the motorcycle on the floor").found
    tank = scene.query("fuel tank", "left")  # a known miss, but the answer must agree with itself
    assert scene.mask(tank.instances[0], "left")[tank.view.peak[::-1]]
    assert not any(scene.query(text).found for text in ("giraffe", "pizza", "piano", "asdfgh", "мотоцикл"))
    whole = scene.mask(scene.query("motorcycle").instances[0], scene.cameras["left"])
    assert all(whole[y, x] for x, y in ((200, 320), (400, 200), (620, 400)))  # both wheels, and the tank
    left, right = (scene.query(f"the {side} tire", "left").view.peak[0] for side in ("left", "right"))
    assert left < 330 and right > 490
    wheel = scene.query("front wheel").instances[0]
    checked = scene.second_look(wheel)
    assert torch.isin(wheel.gaussians, checked.gaussians).float().mean() > 0.6
    assert len(checked.gaussians) < 2 * len(wheel.gaussians)
    assert scene.confirms(checked, "wheel") and not scene.confirms(checked, "teapot")
    headlight = garage.garage().pictures["left"](1280).pixels[115:195, 495:570]
    assert inside(scene.query(image=headlight, view="left").view.peak, GARAGE["headlight"])
    spread = torch.zeros(len(scene.field.table))
    spread.index_add_(0, scene.field.segments.flatten().long(), scene.field.shares.flatten().float())
    subparts, parts, wholes = (spread[level].median() for level in scene.field.levels.T)
    assert subparts < parts < wholes
    assert scene.features(scene.cameras["right"].reduced(64), spp=1).shape == (43, 64, 768)


@pytest.mark.models
def test_langsplats_rules_find_the_headlight_with_the_real_sam():
    cut_down = ["segmenter.model=facebook/sam-vit-base", "segmenter.size=320", "segmenter.points=9"]
    settings, pixels = (
        load_settings("langsplat", cut_down).segmenter,
        garage.garage().pictures["left"](1280).pixels,
    )
    segmenter = Segmenter(settings.model, torch.device("cpu"))
    masks = segmenter.segment_as_langsplat(pixels[35:275, 412:652], settings, lambda done: None)
    assert (masks.levels.sum(1) == 1).all() and masks.levels.any(0).all()
    x0, y0, x1, y1 = GARAGE["headlight"]
    assert box_iou(boxes_of(masks.pixels), torch.tensor([[x0 - 412, y0 - 35, x1 - 412, y1 - 35]])).max() > 0.5


@pytest.mark.models
def test_our_sam_gives_the_stock_predictors_masks(monkeypatch):
    """Ours skips the padding, so a square picture at SAM's own size is compared, in float32."""
    monkeypatch.setattr(precision, "fast_dtype", lambda device: None)
    monkeypatch.setattr("langsplat_st.models.sam.fast_dtype", lambda device: None)
    weights = locate("facebook/sam-vit-base", ("model.safetensors",))[0]
    photo = garage.garage().pictures["left"](1280).pixels[:, 200:700].numpy()
    pixels = np.array(Image.fromarray(photo).resize((1024, 1024)))
    points = torch.tensor(
        [[680.0, 315], [800, 850], [400, 390]]
    )  # the headlight, the front tyre and the tank

    stock = SamPredictor(load_sam(weights))
    stock.set_image(pixels)
    _, quality, logits = stock.predict_torch(points[:, None], torch.ones(3, 1))
    answers = encoded_in_float32(Sam1(weights, torch.device("cpu")), pixels, monkeypatch).answers(points, 0)
    our_logits, our_quality, _ = map(torch.cat, zip(*answers, strict=True))
    torch.testing.assert_close(our_logits, logits.flatten(0, 1), rtol=0, atol=0.01)  # they span about 40
    torch.testing.assert_close(our_quality, quality.flatten(), rtol=0, atol=1e-4)


@pytest.mark.models
def test_our_sam2_gives_the_stock_models_masks(monkeypatch):
    monkeypatch.setattr(precision, "fast_dtype", lambda device: None)
    monkeypatch.setattr(sam2, "fast_dtype", lambda device: None)
    weights = locate("facebook/sam2.1-hiera-tiny", ("model.safetensors",))[0]
    model = sam2.load_sam2(weights, torch.device("cpu"))
    photo = garage.garage().pictures["left"](1280).pixels[:, 200:700].numpy()
    pixels = torch.from_numpy(np.array(Image.fromarray(photo).resize((1024, 1024))))
    points, box = torch.tensor([[680.0, 315], [400, 390]]), torch.tensor([[600.0, 460], [1010, 930]])
    ours = encoded_in_float32(sam2.Sam2(weights, torch.device("cpu")), pixels, monkeypatch)
    planes = normalize_image(pixels.permute(2, 0, 1) / 255, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    encoded = model.get_image_embeddings(planes[None])

    stock = model(image_embeddings=encoded, input_points=points[None, :, None])
    logits, quality, _ = map(torch.cat, zip(*ours.answers(points, -1), strict=True))
    torch.testing.assert_close(logits, stock.pred_masks[0].flatten(0, 1), rtol=0, atol=0.01)
    torch.testing.assert_close(quality, stock.iou_scores.flatten(), rtol=0, atol=1e-4)

    stock = model(image_embeddings=encoded, input_boxes=box.view(1, 1, 4))
    logits, _ = ours.best_answers(box[None], torch.tensor([[TOP_LEFT, BOTTOM_RIGHT]]))
    torch.testing.assert_close(
        logits[0], stock.pred_masks[0, 0, stock.iou_scores.argmax()], rtol=0, atol=0.01
    )


@pytest.mark.models
def test_pooling_a_whole_tile_is_the_models_own_embedding_and_a_region_is_its_own_thing():
    embedder = Embedder("timm/ViT-B-16-SigLIP", torch.device("cpu"))
    pixels = garage.garage().pictures["left"](1280).pixels[:, 200:700]
    masks = torch.zeros(3, 500, 500, dtype=torch.bool)
    masks[0] = masks[1, 115:195, 295:370] = masks[2, 300:455, 340:495] = True
    rows = embedder.embed_tiles(pixels, masks, [Tile((0, 0, 500, 500), [0, 1, 2])])
    source = f"local-dir:{locate('timm/ViT-B-16-SigLIP', ('open_clip_model.safetensors',))[0].parent}"
    model = (
        open_clip.create_model_from_pretrained(source, return_transform=False).eval().requires_grad_(False)
    )
    stock = model.encode_image(2 * stretched(pixels, 224) - 1, normalize=True)
    assert rows[0] @ stock[0] > 0.999
    texts = [
        "A Red mug!",
        "it\u2019s a caf\u00e9's T-shirt &amp; tea_pot",
        "\uff4d\uff55\uff47 3.5",
        "word " * 63,
        "?",
    ]
    stock = model.encode_text(open_clip.get_tokenizer(source)(texts), normalize=True)
    torch.testing.assert_close(embedder.embed_texts(texts), stock, rtol=0, atol=1e-5)
    with pytest.raises(ls.InputError, match="makes 65 tokens"):
        embedder.embed_texts(["word " * 64])
    cosines = rows[1:] @ embedder.embed_texts(["a headlight", "a wheel"]).T
    assert cosines.argmax(1).tolist() == [0, 1]
    assert embedder.unreadable_words("café кружка 3 杯子") == ["кружка", "杯子"]


@pytest.mark.models
def test_the_released_scenes_get_trees_and_still_give_their_answers():
    duck, four = (ls.Scene.open(real(f"released/{name}")) for name in ("duck", "four_things"))
    for scene, name, text in ((duck, "duck", "red rubber duck"), (four, "four_things", "blue boot")):
        (then, *_), now = (
            json.loads(real(f"released/{name}.json").read_text())["instances"],
            scene.query(text),
        )
        assert len(now.instances[0].gaussians) == pytest.approx(then["gaussians"], rel=0.03)
        assert now.instances[0].box.numpy() == pytest.approx(np.array(then["box"]), abs=0.02)
    assert len(duck.inventory()) == 1

    truth, things = four.splats.extras["truth"].astype(int), four.inventory()
    counts = np.array([np.bincount(truth[thing.gaussians], minlength=5) for thing in things])
    assert (
        sorted(counts.argmax(1)) == [1, 2, 3, 4]
        and (counts.max(1) > 9_000).all()
        and (counts[:, 0] < 150).all()
    )
    assert {(thing.rests_on.kind, thing.rests_on.name) for thing in things} == {("surface", "floor")}
    assert np.bincount(truth[four.classify(["boot"]) == 0], minlength=5) == pytest.approx(
        [0, 1e4, 1e4, 0, 0], abs=200
    )
    assert not four.query("a boot that is not on the floor").found
    boot = four.query("blue boot").instances[0]
    assert (truth[four.second_look(boot).gaussians] == 2).sum() > 9_800


@pytest.mark.models
def test_teatime_from_a_held_out_view(command, tmp_path):
    capture, labels = real("lerf_mini/teatime"), real("lerf_mini/label/teatime")
    options = ["--splats", capture / "splats.ply", "--hold-out", labels, "-o", tmp_path / "teatime"]
    assert command("build", capture, *options).status == 0
    scene = ls.Scene.open(tmp_path / "teatime")
    things = json.loads((labels / "frame_09001.json").read_text())["objects"]
    things.append({"category": "apple", "bbox": (203, 184, 224, 207)})  # model-labelled; LERF has no apple
    for text in ("stuffed bear", "sheep", "apple"):
        for spp in (None, 1):
            peak = scene.query(text, "frame_09001", spp).view.peak
            assert any(inside(peak, thing["bbox"]) for thing in things if thing["category"] == text), (
                text,
                spp,
            )
