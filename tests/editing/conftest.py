import pytest

import langsplat_st as ls
from tests.editing import house


@pytest.fixture(scope="session")
def contents():
    return house.contents()


@pytest.fixture
def folder(contents, tmp_path, fake_models):
    return house.write(tmp_path / "house", contents)


@pytest.fixture
def scene(folder):
    return ls.Scene.open(folder)
