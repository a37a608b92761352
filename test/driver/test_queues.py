"""Launches that may run at once never draw their programs from one counter."""

import re

import fake_torch as torch
import pytest

import tegula
import tegula.language as tl

PROGRAMS = 5000


def _triangle(x, out):
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for step in range(tl.program_id(0)):
        tile = tl.load(x + (step * 64 + i[:, None]) * 64 + i)
        total = tl.dot(tile, tile, total)
    tl.store(out + i[:, None] * 64 + i, total)


@pytest.fixture
def launch(driver, monkeypatch):
    """Gives a launch's counter and its blocks."""
    monkeypatch.setenv("TEGULA_PLAN", "producer=1 persistent=1")
    triangle = tegula.jit(_triangle)
    arrays = torch.Tensor(4096, torch.float16), torch.Tensor(4096)
    plan = triangle.warmup(*arrays, grid=(PROGRAMS,)).asm["plan"]
    position = len(arrays) + re.findall(r"(?m)^derived (.*)", plan).index("queue")
    driver.set("logged_parameters", position + 1)

    def run(stream=0, **options):
        torch.state.stream = stream
        triangle[(PROGRAMS,)](*arrays, **options)
        (event,) = driver.launches()
        return (event.values[position] + 2**31) % 2**32 - 2**31, event.grid[0]

    return run


def test_each_stream_keeps_a_counter_of_its_own(launch):
    counters, blocks = zip(*map(launch, (0, 77, 0, 78, 77)), strict=True)
    assert counters == (0, 1, 0, 2, 1)
    assert max(blocks) < PROGRAMS


def test_each_captured_launch_has_a_counter_of_its_own(launch, driver):
    eager = launch(77)[0]
    driver.set("is_capturing", 1)
    captured = [launch(77)[0] for _ in range(2)]
    driver.set("is_capturing", 0)
    assert len({eager, *captured}) == 3 and launch(77)[0] == eager


def test_without_a_counter_each_program_has_a_block(launch, driver):
    assert launch(launch_pdl=True) == (-1, PROGRAMS)
    driver.set("is_capturing", 1)
    *counted, last = (launch() for _ in range(1025))
    assert {counter for counter, _ in counted} == set(range(1024))
    assert last == (-1, PROGRAMS)
