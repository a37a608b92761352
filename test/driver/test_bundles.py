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
    aot.compile(scale, signature="*fp16:16,u8,fp64,64", targets=["sm_90a"], name="half", **common)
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
        ("half.json", lambda data: data.replace(b'": 1,', b'": 2,', 1), "it has version 2"),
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
  printf("---\n%s---\n%s", tegula_last_error(), mock_take_log());
}
"""
    sources = folder / "scale.c", folder / "half.c"
    statuses, error, log = build_and_run(mock_library, tmp_path, DECLARATIONS + main, *sources)
    assert statuses.split() == ["0", "0", "2", "3", "0", "1"]
    assert error.startswith("scale was not compiled for Mock 2 (sm_130)")
    first, second, third = (event for event in driver.parse(log) if event.kind == "launch")
    assert first.values == [4096, 1000, *struct.unpack("I", struct.pack("f", -0.25))]
    assert (first.stream, first.grid) == (7, (2, 2, 1))
    assert second.values == [4096, 200 - 256, *struct.unpack("q", struct.pack("d", 0.1))]
    assert second.grid == (4, 2, 1)
    assert third.device == 1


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
