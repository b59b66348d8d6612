"""The app's API and its guards."""

import base64
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from urllib.parse import urlparse

import httpx
import numpy as np
import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from PIL import Image

import langsplat_st as ls
from langsplat_st.app import common, hang_ups, uploads
from langsplat_st.app.library import Library
from langsplat_st.app.page import create_page
from langsplat_st.app.selections import Selections
from langsplat_st.app.server import Address, start
from langsplat_st.app.viewport import Viewport
from tests import toy
from tests.browser import until

LOOK = {
    "selection": {"scene": "scene"},
    "pose": {"eye": [0, 0, 0], "target": [0, 0, 3], "degrees": 60},
    "width": 160,
    "height": 120,
}


def function(served, name):
    return common.served(getattr(Viewport(served.library, Selections(served.library)), name))


def client(url):
    return Client(url, verbose=False, analytics_enabled=False)


def test_it_is_private_whatever_the_environment_says(served):
    page = served.page
    assert (urlparse(served.url).hostname, page.share, page.analytics_enabled) == ("127.0.0.1", False, False)
    assert httpx.get(served.url, headers={"Host": "rebound.example"}).status_code == 403
    assert (
        httpx.post(f"{served.url}gradio_api/upload", headers={"Origin": "http://other.example"}).status_code
        == 403
    )
    assert (
        httpx.post(f"{served.url}gradio_api/component_server", content=b" " * (2**20 + 1)).status_code == 413
    )
    with pytest.raises(ls.SetupError, match=f"port {page.server_port}"):
        start(create_page(served.library), Address(port=page.server_port), browser=False)


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "192.168.1.5", "example.org"])
def test_any_address_but_loopback_needs_a_password(command, host):
    assert "needs a password" in command("app", "nowhere", "--host", host).status


def test_a_password_guards_the_api_the_viewport_and_uploads(served):
    served.page.close()
    page = create_page(served.library)
    url = start(page, Address(password="sésame"), browser=False)
    try:
        for route in ("component_server", "upload", "queue/join"):
            assert httpx.post(f"{url}gradio_api/{route}", json={}).status_code == 401
        assert httpx.post(f"{url}login", data={"username": "a", "password": "wrong"}).status_code == 400
        admitted = Client(url, auth=("anyone", "sésame"), verbose=False, analytics_enabled=False)
        assert admitted.predict("red", api_name="/query")[2]["found"]
    finally:
        page.close()


def test_the_api_needs_only_the_text(served):
    api = client(served.url)
    _, sentence, answer = api.predict("green", api_name="/query")
    toy.assert_on_square(answer["view"]["peak"], toy.cameras()[answer["view"]["name"]], "green")
    assert " ms (sorted" in sentence
    _, sentence, answer = api.predict("Green", "view_1", "stochastic", 3, api_name="/query")
    assert "3 SPP" in sentence
    assert answer["hit"]
    for arguments, message in [((" ",), "is empty"), (("red", "<b>"), "&lt;b&gt;"), (("a" * 501,), "500")]:
        with pytest.raises(AppError, match=message):
            api.predict(*arguments, api_name="/query")


def test_eight_clients_at_once_each_get_their_own_answer(served):
    def ask(i):
        api, name = client(served.url), list(toy.SQUARES)[i % 3]
        for turn in range(3):
            answer = api.predict(f"{name} {i}", f"view_{(i + turn) % 5}", "stochastic", 1, api_name="/query")[
                2
            ]
            assert answer["view"]["name"] == f"view_{(i + turn) % 5}"
            toy.assert_on_square(answer["view"]["peak"], toy.cameras()[answer["view"]["name"]], name)

    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(ask, range(8)))) == 8


def test_visitors_have_their_own_pictures(served):
    frame = function(served, "frame")

    def isolated(i):
        selection = {"scene": "scene", "text": list(toy.SQUARES)[i % 3], "mode": "isolate"}
        replies = [frame(LOOK | {"selection": selection, "visitor": str(i)}) for _ in range(3)]
        assert [reply["samples"] for reply in replies] == [4, 8, 12]
        jpeg = base64.b64decode(replies[-1]["picture"].partition(",")[2])
        return np.array(Image.open(BytesIO(jpeg))).sum((0, 1)).argmax()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(isolated, range(8))) == [i % 3 for i in range(8)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 100_000}, "width"),
        ({"selection": {"scene": "../scene"}}, "no scene"),
        ({"selection": {"scene": "scene", "text": "a" * 501}}, "limit is 500"),
        ({"selection": {"scene": "scene", "thing": 10**9}}, "no thing"),
        ({"selection": {"scene": "scene", "picture": "data:,AAAA"}}, "cannot be read"),
        ({"pose": LOOK["pose"] | {"eye": [0, 0, 3]}}, "looks at"),
        ({"pose": LOOK["pose"] | {"eye": [0, 0, float("nan")]}}, "eye"),
    ],
)
def test_the_viewport_checks_what_the_browser_sends(served, change, message):
    answer = function(served, "answer")
    assert message in answer(LOOK | {"selection": {"scene": "scene", "text": "red"}} | change)["error"]


@pytest.mark.parametrize(("depth", "enough"), [("center", 16), ("volume", 96)])
def test_every_one_of_many_visitors_gets_a_sharp_picture(served, depth, enough):
    frame, replies = function(served, "frame"), [{"samples": 0}] * 20
    look = LOOK | {"selection": {"scene": "scene", "depth": depth}}
    for _ in range(6):
        replies = [
            frame(look | {"visitor": str(i), "samples": had["samples"]}) for i, had in enumerate(replies)
        ]
    assert all(reply["sharp"] and reply["samples"] >= enough for reply in replies)


def test_a_request_is_dropped_once_its_visitor_has_gone(served, held):
    def watch(*_):
        try:
            hang_ups.require_listener()
        except ls.LangSplatError:
            noticed.set()

    noticed, _ = threading.Event(), held(Library, "__getitem__", watch)
    (viewport,) = (block for block in served.page.blocks.values() if hasattr(block, "frame"))
    call = {"component_id": viewport._id, "fn_name": "frame", "data": LOOK, "session_hash": "a"}
    with pytest.raises(httpx.ReadTimeout):
        httpx.post(f"{served.url}gradio_api/component_server", json=call, timeout=0.5)
    assert noticed.wait(20)


@pytest.mark.parametrize("scheme", ["http", "socks"])
def test_it_starts_behind_a_proxy(scheme, served, monkeypatch):
    served.page.close()
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with socket.socket() as proxy:  # it refuses every connection
        proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"{scheme}://127.0.0.1:{proxy.getsockname()[1]}")
        url = start(page := create_page(served.library), Address(), browser=False)
        assert httpx.get(url, trust_env=False).status_code == 200
    assert "no_proxy" not in os.environ  # so downloads still go through the proxy
    page.close()


def built_upload(builder, file, up=""):
    builder.start("me", file, "fast", up)
    until(lambda: not builder.status("me")["running"])
    return builder.status("me")["outcome"]


def test_an_upload_is_listed_once_for_each_up_and_again_after_a_restart(served, built, capture):
    builder = uploads.Uploads(served.library)
    assert "expired" in built_upload(builder, capture / "gone.ply")["words"]
    names = [built_upload(builder, capture / "splats.ply", up)["scene"] for up in ("-y", "+y", " +Y")]
    assert names == ["splats", "splats (4)", "splats (4)"]
    again = Library([built], served.library.device, places=served.places)
    assert again.names == ["scene", "splats", "splats (3)"] and again["splats"].scene.find("red").found


def test_an_upload_is_refused_by_its_header(served, capture, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_GAUSSIANS", 400)
    (capture / "cut.ply").write_bytes(
        (capture / "splats.ply").read_bytes()[:2000]
    )  # so that loading would fail
    words = built_upload(uploads.Uploads(served.library), capture / "cut.ply")["words"]
    assert words.startswith("cut.ply: its header claims 432 Gaussians, and the limit is 400")
