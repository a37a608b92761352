"""Offsets into arrays of 2^31 elements or more do not wrap."""

import pytest
import torch

import tegula
import tegula.language as tl
from tiles import DEVICE, assert_same, integers

SIZE = 2**31 + 5
STRIDE = 2**27


@pytest.fixture(scope="module")
def large():
    """On the host, only the pages that are touched take memory."""
    return torch.empty(SIZE + 1024, dtype=torch.int8, device=DEVICE)


@tegula.jit
def mark_rows(x, n, stride):
    i = tl.program_id(0) * stride + tl.arange(0, 64)
    tl.store(x + i, tl.program_id(0) + 1, mask=i < n)


@tegula.jit
def mark_rows_in_a_loop(x, n, stride):
    if tl.program_id(0) == 0:
        i = tl.arange(0, 64)
        for row in range(tl.num_programs(0)):
            tl.store(x + i, row + 1, mask=i + 1 <= n)
            i += stride


@tegula.jit
def mark_rows_by_quotient(x, n, stride):
    i = tl.program_id(0) * stride + tl.arange(0, 64)
    tl.store(x + i // 32 * 32 + i % 32, tl.program_id(0) + 1, mask=i < n)


@tegula.jit
def mark_rows_by_pieces(x, n, stride):
    i = tl.program_id(0) * stride + tl.arange(0, 128)
    i = tl.cat(tl.flip(i[16:64]), i[:16]).reshape(2, 32)
    tl.store(x + i, tl.program_id(0) + 1, mask=i < n)


@tegula.jit
def mark_rows_at_an_address(x, n, stride):
    i = tl.program_id(0) * stride + tl.arange(0, 64)
    tl.store(x.to(tl.int64).to(x.dtype) + i, tl.program_id(0) + 1, mask=i < n)


@tegula.jit
def mark_rows_after_a_branch(x, n, stride):
    row = tl.program_id(0)
    if row % 2:
        start = row * stride
    else:
        tl.debug_barrier()
        start = row // 2 * stride * 2
    i = tl.abs(start) + tl.arange(0, 64)
    tl.store(x + i, row + 1, mask=i < n)


@tegula.jit
def mark_rows_in_a_while_loop(x, n, stride):
    i, row = tl.arange(0, 64), 0
    while row < tl.program_id(0):
        i += stride
        row += 1
    tl.store(x + i, row + 1, mask=i < n)


@tegula.jit
def mark_rows_by_uneven_steps(x, n, stride):
    start = -stride
    for row in range(tl.program_id(0) + 1):
        start += stride + 1 - 2 * (row % 2)
    i = start - (tl.program_id(0) + 1) % 2 + tl.arange(0, 64)
    tl.store(x + i, tl.program_id(0) + 1, mask=i < n)


@tegula.jit
def mark_rows_while_stepping(x, n, stride):
    start = 0
    for row in range(tl.num_programs(0)):
        i = start - row % 2 + tl.arange(0, 64)
        tl.store(x + i, row + 1, mask=(i < n) & (row == tl.program_id(0)))
        start += stride + 1 - 2 * (row % 2)


@tegula.jit
def mark_rows_by_a_counter(x, n, stride):
    first = tl.program_id(0) * stride
    for start in range(first, first + 64, 16):
        i = start + tl.arange(0, 16)
        tl.store(x + i, tl.program_id(0) + 1, mask=i < n)


@pytest.mark.parametrize(
    "kernel",
    [
        mark_rows,
        mark_rows_in_a_loop,
        mark_rows_by_quotient,
        mark_rows_by_pieces,
        mark_rows_at_an_address,
        mark_rows_after_a_branch,
        mark_rows_in_a_while_loop,
        mark_rows_by_uneven_steps,
        mark_rows_while_stepping,
        mark_rows_by_a_counter,
    ],
)
def test_a_kernel_that_is_written_in_int32(large, kernel):
    small = torch.zeros(17, 64, dtype=torch.int8, device=DEVICE)
    expected = torch.arange(1, 18, dtype=torch.int8)[:, None].repeat(1, 64)
    expected[-1, 5:] = 0
    rows = large.as_strided((17, 64), (STRIDE, 1)).zero_()

    first = kernel[(17,)](small, 16 * 64 + 5, 64)
    kernel[(17,)](large, SIZE, STRIDE)

    assert_same((small, rows), (expected, expected))
    assert kernel[(17,)](small, 16 * 64 + 5, 64) is first
    assert "xi64>" not in first.asm["block"]


@tegula.jit
def pick_rows(x, rows, out, stride):
    i = tl.arange(0, 2)[:, None]
    tl.store(
        out + i * 4 + tl.arange(0, 4), tl.load(x + tl.load(rows + i) * stride + tl.arange(0, 4))
    )


@tegula.jit
def read_last_row(x, out, rows, stride):
    tl.store(out + tl.arange(0, 4), tl.load(x + rows * stride + tl.arange(0, 4)))


def test_launches_that_differ_only_in_how_far_they_reach(large):
    values = integers((17, 4), dtype=torch.int8).to(DEVICE)
    large.as_strided((17, 4), (STRIDE, 1)).copy_(values)
    rows = torch.tensor([16, 3], dtype=torch.int32, device=DEVICE)
    for x, stride in [(values, 4), (large, STRIDE)]:
        out = torch.zeros(3, 4, dtype=torch.int8, device=DEVICE)
        pick_rows[(1,)](x, rows, out, stride)
        read_last_row[(1,)](x, out[2], 16, stride)
        assert_same(out, values[[16, 3, 16]].cpu())


@tegula.jit
def mark_ends_of_chunks(x, chunk, skip):
    i = tl.program_id(0) * chunk + (chunk - 4) + tl.arange(0, 4)
    tl.store(x + i, 9, mask=i < (tl.program_id(0) + 1) * chunk)
    tl.store(x + (skip + chunk), 8)


def test_bounds_and_sums_of_arguments_do_not_wrap(large):
    large[2**31 - 4 : 2**31 + 2] = 0
    for x, chunk in [(torch.zeros(128, dtype=torch.int8, device=DEVICE), 32), (large, 2**30)]:
        mark_ends_of_chunks[(2,)](x, chunk, chunk + 1)
        assert x[2 * chunk - 4 : 2 * chunk + 2].tolist() == [9, 9, 9, 9, 0, 8]


@tegula.jit
def read_by_constants(x, out, FORM: tl.constexpr):
    last, at = 16, tl.program_id(0)
    if FORM == "product":
        at *= last * STRIDE
    elif FORM == "factors":
        at = at * 16 * STRIDE
    elif FORM == "bits":
        at *= ((at * 0 + 49) & 30 | 16) * STRIDE
    elif FORM == "shifts":
        at *= ((at * 0 + 2) << 4 >> 1) * STRIDE
    elif FORM == "bytes":
        at *= (at * 0 + 16).to(tl.int8).to(tl.int32) * STRIDE
    elif FORM == "mask":
        tl.store(out + at, tl.load(x + at * 16 * STRIDE, mask=at * 16 * STRIDE >= 0))
        return
    elif FORM == "one trip":
        for row in range(16, 17):
            tl.store(out + at, tl.load(x + row * STRIDE * at))
        return
    tl.store(out + tl.program_id(0), tl.load(x + at))


@pytest.mark.parametrize(
    "form", ["product", "factors", "bits", "shifts", "bytes", "mask", "one trip"]
)
def test_constants_do_not_wrap_as_they_are_folded(large, form):
    large[0], large[2**31] = 3, 5
    out = torch.zeros(2, dtype=torch.int8, device=DEVICE)
    for programs in (1, 2):
        read_by_constants[(programs,)](large, out, form)
    assert out.tolist() == [3, 5]


@tegula.jit
def look_up_hashes(x, keys, out):
    i = tl.arange(0, 32)
    tl.store(out + i, tl.load(x + 97 + tl.load(keys + i) * 1103515245 % 97))


def test_a_hash_of_data_still_wraps(large):
    large[:194] = torch.arange(-97, 97)
    keys, out = integers((32,), 0, 10**6), torch.zeros(32, dtype=torch.int32, device=DEVICE)
    look_up_hashes[(1,)](large, keys.to(DEVICE), out)
    assert_same(out, torch.fmod(keys * 1103515245, 97))


@tegula.jit
def read_nibbles(x, out, row, STRIDE: tl.constexpr):
    i = tl.arange(0, 4)
    tl.store(out + i, tl.load(x + (row * STRIDE + i) // 2))
    tl.store(out + 4 + i, tl.load(x + ((row * STRIDE + i) >> 1)))


def test_a_large_odd_stride_that_is_halved_is_no_hash(large):
    row, stride = 2050, 2**20 + 1
    large[row * stride // 2 :][:2] = torch.tensor([3, 5])
    out = torch.zeros(8, dtype=torch.int8, device=DEVICE)
    read_nibbles[(1,)](large, out, row, stride)
    assert out.tolist() == [3, 3, 5, 5] * 2


@tegula.jit
def describe_offsets(x, out, stride):
    i = tl.program_id(0) * stride + tl.arange(0, 4)
    tl.store(x + i, 1)
    for row, value in enumerate((i % 251, (i + 9) // 1000, i, i * 1103515245 % 97)):
        tl.store(out + (row * 17 + tl.program_id(0)) * 4 + tl.arange(0, 4), value)


def test_values_that_are_made_of_offsets(large):
    out = torch.zeros(4, 17, 4, dtype=torch.float64, device=DEVICE)
    describe_offsets[(17,)](large, out, STRIDE)
    i = torch.arange(17)[:, None] * STRIDE + torch.arange(4)
    hashes = torch.fmod((i * 1103515245).int(), 97)
    assert_same(out, torch.stack((i % 251, (i + 9) // 1000, i, hashes)).double())


@tegula.jit
def count_positive_draws(x, out, stride, draws):
    state = tl.program_id(0) * stride + tl.arange(0, 4)
    tl.store(x + state, 1)
    count = tl.zeros((4,), tl.int32)
    for _ in range(draws):
        state = state * 1103515245 + 12345
        count += state > 0
    tl.store(out + tl.program_id(0) * 4 + tl.arange(0, 4), count)


def test_a_generator_that_an_offset_seeds_still_wraps(large):
    out = torch.zeros(17, 4, dtype=torch.int32, device=DEVICE)
    count_positive_draws[(17,)](large, out, STRIDE, 20)
    state = (torch.arange(17)[:, None] * STRIDE + torch.arange(4)).int()
    assert_same(out, sum((state := state * 1103515245 + 12345) > 0 for _ in range(20)).int())


@tegula.jit
def sum_columns(x, out, start, rows, stride):
    c = tl.arange(0, 128)
    total = tl.zeros((128,), tl.int32)
    for at in range(start * tl.abs(stride), start * tl.abs(stride) + rows * stride, stride):
        total += tl.load(x + at + c)
    tl.store(out + c, total)


@pytest.mark.parametrize(("start", "stride"), [(0, STRIDE), (16, -STRIDE)])
def test_a_step_that_is_known_only_at_run_time(large, start, stride):
    large.as_strided((17, 128), (STRIDE, 1)).fill_(1)
    out = torch.zeros(128, dtype=torch.int32, device=DEVICE)
    sum_columns[(1,)](large, out, start, 17, stride)
    assert out.unique().tolist() == [17]


@tegula.jit
def sum_chunk(x, out, n, first):
    start = (first + tl.program_id(0)) * 4096
    end = tl.minimum(start + 4096, n)
    total = tl.zeros((1024,), tl.int32)
    for at in range(start, end, 1024):
        i = at + tl.arange(0, 1024)
        total += tl.load(x + i, mask=i < end)
    tl.store(out, tl.sum(total))


def test_the_last_chunk_of_an_array_that_is_nearly_as_large(large):
    n = 2**31 - 100
    x, out = torch.from_dlpack(large[:n]), torch.zeros(1, dtype=torch.int32, device=DEVICE)
    x[-5000:] = 1
    sum_chunk[(1,)](x, out, n, (n - 1) // 4096)
    assert out.item() == n % 4096


@tegula.jit
def read_at(x, out, start):
    tl.store(out + tl.arange(0, 4), tl.load(x + start + tl.arange(0, 4)))


@tegula.jit
def read_far(x, out, table, stride, FORM: tl.constexpr):
    """Each form reads the four elements at 16 * stride."""
    row, c = tl.program_id(0) + 16, tl.arange(0, 4)
    if FORM == "child":
        tl.launch(read_at, (1,), x, out, row * stride)
        return
    at = {
        "<<": (row << 27) + c,
        ">>": (row * stride * 2 + 2 * c) >> 1,
        "|": row * stride | c,
        "^": (row * stride + 3 - c) ^ 3,
        "^ tile": row * stride ^ c,
        "&": ((row * stride + 7) & -8) + c,
        "& argument": ((row * stride + 7) & (stride - stride - 8)) + c,
        "~": ~(-row * stride - 1) + c,
        "abs": tl.abs(-row * stride - c),
        "loaded": (tl.load(table) * stride * 2 + 2 * c) // 2,
        "unsigned row": row.to(tl.uint32).to(tl.int32) * stride + c,
        "max": tl.max(row * stride - c) + c,
        "sum": tl.sum(c * 0 + stride * 4) + c,
        "cumsum": tl.cumsum(tl.where(c == 0, row * stride, 1)),
        "sort": tl.sort(row * stride + 3 - c),
        "padded min": tl.min(row * stride + tl.arange(0, 3)) + c,
        "padded max": c - tl.max(-row * stride - 1 - tl.arange(0, 3)) - 1,
        "padded sort": tl.sort(row * stride + 5 - tl.arange(0, 6))[:4],
        "float": (row.to(tl.float32) * stride).to(tl.int32) + c,
        "bucket": (row * 1103515245 % 2 + 16) * stride + c,
    }[FORM]
    tl.store(out + c, tl.load(x + at, mask=(at >= 0) & (at >> 27 == 16)))


@pytest.mark.parametrize(
    "form",
    "<<,>>,|,^,&,& argument,~,abs,loaded,unsigned row,max,sum,cumsum,sort,float,bucket,^ tile,child,padded min,padded max,padded sort".split(
        ","
    ),
)
def test_an_offset_is_right_through_any_operation(large, form, request):
    if form == "child":
        request.getfixturevalue("nvidia")
    large[2**31 : 2**31 + 4] = torch.arange(1, 5)
    out, table = torch.tensor([[0] * 4, [16] * 4], dtype=torch.int32, device=DEVICE)
    read_far[(1,)](large, out, table, STRIDE, form)
    assert out.tolist() == [1, 2, 3, 4]


@tegula.jit
def mix(h, as_unsigned, absolute):
    """Indices below 256, by hashes that wrap. It serves kernels and torch alike."""
    shifted = h * 31 ^ (h * 31 >> 15)
    return [
        (h * 1103515245 + 12345 >> 16) & 255,
        absolute(h * 1103515245) % 251,
        (h * 73856093 >> 24) + 128,
        absolute(shifted * 5 >> 3) % 251,
        absolute(h << 13 | h >> 19) % 251,
        as_unsigned(h * 1000) % 251,
    ]


@tegula.jit
def look_up_mixtures(x, out, stride):
    i = tl.program_id(0) * stride + tl.arange(0, 32) * 77777
    tl.store(x + 256 + tl.program_id(0) * stride * 16, 0)
    for row, at in enumerate(mix(i, lambda h: h.to(tl.uint32), tl.abs)):
        tl.store(out + (tl.program_id(0) * 6 + row) * 32 + tl.arange(0, 32), tl.load(x + at))


def test_hashes_keep_their_values(large):
    large[:256] = torch.arange(-128, 128)
    out = torch.zeros(2, 6, 32, dtype=torch.int32, device=DEVICE)
    look_up_mixtures[(2,)](large, out, STRIDE)
    i = (torch.arange(2)[:, None] * STRIDE + torch.arange(32) * 77777).int()
    expected = mix.fn(i, lambda h: h.long() & 0xFFFFFFFF, torch.abs)
    assert_same(out, torch.stack([each.int() for each in expected], 1) - 128)


@tegula.jit
def read_through_a_call(x, out, stride):
    tl.store(out, tl.load(x + tl.extra.libdevice.abs(tl.program_id(0) * stride)))


def test_what_cannot_be_exact_is_refused(large):
    out = torch.zeros(1, dtype=torch.int8, device=DEVICE)
    read_through_a_call[(1,)](large, out, STRIDE)
    with pytest.raises(tegula.CompilationError, match=r"(?s)may overflow.*libdevice.abs.*tl.int64"):
        read_through_a_call[(17,)](large, out, STRIDE)
