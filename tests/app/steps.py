"""What a visitor does in the app."""

import torch
from playwright.sync_api import expect

import langsplat_st as ls
from langsplat_st.views.poses import Pose
from tests import toy

# The mean red, green and blue of the canvas.
COLORS = """(canvas) => {
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height), sums = [0, 0, 0, 0];
    data.forEach((value, i) => (sums[i % 4] += (4 * value) / data.length));
    return sums.slice(0, 3);
}"""

# Whether any pixel is red, any green and any blue. The white lines of a box are none of them.
PRIMARIES = """(canvas) => {
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const seen = [false, false, false];
    for (let i = 0; i < data.length; i += 4) {
        const at = (c) => data[i + (c % 3)];
        for (const c of [0, 1, 2]) seen[c] ||= at(c) > 100 + Math.max(at(c + 1), at(c + 2));
    }
    return seen;
}"""


def ask(tab, text, verdict=None):
    tab.get_by_label("What are you looking for?").fill(text)
    tab.keyboard.press("Enter")
    if verdict:
        expect(tab.locator(".vp-verdict")).to_contain_text(verdict)


def choose(tab, label, option):
    tab.get_by_label(label, exact=True).select_option(label=option)


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def go_to(tab, name):
    tab.get_by_role("tab", name=name).click()


def pose(tab):
    return tab.evaluate("app.state.camera.pose")


def click_square(tab, name):
    expect(tab.locator(".vp-rate")).to_contain_text("samples")
    box = tab.locator(".vp canvas").bounding_box()
    camera = Pose(**pose(tab)).camera(
        torch.tensor(tab.evaluate("app.state.camera.up")), box["width"], box["height"]
    )
    x, y = toy.pixel_of(camera, toy.SQUARES[name]).tolist()
    tab.locator(".vp canvas").click(position={"x": x, "y": y})


def drag(tab):
    box = tab.locator(".vp canvas").bounding_box()
    tab.mouse.move(box["x"] + 50, box["y"] + 90)
    tab.mouse.down()
    tab.mouse.move(box["x"] + 90, box["y"] + 100, steps=4)
    tab.mouse.up()


def downloaded(tab, name):
    with tab.expect_download() as download:
        tab.locator(f"a[download='{name}']").click()
    download.value.save_as(saved := download.value.path().with_name(name))
    return saved


def cut_out(tab, name):
    """The squares that the cut-out has, with the number of Gaussians of each."""
    press(tab, "Cut it out")
    colors = ls.load_splats(downloaded(tab, name)).sh[:, 0].argmax(1)
    return {list(toy.SQUARES)[color]: int((colors == color).sum()) for color in colors.unique()}


def upload(tab, name, contents):
    tab.locator("input[type=file]").set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": contents}
    )
    expect(tab.locator(f"a[download$='{name[-4:]}']")).to_be_visible()
