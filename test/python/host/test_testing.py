import itertools
import time

import numpy as np
import pytest
import torch

from tegula import testing


@pytest.fixture
def work(monkeypatch):
    """A function that takes 1, 2 and 6 ms in turn, on a clock that nothing else moves."""
    now, durations = [0.0], itertools.cycle([0.001, 0.002, 0.006])
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    return lambda: now.append(now.pop() + next(durations))


def test_do_bench_summarises(work):
    assert testing.do_bench(work, rep=91) == pytest.approx(3)
    assert testing.do_bench(work, rep=91, return_mode="median") == pytest.approx(2)
    assert testing.do_bench(work, rep=91, quantiles=[0.5, 0, 1]) == pytest.approx([2, 1, 6])
    assert testing.do_bench(work, rep=91, quantiles=[1]) == pytest.approx(6)
    assert len(testing.do_bench(work, rep=91, return_mode="all")) == 30
    with pytest.raises(ValueError, match="return_mode is one of"):
        testing.do_bench(work, return_mode="best")


def test_do_bench_on_the_device(device):
    x = torch.ones(1 << 16, device=device, requires_grad=True)
    assert testing.do_bench(lambda: x.sum().backward(), 1, 1, grad_to_none=[x]) > 0
    assert (x.grad == 1).all()
    assert testing.do_bench_cudagraph(lambda: x.detach() + 1, rep=1) > 0


def test_a_report(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    benchmark = testing.Benchmark(
        ["m", "n"], [2, (3, 4)], "factor", [1, 10], ["one", "ten"], 'a "plot"', {"base": 0.5},
        ylabel="ms", x_log=True,
    )  # fmt: skip

    @testing.perf_report(benchmark)
    def measure(m, n, factor, base, extra):
        value = m * n * factor + base + extra
        return value if factor == 1 else (value, value - 1, value + 1)

    measure.run(print_data=True, save_path=tmp_path, save_precision=1, extra=100)
    table = (tmp_path / 'a "plot".csv').read_text().splitlines()
    assert table == ["m,n,one (ms),ten (ms)", "2,2,104.5,140.5", "3,4,112.5,220.5"]
    assert (tmp_path / 'a "plot".png').read_bytes().startswith(b"\x89PNG")
    assert 'src="a%20%22plot%22.png"' in (tmp_path / "results.html").read_text()
    assert "3  4  112.500000  220.500000" in capsys.readouterr().out


def test_assert_close():
    testing.assert_close(torch.ones(2, dtype=torch.bfloat16), np.array([1, 1.005]))
    with pytest.raises(AssertionError, match="too far"):
        testing.assert_close(
            np.ones(2), np.array([1, 1.005]), lambda dtype: 1e-3, err_msg="too far"
        )
