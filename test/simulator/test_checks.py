"""What the simulator says about a kernel's mistakes, and that it lets correct kernels be."""

import re

import numpy as np
import pytest
import torch

import tegula
import tegula.language as tl
from messages import error_of, line_of
from tegula import _native


@pytest.fixture(autouse=True, params=["sm_90a", "gfx942"])
def _target(request, monkeypatch):
    monkeypatch.setenv("TEGULA_TARGET", request.param)


@tegula.jit
def fetch(x, at):
    return tl.load(x + at)


@tegula.jit
def shifted_copy(source, target, shift):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(target + i, fetch(source, i + shift))


def test_read_past_the_end_names_line_program_element_and_argument():
    x, out = np.zeros((2, 128), np.int16)[0].copy(), np.zeros(128, np.int16)
    message = error_of(shifted_copy[(2,)], x, out, 1)
    assert line_of(fetch, "tl.load") in message
    assert line_of(shifted_copy, "fetch") in message
    assert "out-of-bounds read of element 128 of `source`" in message
    assert "program (1, 0, 0)" in message


def test_write_past_the_end_touches_nothing_there():
    memory = bytearray(4 * 128)
    out = np.frombuffer(memoryview(memory)[: 4 * 100], np.float32)
    message = error_of(shifted_copy[(2,)], np.ones(128, np.float32), out, 0)
    assert "out-of-bounds write of element 100 of `target`" in message
    assert not any(memory[4 * 100 :])


def test_a_view_may_reach_the_rest_of_its_storage():
    x, out = np.arange(72, dtype=np.int32), np.zeros(64, np.int32)
    shifted_copy[(1,)](x[8:], out, -8)
    np.testing.assert_array_equal(out, x[:64])
    assert "element -9 of `source`" in error_of(shifted_copy[(1,)], x[8:], out, -9)


@tegula.jit
def follow(table, out):
    tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.int32))))


def test_a_pointer_from_an_integer_must_be_mapped_and_aligned():
    x, out = np.array([7, 8], np.int32), np.zeros(1, np.int32)
    follow[(1,)](np.array([x.ctypes.data + 4]), out)
    assert out[0] == 8
    assert "misaligned read" in error_of(follow[(1,)], np.array([x.ctypes.data + 2]), out)
    assert "no memory is mapped" in error_of(follow[(1,)], np.array([64]), out)


@tegula.jit
def count_carelessly(counter):
    seen = tl.load(counter)
    tl.store(counter, seen + 1)


def test_a_race_between_programs_shows_both_sides(monkeypatch):
    message = error_of(count_carelessly[(2,)], np.zeros(1, np.int32))
    error, note = message.splitlines()[:2]
    assert error.startswith(line_of(count_carelessly, "tl.load"))
    assert re.search(r"race: .* element 0 of `counter`.* program \(1, 0, 0\)", error)
    assert note.startswith(line_of(count_carelessly, "tl.store"))
    assert "program (0, 0, 0)" in note

    monkeypatch.setenv("TEGULA_CHECK_RACES", "0")
    count_carelessly[(2,)](np.zeros(1, np.int32))


@tegula.jit
def write_flag(flag, scale):
    tl.store(flag, 1 + scale * tl.program_id(0))


def test_programs_may_write_equal_values():
    flag = np.zeros(1, np.int32)
    write_flag[(5,)](flag, 0)
    assert flag[0] == 1
    assert "race" in error_of(write_flag[(5,)], flag, 2)


@tegula.jit
def reverse_through(scratch, alias, out):
    i = tl.arange(0, 512)
    tl.store(scratch + i, i + 1)
    tl.store(out + i, tl.load(alias + 511 - i))


def test_threads_of_one_program_need_a_barrier(monkeypatch):
    scratch, out = np.zeros((2, 512), np.int32)
    kernel = reverse_through[(1,)](scratch, scratch, out)
    np.testing.assert_array_equal(out, np.arange(512, 0, -1))
    unordered = re.sub(r".*call void @.*\.barrier\b.*", "", kernel.asm["llir"])
    simulation = _native.Simulation(unordered.encode(), kernel._variant)
    monkeypatch.setattr(kernel, "_simulation", simulation)
    scratch[:] = 0
    assert "race" in error_of(reverse_through[(1,)], scratch, scratch, out)


@tegula.jit
def add_under_lock(lock, total, ORDER: tl.constexpr):
    i = tl.arange(0, 256)
    while tl.atomic_cas(lock, 0, 1, sem=ORDER) == 1:
        pass
    tl.store(total + i, tl.load(total + i) + i)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0, sem=ORDER)


def test_a_lock_must_acquire_and_release():
    lock, total = np.zeros(1, np.int32), np.zeros(256, np.int32)
    add_under_lock[(6,)](lock, total, ORDER="acq_rel")
    np.testing.assert_array_equal(total, 6 * np.arange(256))
    assert "race" in error_of(add_under_lock[(6,)], lock, total, ORDER="relaxed")


@tegula.jit
def pass_down(flags, values, last):
    """Each program waits for the one after it."""
    me = tl.program_id(0)
    value = 0
    if me != last:
        while tl.atomic_add(flags + me + 1, 0) == 0:
            pass
        value = tl.load(values + me + 1)
    tl.store(values + me, value + 1)
    tl.debug_barrier()
    tl.atomic_xchg(flags + me, 1)


def test_programs_that_wait_for_later_ones_make_progress():
    flags, values = np.zeros((2, 21), np.int32)
    pass_down[(20,)](flags, values, 19)
    np.testing.assert_array_equal(values[:20], np.arange(20, 0, -1))


def test_a_wait_that_nobody_ends_is_a_deadlock():
    message = error_of(pass_down[(3,)], *np.zeros((2, 4), np.int32), 5)
    assert "deadlock" in message
    assert line_of(pass_down, "while") in message


@tegula.jit
def check_small(x):
    tl.device_assert(tl.load(x + tl.arange(0, 8)) < 7, "100% small")


def test_a_failed_assertion_names_its_line():
    message = error_of(check_small[(1,)], np.arange(8), debug=True)
    assert message.startswith(line_of(check_small, "device_assert"))
    assert "assertion failed: 100% small" in message


@tegula.jit
def show(x):
    rows = tl.arange(0, 2)[:, None] + 2 * tl.program_id(0)
    tile = tl.load(x + rows * 4 + tl.arange(0, 4)[None, :])
    for step in range(2):
        print("tile", tile * (1 + step))
    print("done")


@pytest.mark.parametrize("x", [np.arange(-8, 8), np.arange(16, dtype=np.float32) / 10])
def test_print_shows_whole_tiles_as_numpy_does(x, monkeypatch, capsys):
    monkeypatch.setenv("TEGULA_SIMULATE", "1")
    show[(2,)](x)
    printed = capsys.readouterr().out
    for program, tile in enumerate(x.reshape(2, 2, 4)):
        heading = f"{line_of(show, 'print')} program ({program}, 0, 0): tile\n"
        assert 0 <= printed.index(f"{heading}{tile}\n") < printed.index(f"{heading}{tile * 2}\n")
        assert f"{line_of(show, 'done')} program ({program}, 0, 0): done\n" in printed


@tegula.jit
def duplicate(x, out):
    tl.store(out + tl.arange(0, 4), tl.load(x + tl.arange(0, 4)))


def test_a_read_only_array_can_be_read_but_not_written():
    frozen, out = np.frombuffer(bytes([1, 2, 3, 4]), np.uint8), np.zeros(4, np.uint8)
    message = error_of(duplicate[(1,)], out, frozen)
    assert "`out`: the array is read-only" in message
    assert line_of(duplicate, "tl.store") in message
    duplicate[(1,)](frozen, out)
    assert out.tolist() == [1, 2, 3, 4]


@tegula.jit(debug=True)
def pick(x, i):
    tl.store(x, tl.load(x + tl.arange(0, 6))[i])


@pytest.mark.parametrize("index", [6, -7])
def test_debug_stops_at_an_index_outside_a_tile(index):
    pick[(1,)](x := np.arange(6), -1)
    assert x[0] == 5
    assert "the index is outside the tile" in error_of(pick[(1,)], x, index)


@tegula.jit
def clear_and_add(total):
    if tl.program_id(0) == 0:
        tl.store(total, 0)
    tl.atomic_add(total, 1)


def test_an_atomic_is_not_ordered_by_its_own_acquire():
    message = error_of(clear_and_add[(4,)], np.full(1, 7, np.int32))
    assert "race" in message and line_of(clear_and_add, "tl.store") in message


@tegula.jit
def count_in_the_block(total):
    tl.atomic_add(total, 1, scope="cta")


def test_a_blocks_atomics_do_not_order_other_programs():
    assert "race" in error_of(count_in_the_block[(2,)], np.zeros(1, np.int32))


@tegula.jit
def read_at(x, at, out):
    tl.store(out, tl.load(x + at))


@pytest.mark.parametrize(
    "cut",
    [
        lambda x: x[1:3],
        lambda x: x[:, 1:, :3],
        lambda x: x.swapaxes(0, 2)[::2, 1],
        lambda x: x[1, 1, 1, ...],
        lambda x: x[::-1, :, ::-3],
        lambda x: np.broadcast_to(x[1, :, :1], (3, 5)),
        lambda x: np.lib.stride_tricks.as_strided(x, (3, 4), (12, 8)),
        lambda x: torch.from_numpy(x)[1:, :2].permute(2, 0, 1)[::2],
    ],
)
def test_on_request_only_the_views_own_elements_may_be_reached(cut, monkeypatch):
    monkeypatch.setenv("TEGULA_CHECK_VIEWS", "1")
    view, out = cut(np.arange(48, dtype=np.int32).reshape(4, 3, 4)), np.zeros(1, np.int32)
    own = np.asarray(view).ravel().tolist()
    for element in range(48):
        if element in own:
            read_at[(1,)](view, element - own[0], out)
            assert out[0] == element
        else:
            assert "not in the view" in error_of(read_at[(1,)], view, element - own[0], out)


def test_a_vector_that_leaves_a_view_blames_its_first_element_outside(monkeypatch):
    monkeypatch.setenv("TEGULA_CHECK_VIEWS", "1")
    x, out = np.zeros((2, 1024), np.int8)
    assert "write of element 1021 of `target`" in error_of(copy_row[(1,)], x, out[:1021])


@tegula.jit
def copy_row(source, target):
    tl.store(target + tl.arange(0, 1024), tl.load(source + tl.arange(0, 1024)))


@tegula.jit
def multiply_tiles(a, b, c, K):
    rows, columns = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 128)
    total = tl.zeros((128, 128), tl.float32)
    for first in range(0, K, 64):
        k = first + tl.arange(0, 64)
        total = tl.dot(
            tl.load(a + rows[:, None] * K + k), tl.load(b + columns[:, None] * K + k).T, total
        )
    tl.store(c + rows[:, None] * 128 + columns, total.to(tl.float16))


def test_a_fault_in_a_persistent_block_names_the_users_program():
    a, b, c = (torch.zeros(shape).half() for shape in ((1024, 64), (128, 64), (1023, 128)))
    assert "of program (7, 0, 0))" in error_of(multiply_tiles[(8, 1)], a, b, c, 64)


@tegula.jit
def wait_in_vain(flags, out, HOW: tl.constexpr):
    tries, seen, at = 0, 0, 0
    while seen == 0:
        tries += 1
        if HOW == "counts":
            seen = tl.atomic_add(flags, 0)
        elif HOW == "rotates":
            at = (at + 1) % 3
            seen = tl.load(flags + at, volatile=True)
        else:
            for i in range(tl.num_programs(0) + 2):
                seen |= tl.atomic_add(flags + i, 0)
    tl.store(out, tries)


@pytest.mark.parametrize("how", ["counts", "rotates", "scans"])
def test_a_spin_that_can_never_end_is_reported(how):
    flags, out = np.zeros((2, 4), np.int32)
    message = error_of(wait_in_vain[(1,)], flags, out, how)
    assert "deadlock" in message and "test_checks.py" in message
    flags[:3] = 1
    wait_in_vain[(1,)](flags, out, how)
    assert out[0] == 1


@tegula.jit
def give_up(flag, out, most):
    tries = 0
    while (tl.atomic_add(flag, 0) == 0) & (tries < most):
        tries += 1
    tl.store(out, tries)
    tl.store(out + 1, tl.atomic_poll(flag, 1, timeout_ns=10**10))


def test_a_spin_with_a_limit_or_a_timeout_is_no_deadlock():
    flag, out = np.full((2, 2), [[0], [7]], np.int32)
    give_up[(1,)](flag, out, 5000, num_warps=1)
    assert out.tolist() == [5000, 0]
