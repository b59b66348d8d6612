"""A query's picture gives the same pixels in whatever form it comes."""

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

import langsplat_st as ls
from langsplat_st.asking.examples import example_pixels

GREY = np.linspace(0, 255, 48).astype(np.uint8).reshape(6, 8)
DEEP = GREY.astype(np.uint16) * 257
MODES = ["L", "LA", "P", "PA", "I", "F", "RGB", "RGBA", "RGBX", "CMYK", "YCbCr", "HSV"]


def test_every_mode_and_depth_shows_the_same_grey(tmp_path):
    plain = Image.fromarray(GREY)
    forms = [plain.convert(mode) for mode in MODES]
    forms += [
        plain.convert("LA").convert("La"),
        plain.convert("RGBA").convert("RGBa"),
        plain.convert("RGB").convert("LAB"),
    ]
    for values in (DEEP, DEEP.astype(">u2"), DEEP.astype(np.int32), (GREY / 255).astype(np.float32)):
        Image.fromarray(values).save(path := tmp_path / f"{len(forms)}.tiff")
        forms += [Image.fromarray(values), path]
    Image.fromarray(DEEP).save(tmp_path / "deep.png")
    forms += [
        tmp_path / "deep.png",
        GREY,
        DEEP,
        GREY[..., None],
        np.dstack([DEEP] * 3),
        torch.tensor(GREY / 255),
    ]
    for form in forms:
        assert (example_pixels(form) - torch.tensor(GREY).int()[..., None]).abs().max() <= 2, form


@pytest.mark.parametrize(("thing", "backdrop"), [((200, 30, 30), 0), ((20, 20, 20), 255)])
def test_a_transparent_picture_lands_on_what_shows_its_thing(thing, backdrop, tmp_path):
    image = Image.new("RGBA", (8, 6), (0, 255, 0, 0))
    image.paste((*thing, 255), (2, 2, 6, 4))
    image.save(tmp_path / "a.png")
    image.convert("RGB").save(tmp_path / "keyed.png", transparency=(0, 255, 0))
    expected = torch.full((6, 8, 3), backdrop, dtype=torch.uint8)
    expected[2:4, 2:6] = torch.tensor(thing)
    for form in (image, image.quantize(), np.array(image), tmp_path / "a.png", tmp_path / "keyed.png"):
        assert torch.equal(example_pixels(form), expected)


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_an_opened_photo_is_turned_upright_as_its_file_is(name, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(GREY).convert("RGB").save(tmp_path / name, exif=exif)
    with Image.open(tmp_path / name) as image:
        for form in (tmp_path / name, image, image):
            assert np.array_equal(example_pixels(form)[..., 0], np.rot90(GREY, -1))


def test_a_picture_that_shows_nothing_is_refused(tmp_path):
    Image.effect_noise((64, 64), 50).save(path := tmp_path / "a.png")
    path.write_bytes(path.read_bytes()[:200])
    with Image.open(path) as cut_off:
        for form in (
            cut_off,
            Image.new("RGBA", (4, 4)),
            Image.new("RGB", (0, 4)),
            GREY * 2.0,
            np.array([["a"]]),
        ):
            with pytest.raises(ls.InputError, match=r"`image`|transparent"):
                example_pixels(form)
