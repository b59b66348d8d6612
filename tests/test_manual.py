"""The README's commands and code, and the examples, on the toy capture with fake models."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import gradio as gr
import pytest
import torch
from PIL import Image

import langsplat_st as ls
from langsplat_st.scene import storage

ROOT = Path(__file__).parents[1]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.S)


def test_the_readme(command, capture, fake_models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gr.Blocks, "block_thread", gr.Blocks.close)
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    shutil.copy(capture / "splats.ply", "kitchen.ply")
    lines = [shlex.split(line, comments=True) for block in blocks("sh") for line in block.splitlines()]
    ours = [line[1:] for line in lines if line[0] == "langsplat-st"]
    assert len(ours) == len(lines) - 2  # the others are `make demo` and `make test`
    for arguments in ours:
        assert command(*arguments).status == 0, arguments
    assert len(ls.load_splats("mug.ply")) == 144

    names = {}
    for block in blocks("python"):
        exec(block, names)
    assert names["colors"].max() > 0.9


def test_the_manuals_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                    page.name,
                    anchor,
                )


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with torch.random.fork_rng(devices=[]):
            runpy.run_path(ROOT / "examples" / name, run_name="__main__")
        return [float(db) for db in re.findall(r"([\d.]+) dB", capsys.readouterr().out)]

    return run


def test_the_examples(example, built, tmp_path):
    assert len(list(ROOT.glob("examples/*.py"))) == 4
    first, *_, last = example("fit_a_picture.py")
    assert last > first + 8
    speckled = storage.read(built)  # a square of one colour has no noise to take away
    speckled.splats.sh.normal_(generator=torch.Generator().manual_seed(0))
    storage.write(built, speckled)
    noisy, accumulated = example("accumulate.py", built)
    assert accumulated > noisy + 1
    example("cut_out.py", built, "green")
    assert len(ls.load_splats(tmp_path / "thing.glb")) == 144
    example("crossed_sheets.py")
    assert Image.open(tmp_path / "crossed_sheets.png").getbbox()
