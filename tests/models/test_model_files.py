"""Finding models, and saying why one cannot be had."""

import hashlib
import json
import os

import open_clip
import pytest
import torch
from huggingface_hub.errors import GatedRepoError

import langsplat_st as ls
from langsplat_st.building.settings import load_settings
from langsplat_st.models.embedder import Embedder
from langsplat_st.models.model_files import ModelId, locate
from langsplat_st.models.sam_weights import load_sam


def test_a_local_model_is_known_by_its_weights(tmp_path):
    (tmp_path / "b.bin").write_bytes(b"weights")
    expected = ModelId(str(tmp_path), None, hashlib.sha256(b"weights").hexdigest())
    assert locate(str(tmp_path), ("a.safetensors", "b.bin")) == (tmp_path / "b.bin", expected)


def test_weights_are_hashed_again_only_after_a_change(tmp_path, monkeypatch):
    weights, hashed = tmp_path / "b.bin", []
    monkeypatch.setattr(
        "langsplat_st.models.model_files.file_digest", lambda p: hashed.append(p) or p.read_text()
    )
    for text in ("first", "other"):
        weights.unlink(missing_ok=True)
        weights.write_text(text)
        os.utime(weights, (len(hashed), len(hashed)))
        assert [locate(str(weights), ())[1].sha256 for _ in range(2)] == [text, text]
    assert len(hashed) == 2


def test_a_folder_without_weights_never_becomes_a_random_model(tmp_path):
    (tmp_path / "open_clip_config.json").write_text("{}")
    with pytest.raises(ls.InputError, match="has none of the files open_clip_model.safetensors"):
        Embedder(str(tmp_path), torch.device("cpu"))


def test_a_gated_model_says_how_to_log_in(monkeypatch):
    def refused(*_, **__):
        raise GatedRepoError.__new__(GatedRepoError)

    monkeypatch.setattr("langsplat_st.models.model_files.snapshot_download", refused)
    with pytest.raises(ls.SetupError, match="Accept its terms.*hf auth login"):
        locate("someone/gated", ("model.safetensors",))


def test_a_mistyped_path(tmp_path):
    with pytest.raises(ls.InputError, match="no such file or folder"):
        locate(str(tmp_path / "nothing"), ("model.safetensors",))


@pytest.mark.parametrize("name", ["sam.safetensors", "sam.pth"])
def test_damaged_sam_weights(tmp_path, name):
    (tmp_path / name).write_bytes(b"cut off")
    with pytest.raises(ls.InputError, match=f"{name}: these are not whole weights"):
        load_sam(tmp_path / name)


def test_a_clip_like_langsplats_loads_from_a_folder_with_its_own_preprocessing(tmp_path):
    """Tiny and random, but of the same classes, tokenizer and normalisation as LAION's ViT-B-16."""
    towers = {"layers": 1, "width": 64}
    config = {
        "embed_dim": 16,
        "vision_cfg": towers | {"image_size": 32, "patch_size": 16},
        "text_cfg": towers | {"heads": 2},
    }
    torch.manual_seed(0)
    model = open_clip.CLIP(**config).eval()
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    torch.save(model.state_dict(), tmp_path / "open_clip_pytorch_model.bin")

    embedder, settings = Embedder(str(tmp_path), torch.device("cpu")), load_settings("langsplat").embedder
    pixels = torch.randint(256, (33, 33, 3), dtype=torch.uint8)
    actual = embedder.embed_masks(pixels, torch.ones(1, 33, 33, dtype=torch.bool), settings)
    mean, deviation = torch.tensor(
        [[0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]]
    )
    expected = model.encode_image(
        ((pixels[:32, :32] / 255 - mean) / deviation).permute(2, 0, 1)[None], normalize=True
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=2**-7)  # bfloat16 has eight bits
    torch.testing.assert_close(
        embedder.embed_texts(["a mug"]), model.encode_text(open_clip.tokenize("a mug"), normalize=True)
    )
    assert embedder.width == 16
    assert not torch.equal(*embedder.embed_texts(["a " * 74 + "mug", "a " * 74 + "cat"]))
    with pytest.raises(ls.InputError, match=r"a mug' is too long: it makes 78 tokens, .* reads only 77"):
        embedder.embed_texts(["a mug", "a " * 75 + "mug"])
