"""The app's API and its guards."""

import base64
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
from langsplat_st.app.page import create_page
from langsplat_st.app.server import Address, start
from langsplat_st.app.uploads import Uploads
from langsplat_st.app.viewport import Viewport
from langsplat_st.support.progress import silent
from tests import toy

LOOK = {
    "selection": {"scene": "scene"},
    "pose": {"eye": [0, 0, 0], "target": [0, 0, 3], "degrees": 60},
    "width": 160,
    "height": 120,
}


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
    frame = Viewport(served.library).frame

    def isolated(i):
        selection = {"scene": "scene", "text": list(toy.SQUARES)[i % 3], "mode": "isolate"}
        replies = [frame(LOOK | {"selection": selection, "visitor": str(i)}) for _ in range(3)]
        assert [reply["samples"] for reply in replies] == [3, 6, 9]
        return np.array(Image.open(BytesIO(base64.b64decode(replies[-1]["jpeg"])))).sum((0, 1)).argmax()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(isolated, range(8))) == [i % 3 for i in range(8)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 100_000}, "width"),
        ({"selection": {"scene": "../scene"}}, "no scene"),
        ({"selection": {"scene": "scene", "text": "a" * 501}}, "limit is 500"),
        ({"selection": {"scene": "scene", "clicked": 10**9}}, "gaussian"),
        ({"pose": LOOK["pose"] | {"eye": [0, 0, 3]}}, "looks at"),
        ({"pose": LOOK["pose"] | {"eye": [0, 0, float("nan")]}}, "eye"),
    ],
)
def test_the_viewport_checks_what_the_browser_sends(served, change, message):
    answer = Viewport(served.library).server_functions()[2]
    assert message in answer(LOOK | {"selection": {"scene": "scene", "text": "red"}} | change)["error"]


def test_a_query_with_no_words_leaves_the_scene_in_view(served):
    assert (
        Viewport(served.library).frame(LOOK | {"selection": {"scene": "scene", "text": "?"}})["samples"] == 3
    )


def test_an_upload_is_listed_once_for_each_up_and_an_expired_one_blocks_nothing(served, capture):
    uploads = Uploads(served.library)
    with pytest.raises(ls.InputError, match="expired"):
        uploads.build("me", capture / "gone.ply", "fast", "", silent)
    names = [uploads.build("me", capture / "splats.ply", "fast", up, silent) for up in ("-y", "+y", " +Y")]
    assert names == ["splats", "splats (4)", "splats (4)"]
