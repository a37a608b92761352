"""One kernel of Tegula's in a program that otherwise runs on Triton."""

import os
import subprocess
import sys

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.library import triton_op, wrap_triton

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor

CONFIGS = [
    tegula.Config({"BLOCK": 512}),
    tegula.Config({"BLOCK": 16}),
    tegula.Config({"BLOCK": 64}),
]


@tegula.jit
def twice(x):
    return x * 2


@tegula.autotune(CONFIGS, key=["n"])
@tegula.heuristics({"IS_SMALL": lambda args: args["BLOCK"] < 32})
@tegula.jit
def apply(x, out, n, shift, F: tl.constexpr, BLOCK: tl.constexpr, IS_SMALL: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, F(tl.load(x + i, mask=i < n)) + shift, mask=i < n)


@triton_op("tests::apply", mutates_args=())
def operator(x: torch.Tensor, shift: float) -> torch.Tensor:
    x = x.contiguous()
    out, n = torch.empty_like(x), x.numel()
    wrap_triton(apply)[lambda meta: (tegula.cdiv(n, meta["BLOCK"]),)](x, out, n, shift, F=twice)
    return out


operator.register_autograd(lambda _, gradient: (operator(gradient, 0.0), None))


@tegula.jit
def swap(pair, rows):
    i = tl.arange(0, 16)
    tl.store(pair[1] + i, tl.load(pair[0] + i) + tl.sum(rows.load([0, 0]), 0))


@triton_op("tests::swap_", mutates_args=("target",))
def in_place(source: torch.Tensor, target: torch.Tensor, table: torch.Tensor) -> None:
    wrap_triton(swap)[(1,)]((source, target), TensorDescriptor.from_tensor(table, [4, 16]))


def test_an_operator_runs_eagerly_and_passes_torchs_checks(device):
    x = torch.arange(700.0, device=device)
    assert torch.equal(operator(x, 0.5), x * 2 + 0.5)
    torch.library.opcheck(operator, (x.requires_grad_(), 0.5))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_compiled_model_launches_the_kernel_on_tegula(device, dynamic):
    names = []
    model = torch.compile(
        lambda x: operator(x + 1, 0.5).sum(), fullgraph=True, dynamic=dynamic, backend="aot_eager"
    )
    with tegula.knobs.runtime.scope():
        for size in (700, 100):
            x = torch.arange(size * 1.0, device=device, requires_grad=True)
            model(x).backward()  # Tunes.
            x.grad = None
            tegula.knobs.runtime.launch_enter_hook = lambda facts: names.append(facts.get()["name"])
            total = model(x)
            total.backward()
            tegula.knobs.runtime.launch_enter_hook = None
            assert total.item() == (x * 2 + 2.5).sum().item() and (x.grad == 2).all()
    assert names == ["apply"] * 4


def test_only_what_is_written_is_marked_so(device):
    source, target, table = (torch.ones(*shape, device=device) for shape in ([16], [16], [4, 16]))

    def launch(source, target, table):
        wrap_triton(swap)[(1,)]((source, target), TensorDescriptor.from_tensor(table, [4, 16]))

    graph = make_fx(launch, tracing_mode="fake")(source, target, table)
    (node,) = (node for node in graph.graph.nodes if node.op == "call_function")
    assert [x.name for x in node.args[1]] == ["table_1"]
    torch.compile(in_place, fullgraph=True, backend="aot_eager")(source, target, table)
    assert (target == 5).all()


def test_tritons_own_kernels_are_left_to_torch():
    with pytest.raises(RuntimeError, match="only works on functions annotated"):
        wrap_triton(print)


SCRIPT = """
import sys, torch
from torch.library import triton_op, wrap_triton
import tegula, tegula.language as tl

@tegula.jit
def kernel(x, y):
    tl.store({target} + tl.arange(0, 8), 7.0)

@triton_op("tests::fill", mutates_args=())
def fill(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    a, b = x @ x, x @ x.T
    wrap_triton(kernel)[(1,)](a, b)
    return a, b

results = torch.compile(lambda x: fill(x), fullgraph=True)(torch.ones(32, 32, device=sys.argv[1]))
print(*(int(each[0, 0]) for each in results))
print(torch._dynamo.utils.counters["aot_autograd"]["autograd_cache_hit"])
"""


def test_inductors_cache_serves_another_process_until_the_kernel_changes(tmp_path, device):
    def run(target):
        (tmp_path / "script.py").write_text(SCRIPT.format(target=target))
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
        command = [sys.executable, "-B", tmp_path / "script.py", device]
        return " ".join(subprocess.check_output(command, env=environment, text=True).split())

    assert [run("x"), run("x"), run("y")] == ["7 32 0", "7 32 1", "32 7 0"]
