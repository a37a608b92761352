"""Kernels compiled ahead of time, launched from Python and from C."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import fake_torch as torch
import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula import aot
from tegula.runtime._driver import timing
from tegula.tools.tensor_descriptor import TensorDescriptor

SDK = Path(tegula._native.__file__).with_name("sdk")


@tegula.jit
def scale(x, stream, factor, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, mask=i < stream) * factor, mask=i < stream)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two signatures of one kernel, one of whose parameters has a name that C needs."""
    folder = tmp_path_factory.mktemp("bundles")
    common = {"grid": "cdiv(stream, BLOCK), max(2, 1)", "output": folder}
    aot.compile(scale, signature="*fp32,i32,fp32,512", targets=["sm_90a", "sm_80"], **common)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEGULA_DISABLE", "gang")  # So that the driver sees the grid as it is given.
        aot.compile(
            scale, signature="*fp16:16,u8,fp64,64", targets=["sm_90a"], name="half", **common
        )
    return folder


def test_a_bundle_picks_the_first_variant_whose_guards_hold(driver, folder):
    bundle, x = aot.load(folder / "scale.json"), torch.Tensor(2048)
    driver.set("logged_parameters", 2)
    for array, count in ((x, 1024), (x[4:], 2032), (x[1:], 1025), (x[3:], 5)):
        bundle(array, count, factor=2.0)
        *loads, launch = driver.events()
        assert len(loads) == (count in (1024, 1025))
        assert launch.values == [array.data_ptr(), count]
        assert launch.grid == (tegula.cdiv(count, 512), 2, 1)


def test_a_bundle_checks_its_arguments(driver, folder):
    bundle = aot.load(folder / "half.json")
    with pytest.raises(tegula.LaunchError, match="promises arg0 % 16 == 0"):
        bundle(torch.Tensor(64, torch.float16)[1:], 8, 1.0)
    with pytest.raises(TypeError, match="`x` of `half` must be a pointer<fp16>"):
        bundle(torch.Tensor(64), 8, 1.0)
    with pytest.raises(TypeError, match="`factor` of `half` must be a fp64"):
        bundle(torch.Tensor(64, torch.float16), 8, None)
    with pytest.raises(ValueError, match="only on arrays on a GPU"):
        bundle(np.zeros(64, np.float16), 8, 1.0)
    with torch.cuda.device(1), pytest.raises(tegula.LaunchError, match="not compiled for Mock 1"):
        bundle(torch.Tensor(64, torch.float16, device=1), 8, 1.0)
    assert not driver.launches()


@pytest.mark.parametrize(
    ("file", "harm", "message"),
    [
        ("half.sm_90a.cubin", lambda data: data[:-1], "half.sm_90a.cubin has changed"),
        ("half.json", lambda data: data.replace(b"% 16", b"% 12"), "the manifest has changed"),
        ("half.json", lambda data: data.replace(b'": 2,', b'": 3,', 1), "it has version 3"),
        ("half.json", lambda data: data[:100], "cannot be loaded"),
        ("half.json", lambda data: b"[]", "it is not a manifest"),
    ],
)
def test_a_damaged_bundle_is_refused(folder, tmp_path, file, harm, message):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / file).write_bytes(harm((copy / file).read_bytes()))
    with pytest.raises(ValueError, match=message):
        aot.load(copy / "half.json")


def build_and_run(mock_library, tmp_path, main, *sources):
    (tmp_path / "main.c").write_text(main)
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{SDK}", f"-I{sources[0].parent}"]
    libraries = [SDK / "libTegulaRuntime.a", mock_library, "-lstdc++"]
    compiler, program = os.environ.get("CC", "cc"), tmp_path / "main"
    subprocess.run(
        [compiler, *flags, "main.c", *sources, *libraries, "-o", program], cwd=tmp_path, check=True
    )
    environment = os.environ | {"LD_LIBRARY_PATH": str(mock_library.parent)}
    return subprocess.check_output([program], env=environment, text=True).split("---\n")


DECLARATIONS = """
#include <stdio.h>
extern int mock_logged_parameters;
const char *mock_take_log(void);
int cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
"""


def test_a_c_program_links_several_kernels(driver, mock_library, folder, tmp_path):
    main = r"""
#include "half.h"
#include "scale.h"

static void use(int device) {
  void *context;
  cuDevicePrimaryCtxRetain(&context, device);
  cuCtxSetCurrent(context);
}

int main(void) {
  mock_logged_parameters = 3;
  printf("%d ", scale((void *)7, (void *)4096, 1000, -0.25f));
  printf("%d ", half(NULL, (void *)4096, 200, 0.1));
  printf("%d ", half(NULL, (void *)4098, 100, 0.1));
  printf("%d ", scale(NULL, (void *)4096, -5000, 1));
  use(1);
  printf("%d ", scale(NULL, (void *)4100, 1, 0));
  use(2);
  printf("%d ", scale(NULL, (void *)4096, 1, 0));
  use(3);
  printf("%d ", scale(NULL, (void *)4096, 1, 0));
  printf("---\n%s---\n%s", tegula_last_error(), mock_take_log());
}
"""
    sources = folder / "scale.c", folder / "half.c"
    statuses, error, log = build_and_run(mock_library, tmp_path, DECLARATIONS + main, *sources)
    assert statuses.split() == ["0", "0", "2", "3", "0", "0", "1"]
    assert error.startswith("scale was not compiled for Mock 3 (sm_70)")
    first, second, third, later = (event for event in driver.parse(log) if event.kind == "launch")
    assert first.values == [4096, 1000, *struct.unpack("I", struct.pack("f", -0.25))]
    assert (first.stream, first.grid) == (7, (2, 2, 1))
    assert second.values == [4096, 200 - 256, *struct.unpack("q", struct.pack("d", 0.1))]
    assert second.grid == (4, 2, 1)
    assert (third.device, later.device) == (1, 2)
    loads = [(event.device, event.ptx) for event in driver.parse(log) if event.kind == "load"]
    assert loads == [(0, 0), (0, 0), (1, 0), (2, 1)]


def test_a_bundle_can_be_loaded_before_its_first_launch(driver, mock_library, folder, tmp_path):
    bundle, x = aot.load(folder / "scale.json"), torch.Tensor(2048)
    bundle.preload()
    assert len(driver.events()) == len(list(folder.glob("scale.sm_90a*")))
    bundle(x, 1024, 2.0), bundle(x[1:], 7, 2.0)
    assert [event.kind for event in driver.events()] == ["launch"] * 2
    main = r"""
#include "scale.h"
int main(void) {
  int status = tegula_load_scale();
  mock_take_log();
  status += scale(NULL, (void *)4096, 1024, 1);
  printf("%d---\n%s", status, mock_take_log());
}
"""
    status, log = build_and_run(mock_library, tmp_path, DECLARATIONS + main, folder / "scale.c")
    assert status == "0" and [event.kind for event in driver.parse(log)] == ["launch"]


def test_a_bundle_holds_no_folder_of_its_source(folder):
    assert b"test_bundles.py" in (folder / "scale.sm_90a.cubin").read_bytes()
    here = str(Path(__file__).parent).encode()
    assert not [path.name for path in folder.iterdir() if here in path.read_bytes()]


def test_hoppers_bundle_has_ptx_that_assembles_for_later_chips(driver, folder, tmp_path):
    ptxas = tegula.runtime._toolchain.nvidia.get_ptxas("sm_120", 13).path
    subprocess.run(
        [ptxas, "-arch=sm_120", folder / "half.later.ptx", "-o", tmp_path / "o"], check=True
    )
    with torch.cuda.device(2):
        aot.load(folder / "half.json")(torch.Tensor(64, torch.float16, device=2), 8, 1.0)
    assert driver.events()[0].ptx == 1
    options = {"signature": "*fp32,i32,fp32,64", "grid": "1", "targets": ["sm_90a"]}
    assert not [
        x for x in aot.compile(scale, output=tmp_path, ptx=False, **options) if x.suffix == ".ptx"
    ]


def test_a_kernel_for_hopper_alone_goes_without_ptx(tmp_path):
    @tegula.jit
    def fence(x):
        text: tl.constexpr = "wgmma.fence.sync.aligned; mov.b32 $0, 0;"
        tl.store(x, tl.inline_asm_elementwise(text, "=r", [], tl.int32, False, 1))

    with pytest.warns(UserWarning, match="no PTX for later chips"):
        files = aot.compile(fence, signature="*i32", grid="1", targets=["sm_90a"], output=tmp_path)
    assert ".ptx" not in {file.suffix for file in files}


@tegula.jit
def gather(rows, pair, out):
    values = rows.load([tl.program_id(0) * rows.block_shape[0], 0])
    tl.store(out + tl.arange(0, 64), tl.sum(values, 0) * pair[0] + tl.load(pair[1][0]) + pair[1][1])


def test_a_bundle_takes_descriptors_and_tuples(driver, mock_library, tmp_path):
    signature = "tensordesc<fp32[8, 64], nan>:16, (i64, (*fp32, 3)), *fp32"
    grid = "cdiv(rows.shape[0], rows.block_shape[0]), pair[0] + pair[1][1]"
    aot.compile(gather, signature=signature, grid=grid, targets=["sm_90a"], output=tmp_path)
    bundle, x, y = aot.load(tmp_path / "gather.json"), torch.Tensor(4096), torch.Tensor(64)
    rows = TensorDescriptor(x, [20, 60], [64, 1], [8, 64], "nan")
    driver.set("logged_parameters", 7)
    bundle(rows, out=y, pair=(2, (y, 3)))
    expected = [x.data_ptr(), 20, 60, 64, 2, y.data_ptr(), y.data_ptr()]
    assert [(e.values, e.grid) for e in driver.launches()] == [(expected, (3, 5, 1))]
    for wrong, message in [
        ((x, (2, (y, 3)), y), "`rows` of `gather` must be a tensordesc"),
        ((TensorDescriptor(x, [20, 60], [64, 1], [4, 64], "nan"), (2, (y, 3)), y), "`rows`"),
        ((rows, (2, (y, 4)), y), r"`pair` of `gather` must be a \(i64, \(\*fp32, 3\)\)"),
        ((rows, (2, (5.0, 3)), y), "`pair.1.0`"),
    ]:
        with pytest.raises(TypeError, match=message):
            bundle(*wrong)
    with pytest.raises(tegula.LaunchError, match="promises arg3 % 4 == 0"):
        bundle(TensorDescriptor(x, [20, 60], [62, 1], [8, 64], "nan"), (2, (y, 3)), y)

    declaration = "void *rows, int32_t rows_shape_0, int32_t rows_shape_1, int64_t rows_stride_0, int64_t pair_0, void *pair_1_0,"
    assert declaration in (tmp_path / "gather.h").read_text()
    main = """#include "gather.h"
int main(void) {
  mock_logged_parameters = 7;
  gather(0, (void *)4096, 20, 60, 64, 2, (void *)8192, (void *)8192);
  puts(mock_take_log());
}"""
    (log,) = build_and_run(mock_library, tmp_path, DECLARATIONS + main, tmp_path / "gather.c")
    assert driver.parse(log.strip())[-1].values == [4096, 20, 60, 64, 2, 8192, 8192]


def _fill(out, n, rows, MODE: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, MODE, mask=i < n)


def by_blocks(meta):
    return (tegula.cdiv(meta["n"], meta["BLOCK"]),)


@pytest.fixture
def tune(driver, tmp_path, monkeypatch):
    """The configuration that comes closest to four programs wins."""
    monkeypatch.setenv("TEGULA_DISABLE", "gang")  # So that the driver sees a block for each.

    def bench(call, quantiles, **budget):
        call()
        return [1 + abs(driver.launches()[-1].grid[0] - 4)] * len(quantiles)

    def tune(**options):
        configs = [tegula.Config({"BLOCK": 64 << 2 * i}, num_warps=1 << i) for i in range(3)]
        return tegula.autotune(configs, key=["rows", "n", "MODE"], **options)(tegula.jit(_fill))

    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(timing, "do_bench", bench)
    return tune


def compile_tuned(kernel, folder, signature="*fp32:16, i32, i32, 1", **options):
    options = {
        "tuned": True,
        "grid": "cdiv(n, BLOCK)",
        "targets": ["sm_90a"],
        "name": "fill",
    } | options
    aot.compile(kernel, signature=signature, output=folder, **options)
    return aot.load(folder / "fill.json")


def test_a_bundle_picks_among_the_saved_choices_by_the_key(driver, tune, mock_library, tmp_path):
    kernel, x = tune(), torch.Tensor(4096)
    launches = [(256, 7), (4096, 7), (1024, 1), (1024, 100)]
    chosen = [kernel[by_blocks](x, n, rows, 1) for n, rows in launches]
    kernel[by_blocks](x, 300, 7, 2), kernel[by_blocks](torch.Tensor(64, torch.float16), 2000, 7, 1)
    bundle = compile_tuned(tune(), tmp_path)
    plans = [x["plan"] for x in json.loads((tmp_path / "fill.json").read_text())["variants"]]
    assert chosen[1].asm["plan"].splitlines() in plans
    driver.events()
    nearest = {1: 64, 256: 64, 512: 64, 513: 256, 1024: 256, 2048: 256, 2049: 1024, 10**6: 1024}
    for n in nearest:
        bundle(x, n, 7)
    expected = [
        (tegula.cdiv(n, size), {64: 32, 256: 64, 1024: 128}[size]) for n, size in nearest.items()
    ]
    assert [(e.grid[0], e.threads) for e in driver.launches()] == expected

    calls = "".join(f"fill(0, (void *)4096, {n}, 7);" for n in nearest)
    main = f'#include "fill.h"\nint main(void) {{ {calls} puts(mock_take_log()); }}'
    (log,) = build_and_run(mock_library, tmp_path, DECLARATIONS + main, tmp_path / "fill.c")
    assert [
        (e.grid[0], e.threads) for e in driver.parse(log.strip()) if e.kind == "launch"
    ] == expected


def test_choices_travel_in_a_record(driver, tune, tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_RECORD", str(record := tmp_path / "record"))
    tune()[by_blocks](x := torch.Tensor(4096), 1024, 7, 1)
    monkeypatch.delenv("TEGULA_RECORD")
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(ValueError, match="no choice is saved for `_fill` on sm_90a"):
        compile_tuned(tune(), tmp_path)
    compile_tuned(tune(), tmp_path, record=record)(x, 4096, 7)
    assert driver.launches()[-1].grid[0] == 16
    for options, message in [
        ({"targets": ["sm_80"]}, "no choice is saved for `_fill` on sm_80"),
        ({"signature": "*fp32, i32, i32, 2"}, "with these types and constants"),
        ({"signature": "*fp32, i32, i32, 1, 64"}, "leave out those that the configurations set"),
        ({"signature": "*fp32, i32, fp32, 1"}, "can choose only by integers"),
        ({"num_warps": 2}, "chooses the warps"),
    ]:
        with pytest.raises(ValueError, match=message):
            compile_tuned(tune(), tmp_path, record=record, **options)


def test_with_pruning_only_a_saved_key_is_served(driver, tune, tmp_path):
    def prune(configs, named, **_):
        return [tegula.Config({"BLOCK": tegula.next_power_of_2(named["n"])})]

    kernel, x = tune(prune_configs_by={"early_config_prune": prune}), torch.Tensor(4096)
    kernel[by_blocks](x, 100, 7, 1), kernel[by_blocks](x, 500, 7, 1)
    bundle = compile_tuned(kernel, tmp_path)
    driver.events()
    bundle(x, 100, 7), bundle(x, 500, 7)
    assert [launch.grid[0] for launch in driver.launches()] == [1, 1]
    with pytest.raises(tegula.LaunchError, match="promises arg1 == 100 & arg2 == 7 | arg1 == 500"):
        bundle(x, 200, 7)


@pytest.mark.parametrize("clears", [False, True])
def test_a_configurations_hook_may_only_shape_descriptors(driver, tune, tmp_path, clears):
    def hook(arguments):
        arguments["out"].block_shape = [arguments["BLOCK"]]
        if clears:
            arguments["out"].base.data_ptr()

    @tegula.autotune([tegula.Config({"BLOCK": b}, pre_hook=hook) for b in (64, 256)], key=["n"])
    @tegula.jit
    def fill(out, n, BLOCK: tl.constexpr):
        out.store([tl.program_id(0) * BLOCK], tl.full((BLOCK,), 1.0, tl.float32))

    out = TensorDescriptor(torch.Tensor(1024), [1024], [1], [1])
    fill[by_blocks](out, 1024)
    if clears:
        with pytest.raises(ValueError, match="pre_hook uses a run-time argument"):
            compile_tuned(fill, tmp_path, "tensordesc<fp32[1]>, i32")
    else:
        compile_tuned(fill, tmp_path, "tensordesc<fp32[1]>, i32")(out, 1024)
        assert driver.launches()[-1].grid[0] == 4


def test_a_bundle_of_version_2_still_runs(driver, mock_library, tmp_path):
    """It is tuned, and has PTX. Its code is only as much as the mock looks at."""
    fixture = Path(__file__).with_name("bundle-v2")
    bundle = aot.load(fixture / "fill.json")
    bundle(torch.Tensor(256), 200, 7), bundle(torch.Tensor(256), 5000, 7)
    main = '#include "fill.h"\nint main(void) { fill(0, 0, 200, 7); fill(0, 0, 5000, 7); puts(mock_take_log()); }'
    (log,) = build_and_run(mock_library, tmp_path, DECLARATIONS + main, fixture / "fill.c")
    for events in (driver.events(), driver.parse(log.strip())):
        assert [(e.grid[0], e.threads) for e in events if e.kind == "launch"] == [(4, 32), (5, 128)]


def test_a_bundle_of_version_1_still_runs(driver, mock_library, tmp_path):
    """The fixture is in the format of Tegula 0.1. Its binary is only the magic number."""
    fixture = Path(__file__).with_name("bundle-v1")
    aot.load(fixture / "fill.json")(torch.Tensor(256), 200)
    main = '#include "fill.h"\nint main(void) { fill(0, 0, 200); puts(mock_take_log()); }'
    (log,) = build_and_run(mock_library, tmp_path, DECLARATIONS + main, fixture / "fill.c")
    for launch in (driver.launches()[0], driver.parse(log.strip())[1]):
        assert (launch.name, launch.grid, launch.threads) == ("fill", (2, 1, 1), 128)
    assert json.loads((fixture / "fill.json").read_text())["tegula_bundle"] == 1


@tegula.jit
def scale_later(x, count):
    n = tl.load(count)
    tl.launch(scale, (tl.cdiv(n, 64),), x, n, 2.0, 64)


def test_a_bundle_holds_the_children_of_its_kernel(driver, tmp_path):
    aot.compile(scale_later, signature="*fp32,*i32", grid="1", targets=["sm_90a"], output=tmp_path)
    assert b"scale_later_1_scale" in (tmp_path / "scale_later.sm_90a.cubin").read_bytes()
    aot.load(tmp_path / "scale_later.json")(torch.Tensor(64), torch.Tensor(1, torch.int32))
    assert [launch.name for launch in driver.launches()] == ["scale_later"]
