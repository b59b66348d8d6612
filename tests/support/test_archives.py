"""Zips as other programs write them."""

import struct
import zipfile

import pytest

import langsplat_st as ls
from langsplat_st.support.archives import unpack


def write_zip(path, name, system=3, flags=0, method=0):
    """A zip of one file, whose name is exactly the bytes `name`."""
    entry = zipfile.ZipInfo("x" * len(name))
    entry.create_system = system
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(entry, "data")
    data = bytearray(path.read_bytes().replace(b"x" * len(name), name))
    for at in (6, data.index(b"PK\1\2") + 8):
        struct.pack_into("<HH", data, at, flags, method)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("name", "system", "flags"),
    [
        ("scan/café.png".encode(), 3, 0),
        ("scan\\café.png".encode(), 0, 0x800),
        ("scan\\café.png".encode("cp437"), 0, 0),
        ("..\\scan\\café.png".encode(), 3, 0x800),
    ],
)
def test_names_are_those_that_the_zips_maker_meant(tmp_path, name, system, flags):
    unpack(write_zip(tmp_path / "a.zip", name, system, flags), tmp_path / "out")
    assert (tmp_path / "out/scan/café.png").read_text() == "data"


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"method": 9}, "Deflate64"), ({"method": 97}, "method 97"), ({"flags": 1}, "password")],
)
def test_a_zip_that_cannot_be_read_here_says_why(tmp_path, options, cause):
    with pytest.raises(ls.InputError, match=f"a.zip: .*{cause}.* Unpack it first"):
        unpack(write_zip(tmp_path / "a.zip", b"photo.png", **options), tmp_path / "out")
