"""A change to anything that a kernel was compiled with takes effect at its next launch."""

import types

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, launch


def test_closures_are_read_and_a_change_takes_effect():
    factor = 2

    @tegula.jit
    def scale(x):
        tl.store(x, tl.load(x) * factor)

    assert launch(scale, (1,), torch.tensor([5]))[0].item() == 10
    factor = 3
    assert launch(scale, (1,), torch.tensor([5]))[0].item() == 15


settings = types.ModuleType("settings")


@tegula.jit
def store_setting(x):
    tl.store(x, settings.value)


def test_a_changed_attribute_of_a_module_takes_effect():
    for settings.value in (4, 9):
        assert launch(store_setting, (1,), torch.tensor([0]))[0].item() == settings.value


@tegula.jit
def store_option(x):
    tl.store(x, getattr(settings, "option", 1) + 10 * hasattr(settings, "flag"))


def test_an_attribute_that_appears_takes_effect(monkeypatch):
    for name, expected in (("unread", 1), ("option", 2), ("flag", 12)):
        monkeypatch.setattr(settings, name, 2, raising=False)
        assert launch(store_option, (1,), torch.tensor([0]))[0].item() == expected


class Recipe:
    size = 1

    @classmethod
    def twice(cls):
        return 2 * cls.size

    @property
    def thrice(self):
        return 3 * self.size


GAIN, STEPS, TABLE = 1, tl.constexpr([1]), tl.constexpr({"a": 1})
RECIPE, WEIGHTS = tl.constexpr(Recipe()), tl.constexpr(np.ones(2, int))


def read_gain():
    return GAIN


@tegula.constexpr_function
def gain_and_setting():
    return read_gain() + settings.value


@tegula.constexpr_function
def size_of(recipe):
    return recipe.size


@pytest.mark.parametrize(
    ("read", "change", "before", "after"),
    [
        (lambda: gain_and_setting(), lambda m: m.setitem(globals(), "GAIN", 5), 1, 5),
        (lambda: gain_and_setting(), lambda m: m.setattr(settings, "value", 7), 1, 8),
        (lambda: Recipe.size, lambda m: m.setattr(Recipe, "size", 4), 1, 4),
        (lambda: Recipe.twice(), lambda m: m.setattr(Recipe, "size", 4), 2, 8),
        (lambda: RECIPE.value.thrice, lambda m: m.setattr(Recipe, "size", 4), 3, 12),
        (lambda: size_of(RECIPE), lambda m: m.setitem(vars(RECIPE.value), "size", 6), 1, 6),
        (lambda: len(STEPS.value), lambda m: STEPS.value.append(2), 1, 2),
        (lambda: TABLE.value.get("b", 0), lambda m: m.setitem(TABLE.value, "b", 3), 0, 3),
        (lambda: int(WEIGHTS[1]), lambda m: WEIGHTS.value.fill(9), 1, 9),
    ],
)
def test_whatever_python_state_was_read_takes_effect(read, change, before, after, monkeypatch):
    monkeypatch.setattr(settings, "value", 0, raising=False)
    read = tegula.constexpr_function(read)

    @tegula.jit
    def kernel(x):
        tl.store(x, read())

    x = torch.tensor([0], device=DEVICE)
    first = kernel[(1,)](x)
    assert (kernel[(1,)](x), x.item()) == (first, before)
    change(monkeypatch)
    kernel[(1,)](x)
    assert x.item() == after


@tegula.jit
def store_sizes(x, recipe: tl.constexpr):
    tl.store(x, Recipe.size * 100 + recipe.thrice * 10 + TABLE["a"])


def test_attributes_and_items_that_a_kernel_reads_take_effect(monkeypatch):
    recipe, seen = Recipe(), []
    for owner, name in [(None, None), (recipe, "size"), (Recipe, "size"), (TABLE.value, "a")]:
        if owner is not None:
            (monkeypatch.setitem if owner is TABLE.value else monkeypatch.setattr)(owner, name, 2)
        seen.append(launch(store_sizes, (1,), torch.tensor([0]), recipe)[0].item())
    assert seen == [131, 161, 261, 262]
