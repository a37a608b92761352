"""A test of a mechanism insists on its plan, so that it does not depend on the model's constants."""

import os

import pytest

SPECIALIZED = "stages=3 mbarriers=1 producer=1 handover=1 persistent=1 resident=1"
PLANS = {
    "specialized": SPECIALIZED,
    "producer": "stages=2 producer=1 handover=0 persistent=0",
    "mbarriers": "stages=3 mbarriers=1 producer=0",
    "copy-groups": "stages=3 mbarriers=0 producer=0",
    "registers": "stages=0",
}


@pytest.fixture(autouse=True)
def insist(monkeypatch):
    """Changes entries of the plan, which starts as `SPECIALIZED`. None leaves one to the planner."""
    monkeypatch.setenv("TEGULA_PLAN", SPECIALIZED)

    def change(**entries):
        entries = dict(entry.split("=") for entry in os.environ["TEGULA_PLAN"].split()) | entries
        text = " ".join(f"{name}={value}" for name, value in entries.items() if value is not None)
        monkeypatch.setenv("TEGULA_PLAN", text)

    return change


@pytest.fixture(params=PLANS)
def plan(request, insist, monkeypatch):
    """Runs a test under each way in which tiles can reach their products."""
    monkeypatch.setenv("TEGULA_PLAN", PLANS[request.param])
    return request.param


@pytest.fixture
def expect():
    """Checks which ops a Hopper kernel's block IR has, and that ptxas kept its products parallel."""

    def check(kernel, *present, without=()):
        assert not [remark for remark in kernel.remarks if "C75" in str(remark)]
        if 'block.target = "sm_90a"' in kernel.asm["block"]:
            assert [text for text in present if text not in kernel.asm["block"]] == []
            assert [text for text in without if text in kernel.asm["block"]] == []

    return check
