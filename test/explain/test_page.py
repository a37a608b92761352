"""The page of `explain`, in Chromium, which is driven through its debugging pipe."""

import itertools
import json
import runpy
import subprocess
from functools import partial

import pytest
import torch
from benchmarks.prediction import advice

from tegula._explain import Explanation

MARKUP = "</pre></script><img src=x onerror=document.title='broken'> &amp;"
KERNELS = f"""
import numpy as np
import tegula
import tegula.language as tl
from tegula.layout import Swizzle

@tegula.jit
def transpose(x, y, NOTE: tl.constexpr):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]  # {MARKUP}
    tile = tl.load(x + at, swizzle=Swizzle(0, 0, 0))
    tl.store(y + at, tile.T)

@tegula.jit
def fill(x):
    tl.store(x + tl.arange(0, 1024), 1.0)

x, y = np.zeros((2, 1024), np.float32)
kernels = [transpose[(1,)](x, y, "<b>bold</b>"), fill[(1,)](x)]
"""
FLAGS = """
    --headless --no-sandbox --disable-gpu --remote-debugging-pipe --window-size=1400,900
    --no-first-run --disable-background-networking --disable-component-update --no-proxy-server
"""


class Browser:
    def __init__(self, profile):
        # Chromium reads commands from descriptor 3 and answers on 4.
        flags = [
            *FLAGS.split(),
            f"--user-data-dir={profile}",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ]
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec timeout 300 chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.events, self._numbers, self._session = [], itertools.count(1), {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def _receive(self):
        text = bytearray()
        while (byte := self.process.stdout.read(1)) != b"\0":
            assert byte, "Chromium has ended or is missing; `make setup` installs it"
            text += byte
        self.events.append(json.loads(text))
        return self.events[-1]

    def call(self, method, **parameters):
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": parameters, **self._session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (answer := self._receive()).get("id") != number:
            pass
        return answer["result"]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, code):
        return self.call("Runtime.evaluate", expression=code, returnByValue=True)["result"]["value"]

    def visible(self, selector, what="x.textContent"):
        found = f"[...document.querySelectorAll({selector!r})].filter(x => x.checkVisibility())"
        return self.evaluate(f"{found}.map(x => {what})")

    def boxes(self, selector):
        return self.visible(selector, "x.getBoundingClientRect().toJSON()")

    def click(self, selector, text):
        index = next(i for i, each in enumerate(self.visible(selector)) if text in each)
        box = self.boxes(selector)[index]
        mouse = {"x": box["x"] + 20, "y": box["y"] + 8, "button": "left", "clickCount": 1}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, **mouse)


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.process.terminate()
    browser.process.communicate()


@pytest.fixture
def explanation(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", "sm_90a")
    script = tmp_path / """<i>"größe'.py"""
    script.write_text(KERNELS)
    return Explanation(runpy.run_path(str(script))["kernels"])


@pytest.fixture
def page(chromium, explanation, tmp_path):
    (tmp_path / "page.html").write_text(explanation.to_html(), encoding="utf-8")
    chromium.open(tmp_path / "page.html")
    yield chromium
    assert len(chromium.seen("Network.requestWillBeSent")) == 1
    assert chromium.seen("Runtime.exceptionThrown") + chromium.seen("Log.entryAdded") == []


def test_it_opens_at_what_is_slow_with_three_panes_side_by_side(page):
    source, assembly, pictures = page.boxes("section")
    assert source["right"] <= assembly["left"] < assembly["right"] <= pictures["left"]
    assert source["top"] == pictures["top"] and pictures["width"] > 200
    (line,) = page.visible(".line.chosen")
    assert "tl.load" in line and "bank conflicts" in line
    assert "ld.global" in "".join(page.visible(".assembly .chosen"))
    assert page.boxes("svg")[0]["width"] > 100


def test_clicks_lead_from_source_to_assembly_and_back(page):
    before = page.visible("figure")
    page.click(".line", "tl.store")
    chosen = "".join(page.visible(".assembly .chosen"))
    assert "st.global" in chosen and "ld.global" not in chosen
    assert [] != page.visible("figure") != before
    page.click(".line", "tl.load")
    page.click(".line", "def transpose")
    assert page.visible("figure") == []
    page.evaluate("document.querySelector('.assembly > div').scrollTop = 0")
    page.click(".assembly pre[data-line]", "")
    assert page.visible(".line.chosen i") == page.visible(".assembly .chosen i")[:1]


def test_sass_takes_the_place_of_ptx(page):
    page.click(".swap", "SASS")
    assert "LDG" in "".join(page.visible(".assembly .chosen"))
    page.click(".line", "tl.store")
    chosen = "".join(page.visible(".assembly .chosen"))
    assert "STG" in chosen and "LDG" not in chosen
    page.click(".swap", "PTX")
    assert "st.global" in "".join(page.visible(".assembly .chosen"))


def test_the_roofline_has_the_launch_under_its_roof(chromium, tmp_path):
    launch = advice.CASES["64 x 16 x 16 tiles"][1](partial(torch.empty, device="meta"))
    (tmp_path / "page.html").write_text(advice.predict(launch).kernel.explain().to_html(), "utf-8")
    chromium.open(tmp_path / "page.html")
    (roof,), (point,) = (chromium.boxes(f".roofline {shape}") for shape in ("polyline", "circle"))
    assert roof["top"] < point["top"] + point["height"] / 2 < roof["top"] + roof["height"] / 4
    assert roof["left"] + roof["width"] * 2 / 3 < point["left"] < roof["right"]


def test_each_kernel_has_a_tab(page):
    page.click("button", "fill")
    assert ["def fill(x):" in text for text in page.visible("article")] == [True]


def test_a_users_text_stays_text(page):
    assert MARKUP in "".join(page.visible(".line"))
    assert page.visible("h3") == ["""<i>"größe'.py"""]
    assert "NOTE='<b>bold</b>'" in page.visible("dd")[0]
    assert page.evaluate("[document.title, document.images.length]") == [
        "transpose, fill: Tegula",
        0,
    ]


def test_a_notebook_gets_the_page_in_a_frame(chromium, explanation, tmp_path):
    cell = f'<meta charset="utf-8">{explanation._repr_html_()}'
    (tmp_path / "cell.html").write_text(cell, encoding="utf-8")
    chromium.open(tmp_path / "cell.html")
    assert chromium.visible("body > *", "x.srcdoc") == [explanation.to_html()]
