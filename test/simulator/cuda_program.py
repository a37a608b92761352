"""Tests as a project for GPUs writes them. test_simulated_cuda.py runs them with no GPU."""

import copy
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl

assert torch.cuda.is_available()


@triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 128)], key=["n"])
@triton.jit
def scale_kernel(x, out, n, factor, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, factor * tl.load(x + i, mask=i < n), mask=i < n)


def scale(x, factor):
    assert x.is_cuda and x.device == torch.device("cuda", 0)
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    with torch.cuda.device(x.device):
        grid = lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)  # noqa: E731
        scale_kernel[grid](x.contiguous(), out, x.numel(), factor)
    return out


class Triple(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda")
    def forward(context, x):
        return scale(x, 3)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cuda")
    def backward(context, gradient):
        return scale(gradient, 3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(3, device="cuda"),
        lambda: torch.ones(3, device=0),
        lambda: torch.ones(3).cuda(),
        lambda: torch.ones(3, pin_memory=True).to("cuda:0", non_blocking=True),
        lambda: torch.ones(3).pin_memory().to(device="cuda", dtype=torch.half),
        lambda: torch.ones(3).to(torch.zeros(1, device="cuda")),
        lambda: torch.ones_like(torch.zeros(3), device=torch.device("cuda")),
        lambda: torch.as_tensor([1.0, 1, 1], device="cuda").new_ones(3),
        lambda: torch.nn.functional.relu(torch.ones(6, device="cuda")[::2]),
        lambda: copy.deepcopy(torch.ones(3, device="cuda")),
    ],
)
def test_a_tensor_knows_its_device(make):
    x = make()
    assert x.get_device() == 0 and not x.is_cpu
    assert scale(x, 2).tolist() == [2, 2, 2]
    host = x.cpu()
    assert host.device.type == "cpu" and not (host + 1).is_cuda and x.is_cuda
    assert x.cuda() is x and host.data_ptr() != x.data_ptr()


def test_moving_copies():
    host = torch.zeros(2)
    for moved in (host.cuda(), torch.as_tensor(host, device="cuda")):
        moved += 1
        assert not host.is_cuda and host.sum() == 0
    assert not host.copy_(moved).is_cuda


def test_the_default_device():
    with torch.device("cuda"):
        assert torch.ones(1).is_cuda and not torch.ones(1, device="cpu").is_cuda
        assert torch.nn.Linear(2, 2).weight.is_cuda
    assert not torch.ones(1).is_cuda


def test_a_model_trains():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.LayerNorm(8)).to(device="cuda")
    optimizer, x = torch.optim.AdamW(model.parameters(), 0.1), torch.randn(4, 8, requires_grad=True)
    losses = []
    for _ in range(3):
        with torch.autocast("cuda", torch.bfloat16):
            assert model[0](x.cuda()).dtype == torch.bfloat16
            y = torch.utils.checkpoint.checkpoint(model, x.cuda(), use_reentrant=False)
            losses.append(Triple.apply(y).float().square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[2] < losses[0] and model[0].weight.grad.is_cuda and not x.grad.is_cuda
    torch.save(model.state_dict(), file := io.BytesIO())
    file.seek(0)
    assert torch.load(file)["0.bias"].is_cuda


def test_streams_and_events():
    side, (start, end) = torch.cuda.Stream(), [torch.cuda.Event(enable_timing=True) for _ in "ab"]
    start.record()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side
        y = scale(torch.ones(5, device="cuda"), 4)
        y.record_stream(side)
        end.record()
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    torch.cuda.synchronize()
    assert y.sum() == 20 and end.query() and start.elapsed_time(end) > 0
    assert triton.testing.do_bench_cudagraph(lambda: scale(y, 1), rep=1) > 0


def test_properties_agree_with_tritons():
    ours = triton.runtime.driver.active.utils.get_device_properties(0)
    properties = torch.cuda.get_device_properties("cuda")
    assert properties.multi_processor_count == ours["multiprocessor_count"]
    assert properties.shared_memory_per_block_optin == ours["max_shared_mem"]
    assert torch.cuda.get_device_capability() == (9, 0) and torch.cuda.device_count() == 1
    assert triton.runtime.driver.active.get_active_torch_device().type == "cuda"


def test_random_numbers_repeat():
    def draw(generator=None):
        return torch.rand(3, device="cuda", generator=generator).tolist()

    assert draw(torch.Generator("cuda").manual_seed(1)) == draw(
        torch.Generator(device="cuda:0").manual_seed(1)
    )
    assert (torch.cuda.manual_seed(2), draw()) == (torch.cuda.manual_seed(2), draw())


def test_an_operator_that_only_gpus_have():
    @torch.library.custom_op("project::twice", mutates_args=(), device_types="cuda")
    def twice(x: torch.Tensor) -> torch.Tensor:
        return scale(x, 2)

    x = torch.ones(2, 2, dtype=torch.half, device="cuda")
    assert twice(x).is_cuda and torch.compile(lambda x: twice(x).sum())(x) == 8
    assert torch.mm(x, x, out_dtype=torch.float32).dtype == torch.float32


def test_threads_and_children_have_the_gpu_too():
    assert ThreadPoolExecutor().submit(lambda: torch.ones(1, device="cuda").is_cuda).result()
    subprocess.run([sys.executable, "-c", "import torch.nn; torch.ones(1).cuda()"], check=True)


def test_a_kernel_is_still_checked():
    with pytest.raises(Exception, match="out-of-bounds"):
        scale_kernel[(1,)](torch.ones(3, device="cuda"), torch.ones(2, device="cuda"), 3, 1)
