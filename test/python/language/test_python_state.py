"""A change to anything that a kernel was compiled with takes effect at its next launch."""

import collections
import contextvars
import cProfile
import dataclasses
import enum
import functools
import itertools
import math
import operator
import os
import sys
import threading
import types

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from tegula._frontend import emit_kernel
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


def stored_by(kernel, *args):
    return launch(kernel, (1,), torch.tensor([0]), *args)[0].item()


def calling(function):
    @tegula.jit
    def kernel(x):
        tl.store(x, function())

    return kernel


# Each of these makes a function that gives 1, and another after which it gives 2.
WAYS = []


def setting(owner, name):
    return lambda: setattr(owner, name, 2)


def assigning(container, key):
    return lambda: container.__setitem__(key, 2)


def scope(source, **variables):
    exec(source, variables)
    return variables


@WAYS.append
def property_of_a_new_object():
    module = scope("N = 1\nclass A:\n    n = property(lambda self: N)\nf = lambda: A().n")
    return module["f"], assigning(module, "N")


@WAYS.append
def partial():
    module = scope("N = 1\ntimes = lambda k: k * N")
    return functools.partial(module["times"], 1), assigning(module, "N")


@WAYS.append
def keyword_of_a_partial():
    function = functools.partial(lambda n: n, n=1)
    return function, assigning(function.keywords, "n")


@WAYS.append
def mutable_default():
    table = {"n": [1]}
    return (lambda table=table: table["n"][0]), assigning(table["n"], 0)


@WAYS.append
def replaced_default():
    def function(n=1):
        return n

    return function, lambda: setattr(function, "__defaults__", (2,))


@WAYS.append
def keyword_default():
    def function(*, n=1):
        return n

    return function, assigning(function.__kwdefaults__, "n")


@WAYS.append
def replaced_code():
    def function():
        return 1

    return function, lambda: setattr(function, "__code__", (lambda: 2).__code__)


@WAYS.append
def attribute_of_a_function():
    def function():
        return getattr(function, "n", 1)

    return function, setting(function, "n")


@WAYS.append
def function_in_a_container():
    module = scope("N = 1\nTABLE = {'f': [lambda: N]}\nf = lambda: TABLE['f'][0]()")
    return module["f"], assigning(module, "N")


@WAYS.append
def rebound_module():
    first, second = types.ModuleType("first"), types.ModuleType("second")
    first.n, second.n = 1, 2
    module = scope("f = lambda: config.n", config=first)
    return module["f"], lambda: module.update(config=second)


@WAYS.append
def imported_inside():
    def function():
        from tiles import DEVICE

        return 1 + (DEVICE is None)

    return function, lambda patch: patch.setattr("tiles.DEVICE", None)


@WAYS.append
def getattr_of_a_module():
    module = types.ModuleType("lazy")
    exec("N = 1\ndef __getattr__(name): return N", vars(module))
    return (lambda: module.anything), setting(module, "N")


@WAYS.append
def shadowed_builtin():
    module = scope("f = lambda: abs(1)")
    return module["f"], lambda: module.update(abs=lambda x: 2)


@WAYS.append
def overridden_in_a_subclass():
    class Base:
        def size(self):
            return 1

    class Derived(Base):
        def size_again(self):
            return self.size()

    return Derived().size_again, lambda: setattr(Derived, "size", lambda self: 2)


@WAYS.append
def through_super():
    class Base:
        n = 1

    class Derived(Base):
        @classmethod
        def get(cls):
            return super().n

    return Derived.get, setting(Base, "n")


@WAYS.append
def changed_class():
    one, two = (type("Kind", (), {"n": n}) for n in (1, 2))
    thing = one()
    return (lambda: thing.n), lambda: setattr(thing, "__class__", two)


@WAYS.append
def descriptor():
    class Field:
        stored = 1

        def __get__(self, instance, owner):
            return self.stored

    class Owner:
        n = Field()

    return (lambda: Owner().n), setting(vars(Owner)["n"], "stored")


@WAYS.append
def special_methods():
    class Number:
        n = 1

        def __radd__(self, other):
            return other + self[0]

        def __getitem__(self, index):
            return self.n

    number = Number()
    return (lambda: 0 + number), setting(number, "n")


@WAYS.append
def new_special_method():
    class Flag:
        pass

    flag = Flag()
    return (lambda: 1 if flag else 2), lambda: setattr(Flag, "__bool__", lambda self: False)


@WAYS.append
def callable_with_slots():
    @dataclasses.dataclass(slots=True)
    class Config:
        n: int

        def __call__(self):
            return self.n

    config = Config(1)
    return config, setting(config, "n")


@WAYS.append
def metaclass():
    class Meta(type):
        n = 1

    owner = Meta("Owner", (), {})
    return (lambda: owner.n), setting(Meta, "n")


@WAYS.append
def property_of_an_enum():
    factor = [1]

    class Mode(enum.Enum):
        FAST = 1

        @property
        def n(self):
            return self.value * factor[0]

    return (lambda: Mode.FAST.n), assigning(factor, 0)


@WAYS.append
def closure_in_a_closure():
    n = 1

    def change():
        nonlocal n
        n = 2

    return (lambda: sum(n for _ in "x")), change


def _reflecting(read):
    def way():
        @dataclasses.dataclass
        class Config:
            hidden: int

        config = Config(1)
        return functools.partial(read, config), setting(config, "hidden")

    way.__name__ = "reflection"
    WAYS.append(way)


_reflecting(lambda config: getattr(config, "hid" + "DEN".lower()))
_reflecting(lambda config: sum(vars(config).values()))
_reflecting(lambda config: int("{c.hidden}".format(c=config)))  # noqa: UP032
_reflecting(operator.attrgetter("hidden"))
_reflecting(lambda config: dataclasses.astuple(config)[0])


@WAYS.append
def globals_by_name():
    module = scope("N = 1\nf = lambda: globals()['N']")
    return module["f"], assigning(module, "N")


@WAYS.append
def evaluated_text():
    module = scope("N = 1\nf = lambda: eval('N')")
    return module["f"], assigning(module, "N")


@WAYS.append
def cleared_cache():
    source = [1]
    cached = functools.cache(lambda: source[0])
    return cached, lambda: (source.insert(0, 2), cached.cache_clear())


@WAYS.append
def cached_property():
    class Lazy:
        source = 1
        n = functools.cached_property(lambda self: self.source)

    lazy = Lazy()
    return (lambda: lazy.n), lambda: (setattr(Lazy, "source", 2), delattr(lazy, "n"))


@WAYS.append
def environment():
    return (lambda: int(os.getenv("SOME_SIZE", "1"))), lambda patch: patch.setenv("SOME_SIZE", "2")


@WAYS.append
def context_variable():
    variable = contextvars.ContextVar("n", default=1)
    return variable.get, lambda: variable.set(2)


@WAYS.append
def thread_local():
    local = threading.local()
    return (lambda: getattr(local, "n", 1)), setting(local, "n")


@WAYS.append
def tensor_and_target():
    n = torch.tensor(1)
    return (
        lambda: n.item() * (tl.target_info.is_cuda() or tl.target_info.is_hip())
    ), lambda: n.add_(1)


@WAYS.append
def other_containers():
    queue = collections.deque([1])
    chained = collections.ChainMap(types.MappingProxyType(collections.OrderedDict(a=queue)))
    return (lambda: chained["a"][0]), assigning(queue, 0)


@WAYS.append
def sign_of_zero():
    zero = [0.0]
    return (lambda: 1 + (math.copysign(1, zero[0]) < 0)), lambda: zero.__setitem__(0, -0.0)


def arrange(way, monkeypatch):
    function, change = way()
    return function, functools.partial(change, *[monkeypatch][: change.__code__.co_argcount])


@pytest.mark.parametrize("way", WAYS, ids=lambda way: way.__name__)
def test_whatever_a_call_reads_takes_effect(way, monkeypatch):
    function, change = arrange(way, monkeypatch)
    kernel, x = calling(function), torch.tensor([0], device=DEVICE)
    first = kernel[(1,)](x)
    assert (kernel[(1,)](x), x.item()) == (first, 1)
    change()
    kernel[(1,)](x)
    assert x.item() == 2


def holds(dependencies):
    return tegula._native.are_unchanged(dependencies)


def dependencies_of(kernel, *constants):
    return emit_kernel(kernel, [tl.pi32_t, *map(tl.constexpr, constants)]).dependencies


@pytest.mark.parametrize("way", WAYS, ids=lambda way: way.__name__)
def test_a_profiler_hides_nothing(way, monkeypatch):
    function, change = arrange(way, monkeypatch)
    with cProfile.Profile():
        hook = sys.getprofile()
        dependencies = dependencies_of(calling(function))
        assert sys.getprofile() is hook
    assert holds(dependencies)
    change()
    assert not holds(dependencies)


def test_a_file_is_read_afresh(tmp_path):
    path = tmp_path / "size"
    kernel = calling(lambda: int(path.read_text()))
    for size in (1, 2):
        path.write_text(str(size))
        assert stored_by(kernel) == size


class Operand:
    """Whatever a kernel does to it gives something that depends on `n`."""

    n = 0

    def __getitem__(self, key):
        return self.n

    __add__ = __rmul__ = __contains__ = __lt__ = __getitem__

    def __neg__(self):
        return self.n

    __len__ = __int__ = __neg__

    def __iter__(self):
        yield self.n

    def __format__(self, spec):
        return str(self.n)

    def keys(self):
        return ["n"]


@tegula.jit
def identity(n):
    return n


@tegula.jit
def operate(x, a: tl.constexpr, WAY: tl.constexpr):
    if WAY == "if":
        n = 0
        if a:
            n = 1
    elif WAY == "for":
        for n in a:  # noqa: B007
            pass
    elif WAY == "unpack":
        (n,) = a
    else:
        n = {
            "item": lambda: a[0],
            "add": lambda: a + 1,
            "multiply": lambda: 1 * a,
            "negate": lambda: -a,
            "compare": lambda: a < 1,
            "in": lambda: 1 in a,
            "not": lambda: 1 - (not a),
            "and": lambda: (a and 1) is not a,
            "choose": lambda: 1 if a else 0,
            "filter": lambda: len([1 for _ in "x" if a]),
            "list": lambda: sum([n for n in a]),
            "star": lambda: identity(*a),
            "keywords": lambda: identity(**a),
            "format": lambda: int(f"{a}"),
            "len": lambda: len(a),
            "int": lambda: int(a),
            "zip": lambda: max(zip(a, a))[0],  # noqa: B905
            "product": lambda: sum([n for (n,) in itertools.product(a)]),
        }[WAY]()
    tl.store(x, n)


@pytest.mark.parametrize(
    "way",
    "if for unpack item add multiply negate compare in not and choose filter list star keywords "
    "format len int zip product".split(),
)
def test_whatever_a_kernel_does_to_an_object_takes_effect(way):
    operand, x = Operand(), torch.tensor([5], device=DEVICE)
    for operand.n in (0, 1):
        first = operate[(1,)](x, operand, way)
        assert (operate[(1,)](x, operand, way), x.item()) == (first, operand.n)


def test_a_generator_is_watched_though_it_runs_later():
    sizes = [1]

    def generate():
        yield from sizes

    @tegula.jit
    def kernel(x):
        tl.store(x, sum([n for n in generate()]))

    assert stored_by(kernel) == 1
    sizes.append(2)
    assert stored_by(kernel) == 3


def test_a_kernels_rebound_module_and_shadowed_builtin_take_effect(monkeypatch):
    @tegula.jit
    def kernel(x):
        tl.store(x, round(settings.value))

    monkeypatch.setattr(settings, "value", 1, raising=False)
    assert stored_by(kernel) == 1
    other = types.ModuleType("other")
    other.value = 2
    monkeypatch.setitem(globals(), "settings", other)
    assert stored_by(kernel) == 2
    monkeypatch.setitem(globals(), "round", lambda n: 3)
    assert stored_by(kernel) == 3


def test_a_helpers_default_takes_effect():
    sizes = [tl.constexpr(1)]

    @tegula.jit
    def helper(sizes=sizes):
        return sum(sizes)

    kernel = calling(helper)
    assert stored_by(kernel) == 1
    sizes[0].value = 2
    assert stored_by(kernel) == 2
    sizes.append(1)
    assert stored_by(kernel) == 3


def test_a_replaced_function_of_tl_takes_effect(monkeypatch):
    @tegula.jit
    def kernel(x):
        tl.store(x, tl.maximum(1, 2))

    assert stored_by(kernel) == 2
    monkeypatch.setattr(tl, "maximum", tl.minimum)
    assert stored_by(kernel) == 1


def test_a_builtin_that_reads_what_cannot_be_watched_is_read_at_each_launch():
    n = np.ones(1, int)
    kernel = calling(tl.core.builtin(lambda: tl.program_id(0) + int(n[0])))
    for n[0] in (1, 2):
        with pytest.warns(RuntimeWarning, match="`ndarray`, which cannot be watched"):
            assert stored_by(kernel) == n[0]


def test_a_function_that_can_be_watched_runs_once():
    calls, memo = [], {}

    @dataclasses.dataclass
    class Config:
        size: int
        step: int = 0

    config = Config(3)

    def function():
        calls.append(None)
        print("compiling", file=sys.stderr)
        return memo.setdefault("size", config.size) + len(os.environ.get("NO_SUCH_NAME", ""))

    kernel = calling(function)
    for config.step in range(3):
        assert stored_by(kernel) == 3
    assert len(calls) == 1


Mode = enum.Enum("Mode", ["FAST", "EXACT"])
Pair = collections.namedtuple("Pair", ["first", "second"])


@tegula.jit
def ordinary(x, MODE: tl.constexpr):
    N: tl.constexpr = tegula.next_power_of_2(int(math.sqrt(GAIN)) + {"a": 1}["a"])
    pair = Pair(identity(tl.arange(0, N).to(tl.float32)), torch.finfo(torch.float16).max)
    if MODE == Mode.FAST and MODE.value == 1:
        for i in range(N):
            tl.store(x + i, tl.argmax(tl.exp(pair.first), 0) + min(N, 2))


def test_a_launch_of_an_ordinary_kernel_runs_no_python_for_its_checks():
    dependencies, events = dependencies_of(ordinary, Mode.FAST), []
    check = tegula._native.are_unchanged
    sys.setprofile(lambda frame, event, argument: events.append(event))
    unchanged = check(dependencies)
    sys.setprofile(None)
    assert unchanged and "call" not in events
