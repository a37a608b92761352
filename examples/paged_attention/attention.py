"""Decoding over a paged cache of keys and values, tuned for each batch size. main.c runs the same.

On a GPU, this checks and times the kernel for each of BATCHES, which also tunes it. Without one, it
checks a small batch in the simulator.
"""

import torch

import tegula
import tegula.language as tl

BATCHES = (8, 64)
HEADS, GROUPS, FEATURES, PAGE, PAGES = 32, 8, 128, 16, 256
LAUNCHES_IN_GRAPH, REPLAYS = 20, 25

CONFIGS = [
    tegula.Config({"BLOCK": block}, num_warps=warps, num_stages=stages)
    for block in (32, 64, 128)
    for warps in (2, 4)
    for stages in (2, 3)
]


@tegula.autotune(CONFIGS, key=["batch"])
@tegula.jit
def paged_attention(
    q, keys, values, table, lengths, out, batch, pages, scale,
    HEADS: tl.constexpr, GROUPS: tl.constexpr, FEATURES: tl.constexpr, PAGE: tl.constexpr,
    BLOCK: tl.constexpr,
):  # fmt: skip
    """A program serves the heads of one sequence that share their keys."""
    sequence, group = tl.program_id(0), tl.program_id(1)
    head, feature = tl.arange(0, 16)[:, None], tl.arange(0, FEATURES)[None, :]
    is_head = head < HEADS // GROUPS
    own = (sequence * HEADS + group * (HEADS // GROUPS) + head) * FEATURES + feature
    query = tl.load(q + own, mask=is_head, other=0.0)
    length = tl.load(lengths + sequence)

    peak = tl.full((16,), float("-inf"), tl.float32)
    weight = tl.zeros((16,), tl.float32)
    total = tl.zeros((16, FEATURES), tl.float32)
    for start in range(0, length, BLOCK):
        token = start + tl.arange(0, BLOCK)
        is_live = token < length
        page = tl.load(table + sequence * pages + token // PAGE, mask=is_live, other=0)
        at = ((page * PAGE + token % PAGE)[:, None] * GROUPS + group) * FEATURES + feature
        scores = tl.dot(query, tl.load(keys + at, mask=is_live[:, None], other=0.0).T) * scale
        scores = tl.where(is_live[None, :], scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        shares, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        block = tl.load(values + at, mask=is_live[:, None], other=0.0)
        total = tl.dot(shares.to(block.dtype), block, total * fade[:, None])
        peak, weight = higher, weight * fade + tl.sum(shares, 1)
    tl.store(out + own, total / weight[:, None], mask=is_head)


def make_array(*shape, seed, device):
    """Multiples of 1/32 between -1 and 1. main.c makes the same."""
    index = torch.arange(torch.Size(shape).numel(), device=device)
    bits = (index + seed) * 2654435761 % 2**32
    bits = (bits ^ bits >> 15) * 1597334677 % 2**32 >> 26
    return ((bits - 32) / 32).to(torch.bfloat16).view(shape)


def run(batch, pages, device):
    """Check the first sequence, and return a function that launches the kernel."""
    q = make_array(batch, HEADS, FEATURES, seed=1, device=device)
    keys = make_array(batch * pages, PAGE, GROUPS, FEATURES, seed=2, device=device)
    values = make_array(batch * pages, PAGE, GROUPS, FEATURES, seed=3000, device=device)
    table = (torch.arange(batch * pages, device=device) * 389 % (batch * pages)).int()
    most = pages * PAGE
    lengths = (most - 1 - torch.arange(batch, device=device) * 997 % (most // 2)).int()
    out, scale = torch.empty_like(q), FEATURES**-0.5

    def launch():
        arrays, sizes = (q, keys, values, table, lengths, out), (HEADS, GROUPS, FEATURES, PAGE)
        paged_attention[(batch, GROUPS)](*arrays, batch, pages, scale, *sizes)

    launch()
    k, v = (x[table[:pages]].flatten(0, 1)[: most - 1].float() for x in (keys, values))
    scores = q[0].float().view(GROUPS, -1, FEATURES) @ k.permute(1, 2, 0) * scale
    expected = (scores.softmax(-1) @ v.transpose(0, 1)).flatten(0, 1)
    torch.testing.assert_close(out[0].float(), expected, atol=5e-4, rtol=1e-2)
    return launch


def time_in_graph(launch):
    """The least microseconds for one launch."""
    graph, times = torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        for _ in range(LAUNCHES_IN_GRAPH):
            launch()
    for _ in range(REPLAYS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return min(times) * 1e3 / LAUNCHES_IN_GRAPH


if __name__ == "__main__":
    if torch.cuda.is_available():
        for batch in BATCHES:
            print(f"batch {batch}: correct, {time_in_graph(run(batch, PAGES, 'cuda')):.2f} us")
    else:
        run(2, 6, "cpu")
        print("batch 2: correct, in the simulator")
