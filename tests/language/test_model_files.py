"""Finding models, and saying why one cannot be had."""

import hashlib

import pytest
import torch

import langsplat_st as ls
from langsplat_st.language.embedder import Embedder
from langsplat_st.language.model_files import ModelId, locate
from langsplat_st.language.sam_weights import load_sam


def test_a_local_model_is_known_by_its_weights(tmp_path):
    (tmp_path / "b.bin").write_bytes(b"weights")
    expected = ModelId(str(tmp_path), None, hashlib.sha256(b"weights").hexdigest())
    assert locate(str(tmp_path), ("a.safetensors", "b.bin")) == (tmp_path / "b.bin", expected)


def test_a_folder_without_weights_never_becomes_a_random_model(tmp_path):
    (tmp_path / "open_clip_config.json").write_text("{}")
    with pytest.raises(ls.InputError, match="has none of the files open_clip_model.safetensors"):
        Embedder(str(tmp_path), torch.device("cpu"))


def test_a_mistyped_path(tmp_path):
    with pytest.raises(ls.InputError, match="no such file or folder"):
        locate(str(tmp_path / "nothing"), ("model.safetensors",))


@pytest.mark.parametrize("name", ["sam.safetensors", "sam.pth"])
def test_damaged_sam_weights(tmp_path, name):
    (tmp_path / name).write_bytes(b"cut off")
    with pytest.raises(ls.InputError, match=f"{name}: these are not whole weights"):
        load_sam(tmp_path / name)
