"""Times kernels, reports a benchmark as a table and a plot, and simulates several ranks."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from tegula.runtime._driver.peaks import (
    get_dram_gbps,
    get_max_simd_tflops,
    get_max_tensorcore_tflops,
    nvsmi,
)
from tegula.runtime._driver.timing import do_bench, do_bench_cudagraph

_T = TypeVar("_T")

__all__ = [
    "Benchmark",
    "Mark",
    "assert_close",
    "do_bench",
    "do_bench_cudagraph",
    "get_dram_gbps",
    "get_max_simd_tflops",
    "get_max_tensorcore_tflops",
    "nvsmi",
    "perf_report",
    "run_ranks",
]


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Raise unless two arrays of any library agree. A tolerance may be a function of the dtype."""
    import numpy

    def to_numpy(array: Any) -> Any:
        return array.detach().cpu().double().numpy() if hasattr(array, "detach") else array

    atol, rtol = (limit(x.dtype) if callable(limit) else limit for limit in (atol, rtol))
    numpy.testing.assert_allclose(
        to_numpy(x), to_numpy(y), rtol or 0, 1e-2 if atol is None else atol, err_msg=err_msg
    )


def run_ranks(function: Callable[..., _T], n: int, *args: Any) -> list[_T]:
    """Call `function(rank, *args)` for each of `n` ranks, and return the results in order.

    Each has a simulated GPU as `"cuda"`, and is in torch's default process group. A race or a
    deadlock between ranks raises a `SimulationError`.
    """
    from tegula.testing import _ranks

    return _ranks.run(lambda rank: function(rank, *args), n)


class Benchmark:
    """One plot: a line for each of `line_vals` of the argument `line_arg`, over `x_vals`.

    Each of `x_vals` holds a value for each of `x_names`, or is one value for them all. `args` are
    the arguments that stay fixed, and `styles` has a (colour, line style) for each line.
    """

    def __init__(
        self,
        x_names: Sequence[str],
        x_vals: Sequence[Any],
        line_arg: str,
        line_vals: Sequence[Any],
        line_names: Sequence[str],
        plot_name: str,
        args: dict[str, Any],
        xlabel: str = "",
        ylabel: str = "",
        x_log: bool = False,
        y_log: bool = False,
        styles: Sequence[tuple[str, str]] | None = None,
    ) -> None:
        self.x_names, self.x_vals = x_names, x_vals
        self.line_arg, self.line_vals, self.line_names = line_arg, line_vals, line_names
        self.plot_name, self.args = plot_name, args
        self.xlabel, self.ylabel, self.x_log, self.y_log = xlabel, ylabel, x_log, y_log
        self.styles = styles


class _Results:
    """At each point of a benchmark, each line's (value, lower bound, upper bound)."""

    def __init__(self, benchmark: Benchmark, fn: Callable[..., Any], extra: dict[str, Any]) -> None:
        self.benchmark = benchmark
        self.points: list[list[Any]] = []
        self.lines: list[list[tuple[Any, ...]]] = [[] for _ in benchmark.line_vals]
        names = benchmark.x_names
        for x in benchmark.x_vals:
            point = list(x) if isinstance(x, (list, tuple)) else [x] * len(names)
            if len(point) != len(names):
                raise ValueError(f"{x!r} in x_vals does not have a value for each of {names}")
            self.points.append(point)
            arguments = dict(zip(names, point, strict=True)) | benchmark.args | extra
            for line, value in zip(self.lines, benchmark.line_vals, strict=True):
                result = fn(**arguments, **{benchmark.line_arg: value})
                line.append(tuple(result) if isinstance(result, Sequence) else (result,) * 3)

    def tabulate(self, with_difference: bool) -> tuple[list[str], list[list[Any]]]:
        unit = f" ({self.benchmark.ylabel})" if self.benchmark.ylabel else ""
        header = [*self.benchmark.x_names, *(name + unit for name in self.benchmark.line_names)]
        rows = [[*x, *(line[i][0] for line in self.lines)] for i, x in enumerate(self.points)]
        if with_difference and len(self.lines) == 2:
            return [*header, "Diff"], [[*row, row[-1] - row[-2]] for row in rows]
        return header, rows

    def plot(self, path: str | None, show: bool) -> None:
        try:
            from matplotlib import pyplot
        except ImportError:
            raise ImportError("plots need matplotlib: run `pip install matplotlib`") from None

        benchmark = self.benchmark
        figure, axes = pyplot.subplots()
        xs = [point[0] for point in self.points]
        styles: Sequence[Any] = benchmark.styles or [(None, "-")] * len(self.lines)
        for line, name, style in zip(self.lines, benchmark.line_names, styles, strict=False):
            ys, lows, highs = zip(*line, strict=True)
            (drawn,) = axes.plot(xs, ys, label=name, color=style[0], linestyle=style[1])
            if None not in lows + highs:
                axes.fill_between(xs, lows, highs, alpha=0.15, color=drawn.get_color())
        axes.legend()
        axes.set_xlabel(benchmark.xlabel or benchmark.x_names[0])
        axes.set_ylabel(benchmark.ylabel)
        if benchmark.x_log:
            axes.set_xscale("log")
        if benchmark.y_log:
            axes.set_yscale("log")
        if path:
            figure.savefig(path)
        if show:
            pyplot.show()
        pyplot.close(figure)


def _format(rows: Iterable[Iterable[Any]], digits: int) -> list[list[str]]:
    return [[f"{v:.{digits}f}" if isinstance(v, float) else str(v) for v in row] for row in rows]


class Mark:
    """A function under `@perf_report`."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn = fn
        self.benchmarks = benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str | os.PathLike[str] = "",
        return_df: bool = False,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """Measure, and write a CSV file and a plot for each benchmark into `save_path`.

        With `return_df`, return each table as a pandas frame. `kwargs` go to the function.
        """
        given = self.benchmarks
        benchmarks = [given] if isinstance(given, Benchmark) else list(given)
        if save_path:
            os.makedirs(save_path, exist_ok=True)
        tables = []
        for benchmark in benchmarks:
            results = _Results(benchmark, self.fn, kwargs)
            header, rows = results.tabulate(diff_col)
            tables.append((header, rows))
            stem = os.path.join(save_path, benchmark.plot_name)
            if print_data:
                _print_table(benchmark.plot_name, _format([header, *rows], 6))
            if save_path:
                _write_table(f"{stem}.csv", _format([header, *rows], save_precision))
            if benchmark.plot_name and (save_path or show_plots):
                results.plot(f"{stem}.png" if save_path else None, show_plots)
        if save_path:
            _write_index(os.path.join(save_path, "results.html"), benchmarks)
        if not return_df:
            return None

        import pandas

        frames = [pandas.DataFrame(rows, columns=header) for header, rows in tables]
        return frames[0] if isinstance(given, Benchmark) else frames


def _print_table(title: str, rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"{title}:")
    for row in rows:
        print("  ".join(map(str.rjust, row, widths)))


def _write_table(path: str, rows: list[list[str]]) -> None:
    import csv

    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def _write_index(path: str, benchmarks: Sequence[Benchmark]) -> None:
    from urllib.parse import quote

    images = "".join(f'<img src="{quote(b.plot_name)}.png">\n' for b in benchmarks if b.plot_name)
    with open(path, "w", encoding="utf-8") as file:
        file.write(f"<!doctype html>\n<title>Results</title>\n{images}")


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[..., Mark]:
    """Decorate a function that returns a figure, or a (figure, lower bound, upper bound)."""
    return lambda fn: Mark(fn, benchmarks)
