"""Runs small forms of the field's cases in the simulator, for chips that are not at hand.

    python -m benchmarks.field.simulate -t gfx950 -t sm_100a [PATTERN ...]

Each launch that a case makes, with every configuration that its autotuners try, runs for `sm_90a`,
whose results are checked on an H100, and then from the same memory for each target. It must pass
the simulator's checks, write about the same values, and assemble with no warning. Exits 1 if not.
"""

import argparse
import collections
import functools
import os
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import tegula
from benchmarks import inputs, suites
from benchmarks.builds import Build
from benchmarks.field.cases import CASES

_REFERENCE = "sm_90a"
# Of the whole, and of one element against its own size plus the typical one.
_MOST_ERROR, _MOST_ELEMENT_ERROR = 0.01, 0.1

_EXPERTS = dict(tokens=150, experts=3, top=2, hidden=512, inner=256)
# Smaller sizes, for the cases whose names start so. Loops still make several iterations.
_SIZES: dict[str, dict[str, Any]] = {
    "fla.": dict(sizes=(1, 200, 2)),
    "fla.gated_delta_decode": dict(batch=1),
    "inductor.addmm_relu": dict(m=256, n=256, k=384),
    "inductor.bmm_scaled": dict(batch=2, m=128, n=256, k=384),
    "inductor.cross_entropy_train": dict(tokens=8, vocabulary=20000),
    "inductor.flex_": dict(batch=1, length=384, heads=2, groups=1),
    "inductor.flex_decode": dict(batch=1, length=512),
    "inductor.llama_block_train": dict(batch=1, length=32, hidden=1024, inner=256),
    "inductor.mm_gelu": dict(m=256, n=256, k=512),
    "inductor.mm_gelu_64_rows": dict(n=256, k=1024),
    "vllm.awq_matmul_16": dict(n=128, k=1024),
    "vllm.batch_invariant_matmul": dict(m=256, n=384, k=512),
    "vllm.blockfp8_matmul_4096": dict(m=200, n=256, k=768),
    "vllm.blockfp8_matmul_64": dict(n=256, k=1024),
    "vllm.gated_delta_prefill": dict(batch=2, length=100, heads=1),
    "vllm.group_quant_fp8": dict(tokens=4),
    "vllm.gumbel_sample": dict(batch=2),
    "vllm.lora_": dict(tokens=256, hidden=1024, adapters=2),
    "vllm.merge_attention_states": dict(tokens=8),
    "vllm.mla_decode": dict(batch=2, length=400),
    "vllm.moe_": _EXPERTS,
    "vllm.moe_bf16_qwen_64": _EXPERTS | dict(tokens=8),
    "vllm.moe_blockfp8_deepseek_64": _EXPERTS | dict(tokens=8),
    "vllm.mrope": dict(tokens=8),
    "vllm.top_k_top_p": dict(batch=2),
    "vllm.unified_decode": dict(queries=[1] * 17, keys=100),
    "vllm.unified_decode_long": dict(queries=[1] * 2, keys=1024),
    "vllm.unified_prefill": dict(queries=[100, 100], keys=[100, 100]),
    "vllm.unified_prefill_window_sinks": dict(queries=[40, 40], keys=[300, 300]),
    "vllm.vision_attention": dict(batch=2, length=300, heads=1),
}


def _compare(got: Tensor, expected: Tensor, before: Tensor) -> None:
    """What neither launch wrote may hold anything. A NaN would hide a difference, so it is one."""
    bits = [x.view(torch.uint8).view(-1, x.itemsize) for x in (got, expected, before)]
    written = ((bits[0] != bits[2]) | (bits[1] != bits[2])).any(1)
    ours, theirs = (x.double()[written] for x in (got, expected))
    is_plain = theirs.isfinite() & got.is_floating_point()
    torch.testing.assert_close(ours[~is_plain], theirs[~is_plain], rtol=0, atol=0)
    errors, sizes = (ours - theirs)[is_plain].abs(), theirs[is_plain].abs()
    if errors.any():
        whole = errors.norm() / sizes.norm()
        worst = (errors / (sizes + sizes.square().mean().sqrt())).max()
        if not (whole <= _MOST_ERROR and worst <= _MOST_ELEMENT_ERROR):
            raise AssertionError(f"wrong by {whole:.3g}, in one element {worst:.3g}")


class _Checker:
    def __init__(self, targets: Sequence[str]) -> None:
        self.outcomes = {target: collections.Counter[str]() for target in targets}
        self._run = tegula.JITFunction.run
        self._call: Any = None
        self._before: list[Tensor] = []

    def launch(self, function: Any, *args: Any, **kwargs: Any) -> None:
        """Leaves the reference's results, for the case's later launches."""
        arrays = [getattr(x, "base", x) for x in (*args, *kwargs.values())]
        memory = [x.new_empty(0).set_(x.untyped_storage()) for x in arrays if isinstance(x, Tensor)]
        # A configuration must not find the results of the one before it.
        if (call := (function, [x.data_ptr() for x in memory])) != self._call:
            self._call, self._before = call, [x.clone() for x in memory]
            self._held = memory  # So that no later array gets one of these addresses.
        before = self._before

        def run(target: str) -> Any:
            for storage, contents in zip(memory, before, strict=True):
                storage.copy_(contents)
            os.environ["TEGULA_TARGET"] = target
            return self._run(function, *args, **kwargs)

        try:
            run(_REFERENCE)
        except tegula.OutOfResources:  # An autotuner skips such a configuration too.
            return
        expected = [x.clone() for x in memory]
        for target, outcomes in self.outcomes.items():
            try:
                kernel = run(target)
                assert kernel.n_regs, "it does not assemble"
                assert not [x for x in kernel.remarks if "warning" in x], kernel.remarks
                for versions in zip(memory, expected, before, strict=True):
                    _compare(*versions)
                outcomes["right"] += 1
            except tegula.OutOfResources:
                outcomes["too large for the chip"] += 1
            except (AssertionError, tegula.TegulaError) as error:
                outcomes["FAILED"] += 1
                options = {k: v for k, v in kwargs.items() if isinstance(v, int)}
                print(f"{target}: {function.__name__} {options}\n{error}"[:3000], flush=True)
        for storage, contents in zip(memory, expected, strict=True):
            storage.copy_(contents)


def _simulate(names: Sequence[str], targets: Sequence[str]) -> bool:
    from benchmarks.corpus import inductor, record

    inputs.use_host(writes_all=True)
    checker = _Checker(targets)
    record.intercept(checker.launch)
    totals = {target: collections.Counter[str]() for target in targets}

    def report(name: str, outcomes: dict[str, collections.Counter[str]]) -> None:
        for target, counts in outcomes.items():
            words = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
            print(f"{name:40} {target:8} {words}", flush=True)

    for name in names:
        torch.manual_seed(0)
        sizes = _SIZES[max(filter(name.startswith, _SIZES), key=len)]
        make = functools.partial(CASES[name].make, **sizes)
        if name.startswith("inductor."):
            inductor.run(make, checker.launch, computes=True)
        else:
            make().run()
        report(name, checker.outcomes)
        for target, counts in checker.outcomes.items():
            totals[target] += counts
            counts.clear()
    report("all launches", totals)
    return all(counts["right"] and not counts["FAILED"] for counts in totals.values())


def main() -> int:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("-t", "--target", action="append", required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as caches:
        warnings.filterwarnings("ignore", module="torch")
        Build.parse("tegula").activate(Path(caches))
        return int(not _simulate(suites.select(CASES, options.patterns), options.target))


if __name__ == "__main__":
    sys.exit(main())
