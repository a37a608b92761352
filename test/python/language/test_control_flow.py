"""Branches, loops and early exits. Python itself, running the same function, is the reference."""

import itertools
import random
import runpy

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, compute, integers, launch


@tegula.jit
def chain_of_branches(a, b):
    if a < 0:
        x = b
    elif a == 0 or b > 3:
        x = 10
        b += 1
    else:
        x = a * b
    return x * 100 + b + (1000 if 0 < a <= b else 0)


@tegula.jit
def returns_from_nested_branches(a, b):
    if a > 0:
        if b > 0:
            return 1
        c = a - b
    else:
        if not b:
            return 2
        c = 7
    if c == 7:
        return 3
    return c + 10


@tegula.jit
def swaps_in_a_loop(a, b):
    x, y = 0, 1
    for i in range(a, b):
        x, y = y, x + y + i
    return 100 * x + y


@tegula.jit
def steps_of_either_sign(a, b):
    total = 0
    for step in range(-3, 4, 2):
        for i in range(a, b, step):
            total = 3 * total % 1009 + i + 9
    for i in range(b, a, -2):
        total += i * i
    return total


@tegula.jit
def breaks_and_continues(a, b):
    total = 0
    for i in range(8):
        if i == a:
            total += 100
            continue
        if i > b:
            total *= 2
            break
        square = i * i
        total += square
    return total


@tegula.jit
def only_continues(a, b):
    total = 0
    for i in range(a, 7):
        if i == b:
            continue
        total += i
    return total


@tegula.jit
def breaks_leave_the_inner_loop(a, b):
    total = 0
    for i in range(4):
        j = 0
        while True:
            j += 1
            if j > a + i:
                break
            if j == b:
                continue
            total += j
        if total > 20:
            break
        total += 1
    return total


@tegula.jit
def returns_from_nested_loops(a, b):
    count = 0
    for i in range(5):
        for j in range(i, -1, -1):
            if i == a and j == b:
                return 1000 + count
            if j == 3:
                break
            count += 1
        count += 10
    return count


@tegula.jit
def returns_from_a_while(a, b):
    while a < 5:
        a += 2
        if a == b:
            return -a
    return a


@tegula.jit
def leaves_an_unrolled_loop(a, b):
    total = 0
    for k in (1, 2, 3, 4, 5):
        if k == 2:
            continue
        if k == a:
            break
        if k == b:
            return -total
        if k == 4:
            break
        total += k
    return total


@tegula.jit
def always_leaves_at_once(a, b):
    for i in range(a, b):
        return i
    for _ in range(a):
        b += 50
        break
    return b


@tegula.jit
def carries_a_tuple(a, b):
    state = (a, (b, 1))
    for i in range(3):
        if i != a:
            state = (state[1][0], (state[0] + i, state[1][1] * 2))
    return state[0] * 100 + state[1][0] * 10 + state[1][1]


@tegula.jit
def tabulate(pairs, out, FN: tl.constexpr):
    pid = tl.program_id(0)
    tl.store(out + pid, FN(tl.load(pairs + 2 * pid), tl.load(pairs + 2 * pid + 1)))


@pytest.mark.parametrize(
    "function",
    [
        chain_of_branches, returns_from_nested_branches, swaps_in_a_loop, steps_of_either_sign,
        breaks_and_continues, only_continues, breaks_leave_the_inner_loop,
        returns_from_nested_loops, returns_from_a_while, leaves_an_unrolled_loop,
        always_leaves_at_once, carries_a_tuple,
    ],
    ids=lambda function: function.__name__,
)  # fmt: skip
def test_agrees_with_python(function):
    assert_agrees_with_python(function)


def random_statements(rng, depth, counters):
    """Lines that update `a`, `b` and `total`, among branches, loops and exits of every kind."""
    names = ["a", "b", "total", *counters]
    for _ in range(rng.randint(1, 3)):
        test = f"{rng.choice(names)} & 3 {rng.choice(['<', '==', '>'])} {rng.randint(0, 2)}"
        k = f"k{depth}"
        loops = [
            f"for {k} in range(b & 3):",
            f"for {k} in range(2, -1, -1):",
            f"for {k} in (1, 2):",
        ]
        headers = [f"if {test}:"] * 4 + loops + [f"{k} = 0\nwhile {k} < 3:"]
        if depth == 3 or rng.random() < 0.4:
            yield f"{rng.choice(names[:3])} = (total * 3 + {rng.choice(names)} + 1) & 1023"
            continue
        header = rng.choice(headers)
        is_branch = header.startswith("if")
        for each in [header, "else:"][: rng.randint(1, 2) if is_branch else 1]:
            yield from each.splitlines()
            body = [f"{k} += 1"] * ("while" in each)
            body += random_statements(rng, depth + 1, counters + [k] * (not is_branch))
            exits = [f"return total + {rng.choice(names)}", *["break", "continue"] * bool(counters)]
            body += [rng.choice(exits)] * (rng.random() < (0.6 if is_branch else 0.1))
            yield from (f"    {line}" for line in body)


@pytest.mark.parametrize("seed", range(30))
def test_random_control_flow_agrees_with_python(seed, tmp_path):
    rng = random.Random(seed)
    lines = ["total = 1", *random_statements(rng, 0, []), "return -total - 7 * a - 49 * b"]
    path = tmp_path / "function.py"
    path.write_text("\n    ".join(["def function(a, b):", *lines]))
    assert_agrees_with_python(tegula.jit(runpy.run_path(str(path))["function"]))


def assert_agrees_with_python(function):
    pairs = list(itertools.product(range(-2, 7), repeat=2))
    inputs = torch.tensor(pairs, dtype=torch.int32), torch.zeros(len(pairs), dtype=torch.int32)
    _, out = launch(tabulate, (len(pairs),), *inputs, function, num_warps=1)
    assert out.tolist() == [function.fn(a, b) for a, b in pairs]


@tegula.jit
def count_trips(start, end, step):
    trips, last = 0, start
    for i in range(start, end, step):
        trips, last = trips + 1, i
    return trips, last


@pytest.mark.parametrize(
    ("bounds", "dtype"),
    [
        ((2**31 - 1, -(2**31), -(2**30)), torch.int32),
        ((-(2**31), 2**31 - 1, 2**30), torch.int32),
        ((2**40, 2**40 + 9, 4), torch.int64),
        ((2**31 - 2, 2**31 + 3, 2), torch.uint32),
        ((100, -100, -70), torch.int8),
    ],
    ids=str,
)
def test_ranges_at_the_ends_of_their_types(bounds, dtype):
    trips, last = compute(count_trips, *(torch.tensor(x, dtype=dtype) for x in bounds))
    assert (trips.item(), last.item(), last.dtype) == (
        len(range(*bounds)),
        range(*bounds)[-1],
        dtype,
    )


@tegula.jit
def first_row_above(x, out, rows, limit):
    i = tl.arange(0, 256)
    for row in range(rows):
        values = tl.load(x + row * 256 + i)
        if tl.sum(values) > limit:
            tl.store(out + i, values)
            return
    tl.store(out + i, -1)


def test_a_kernel_returns_from_a_loop_over_tiles():
    x = integers((4, 256), 0, 9) + torch.arange(4).int()[:, None]
    for limit, expected in [(int(x[1].sum()), x[2]), (10**6, torch.full((256,), -1).int())]:
        assert_same(launch(first_row_above, (1,), x, 0 * x[0], 4, limit)[1], expected)


@tegula.jit
def many_loops(x, out, n):
    i = tl.arange(0, 1024)
    total = tl.zeros((1024,), tl.int32)
    for step in tl.static_range(80):
        for j in range(n):
            total += tl.load(x + i + j * step, mask=i < 1000)
    tl.store(out + i, total)


@pytest.mark.parametrize("n", [0, 3])
def test_many_loops_with_one_bound_and_one_mask(n):
    x, expected = integers((2048,), 0, 9), torch.zeros(1024).int()
    for step in range(80):
        for j in range(n):
            expected[:1000] += x[j * step :][:1000]
    assert_same(launch(many_loops, (1,), x, expected - 1, n)[1], expected)


@tegula.jit
def length_of_run(x, n):
    i = 0
    while tl.condition(tl.load(x + i) > 0, disable_licm=True):
        i += 1
        if i == n:
            break
    tl.store(x, i)


def test_a_condition_is_not_evaluated_after_break():
    assert launch(length_of_run, (1,), torch.ones(5).int(), 5)[0][0] == 5


@tegula.jit
def sum_rows(x, out, rows, STAGES: tl.constexpr, UNROLL: tl.constexpr):
    i = tl.arange(0, 128)
    total = tl.zeros((128,), tl.float32)
    for row in tl.range(rows, num_stages=STAGES, loop_unroll_factor=UNROLL, flatten=True):
        total += tl.load(x + row * 128 + i)
    for k in tl.static_range(1, 6, 2):
        total += tl.sum(tl.arange(0, 2**k))
    tl.store(out + i, total)


@pytest.mark.parametrize(("stages", "unroll"), [(None, None), (3, None), (1, 4)])
def test_loop_options_leave_values_alone(stages, unroll):
    x = integers((7, 128), dtype=torch.float32)
    _, out = launch(sum_rows, (1,), x, torch.zeros(128), 7, stages, unroll)
    assert_same(out, x.sum(0) + 1 + 28 + 496)


@tegula.jit
def record_iterations(out, first, end, step, COPIES: tl.constexpr):
    count = 0
    for i in tl.range(first, end, step, loop_unroll_factor=COPIES):
        tl.store(out + count, i)
        count += 1


@pytest.mark.parametrize("copies", [2, 3, 8])
def test_an_unrolled_loop_makes_each_iteration_once(copies):
    most = 2**31 - 1
    ranges = [(0, n, 1) for n in (0, 1, 7, 8, 17)] + [(5, -5, 2), (9, -9, -2), (-7, 30, 5)]
    ranges += [(most - 10, most, 3), (-most, most, 2**29), (0, most, most - 1)]
    for bounds in ranges:
        out = torch.full((20,), -99, dtype=torch.int32, device=DEVICE)
        record_iterations[(1,)](out, *bounds, copies)
        assert out.tolist() == [*range(*bounds), *[-99] * 20][:20]
    kernel = record_iterations[(1,)](out, 0, 17, 2, copies)
    assert kernel.asm["block"].count("tile.store") == copies + 1


@tegula.jit
def reassign_constants(n, START: tl.constexpr, SIZE: tl.constexpr):
    for i in range(n):
        START += i
        if SIZE > 100:
            SIZE = 0
    return START + tl.arange(0, SIZE)


def test_a_constant_becomes_a_variable_only_where_it_is_reassigned():
    actual = compute(reassign_constants, torch.tensor(4).int(), START=10, SIZE=2)
    assert actual.tolist() == [16, 17]


@tegula.jit
def count_until_break(out, start, end, step):
    trips = 0
    for _ in range(start, end, step):
        trips += 1
        if trips == 100:
            break
    tl.store(out, trips)


@pytest.mark.parametrize("wrap", [int, tl.constexpr])
@pytest.mark.parametrize(
    "bounds",
    [
        (0, 2_000_000_000, 1_200_000_000),
        (0, 2**31 - 1, 2**28),
        (0, -(2**31), -1_200_000_000),
        (2**31 - 1, -(2**31), -1),
        (-(2**31), 2**31 - 1, 2),
        (5, -(2**31), -(2**31)),
        (2**62, 2**63 - 1, 2**61 + 2**60),
    ],
    ids=str,
)
def test_a_counter_never_overflows_past_its_end(bounds, wrap):
    start, end, step = bounds
    (out,) = launch(
        count_until_break, (1,), torch.zeros(1, dtype=torch.int32), start, end, wrap(step)
    )
    assert out.item() == min(len(range(*bounds)), 100)
