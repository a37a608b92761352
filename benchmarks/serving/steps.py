"""Replays a server's steps on vLLM's kernels, and counts those that stall to compile.

Requests arrive at random, have their prompts read in chunks, and then decode. A step runs one layer:
rotary embedding, paged attention, a projection, a mixture of experts, and sampling. Each compiler
starts with an empty cache, and first gets the warm-up that a server would give it: its largest
prefill and its largest batch of decodes.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.serving import processes

_MOST_TOKENS, _MOST_SEQUENCES, _MOST_KEYS = 2048, 64, 4096
_HEADS, _GROUPS, _FEATURES, _PAGE = 28, 4, 128, 16
_EXPERTS, _TOP, _HIDDEN, _INNER, _VOCABULARY = 128, 8, 4096, 384, 151936


class Step(NamedTuple):
    """For each sequence: its new tokens, and all its tokens with those."""

    queries: list[int]
    keys: list[int]


def _schedule(count: int) -> Iterator[Step]:
    generator = random.Random(0)
    running: list[list[int]] = []  # The tokens that are done, in the prompt, and in all.
    for number in range(count):
        load = 0.03 if number // 125 % 2 == 0 else 0.6  # Quiet times and busy ones.
        while len(running) < _MOST_SEQUENCES and (not running or generator.random() < load):
            prompt = min(int(generator.lognormvariate(5.5, 1.2)) + 1, _MOST_KEYS - 256)
            running.append([0, prompt, prompt + generator.randint(1, 200)])
        step, room = Step([], []), _MOST_TOKENS
        for sequence in running:
            if tokens := min(max(sequence[1] - sequence[0], 1), room):
                sequence[0], room = sequence[0] + tokens, room - tokens
                step.queries.append(tokens)
                step.keys.append(sequence[0])
        yield step
        running = [sequence for sequence in running if sequence[0] < sequence[2]]


class _Layer:
    """As in a server, its buffers are made once and sliced for each step."""

    def __init__(self) -> None:
        import torch

        from benchmarks import inputs
        from benchmarks.field.cases.vllm import ATTENTION, LAYERS
        from benchmarks.field.sources import load

        self._attention = load(f"{ATTENTION}.triton_unified_attention")
        self._rope = load(f"{LAYERS}.rotary_embedding.mrope")
        self._linear = load(f"{LAYERS}.batch_invariant")
        self._moe = load(f"{LAYERS}.fused_moe.fused_moe")
        self._sampler = load("vllm.v1.worker.gpu.sample.gumbel")

        tokens, pages, few = _MOST_TOKENS, _MOST_KEYS // _PAGE, 128 // _GROUPS
        self._q, self._out = (inputs.randn(tokens, _HEADS, _FEATURES) for _ in range(2))
        self._k = inputs.randn(tokens, _GROUPS * _FEATURES)
        self._cache = inputs.randn(_MOST_SEQUENCES * pages, 2, _PAGE, _GROUPS, _FEATURES).unbind(1)
        self._table = inputs.ints(torch.randperm(_MOST_SEQUENCES * pages).view(-1, pages))
        self._segments = {
            "seq_threshold_3D": few,
            "num_par_softmax_segments": 16,
            "softmax_segm_output": inputs.zeros(few, _HEADS, 16, _FEATURES, dtype=inputs.F32),
            "softmax_segm_max": inputs.zeros(few, _HEADS, 16, dtype=inputs.F32),
            "softmax_segm_expsum": inputs.zeros(few, _HEADS, 16, dtype=inputs.F32),
            "kv_quant_mode": self._attention.KVQuantMode(0),
        }
        self._projection = inputs.randn(_HIDDEN, _HEADS * _FEATURES, scale=0.02).T
        self._experts = inputs.randn(_EXPERTS, 2 * _INNER, _HIDDEN, scale=0.02)
        self._mixed = inputs.zeros(tokens, _TOP, 2 * _INNER)
        self._logits = inputs.randn(_MOST_SEQUENCES, _VOCABULARY, dtype=inputs.F32)

    def prepare(self, step: Step) -> Callable[[], None]:
        """Make the step's small inputs, which is not timed."""
        import torch
        import triton.language as tl

        from benchmarks import inputs
        from benchmarks.field.cases.vllm import sort_by_expert

        batch, tokens = len(step.queries), sum(step.queries)
        offsets, lengths = inputs.starts(step.queries), inputs.ints(step.keys)
        cos, one = inputs.ones(3, tokens, 64).to(inputs.BF16), inputs.ones(1).expand(batch, _GROUPS)
        shapes = self._experts.shape, (_EXPERTS, _HIDDEN, _INNER)
        config = self._moe.try_get_optimal_moe_config(*shapes, _TOP, None, tokens, None)
        choices = torch.rand(tokens, _EXPERTS).topk(_TOP).indices
        routing = sort_by_expert(choices, _EXPERTS, config["BLOCK_SIZE_M"])
        gates, heat = inputs.rand(tokens, _TOP), inputs.rand(batch, low=0.5)
        rows, seeds = inputs.ints(range(batch)), inputs.ints(range(batch), torch.int64)
        q, out = self._q[:tokens], self._out[:tokens]

        def run() -> None:
            self._rope.triton_mrope(
                q.flatten(1), self._k[:tokens], cos, cos, [16, 24, 24], 128, 128, False
            )
            self._attention.unified_attention(
                q, *self._cache, out, offsets, max(step.queries), lengths, max(step.keys),
                _FEATURES**-0.5, True, (-1, -1), self._table[:batch], 0, None, one, one,
                **self._segments,
            )  # fmt: skip
            hidden = self._linear.matmul_persistent(out.flatten(1), self._projection)
            self._moe.invoke_fused_moe_triton_kernel(
                hidden, self._experts, self._mixed[:tokens], None, None, gates, *routing, False,
                _TOP, config, tl.bfloat16, False, False, False, False, False, None,
            )  # fmt: skip
            self._sampler.gumbel_sample(self._logits[:batch], rows, heat, seeds, seeds, True)

        return run


def measure(count: int, is_dry: bool) -> list[dict[str, Any]]:
    import torch
    import triton

    if is_dry:
        processes.only_compile()
    compiled: list[str] = []
    triton.knobs.runtime.jit_post_compile_hook = lambda fn, **_: compiled.append(fn.name)
    torch.manual_seed(0)
    layer, results = _Layer(), []
    warm_up = (
        Step([_MOST_TOKENS], [_MOST_TOKENS]),
        Step([1] * _MOST_SEQUENCES, [1024] * _MOST_SEQUENCES),
    )
    for step in (*warm_up, *_schedule(count)):
        work = layer.prepare(step)
        compiled.clear()
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        results.append({"seconds": time.perf_counter() - start, "compiled": list(compiled)})
    return results[len(warm_up) :]


def run(options: argparse.Namespace) -> bool:
    figures = []
    for build in options.build or ["triton", "tegula"]:
        with tempfile.TemporaryDirectory() as caches:
            steps = processes.call(measure, build, Path(caches), options.steps, options.dry)
        times = [step["seconds"] * 1e3 for step in steps]
        names = [name for step in steps for name in step["compiled"]]
        stalls = [step["seconds"] for step in steps if step["compiled"]]
        print(
            f"{build}: {len(stalls)} stalls in {len(steps)} steps, {sum(stalls):.1f} s in all; "
            f"the slowest step takes {max(times):.0f} ms, and the median {statistics.median(times):.2f} ms"
        )
        slowest = max(steps, key=lambda step: step["seconds"])["compiled"]
        print(f"  the slowest compiles {', '.join(slowest) or 'nothing'}; all steps compile")
        for name in dict.fromkeys(names):
            print(f"  {names.count(name):3} x {name}")
        figures.append((len(stalls), max(times)))
    return all(
        ours <= theirs for row in figures for ours, theirs in zip(row, figures[0], strict=True)
    )
