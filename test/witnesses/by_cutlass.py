"""Compiles gemm.cu over CUTLASS's headers, and adapts the PTX to the simulator."""

import ctypes
import fcntl
import hashlib
import importlib.metadata
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import torch

from simulating import CACHE, Launch, TensorMap

_SOURCE = Path(__file__).with_name("gemm.cu")
_MARK = b"a tensor"
# For each `CUtensorMapDataType` that occurs.
_ELEMENT_BITS = {0: 8, 1: 16, 6: 16, 7: 32, 13: 4}


def _find(package, path):
    return importlib.metadata.distribution(package).locate_file(path)


def _compile(target, macros):
    """The kernel's PTX and a library that makes its parameters. Both take a minute, and are kept."""
    headers = [
        _find("nvidia-cutlass", "cutlass_library/source/include"),
        _find("nvidia-cutlass", "cutlass_library/source/tools/util/include"),
        _find("nvidia-cuda-crt", "nvidia/cu13/include"),
        _find("nvidia-cuda-runtime", "nvidia/cu13/include"),
        _find("nvidia-cuda-cccl", "nvidia/cu13/include/cccl"),
    ]
    flags = ["-std=c++20", "-w", "-DNDEBUG", f"-DMARK={int.from_bytes(_MARK, 'little')}"]
    flags += [f"-D{name}={value}" for name, value in macros.items()]
    key = repr((target, flags, _SOURCE.read_text(), importlib.metadata.version("nvidia-cutlass")))
    ptx = CACHE / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.ptx"
    flags += [f"-I{path}" for path in headers]
    flags += [f"-L{_find('nvidia-cuda-runtime', 'nvidia/cu13/lib')}"]
    flags += [f"-gencode=arch=compute_{target[3:]},code=compute_{target[3:]}"]
    flags += ["--expt-relaxed-constexpr", "-shared", "-Xcompiler=-fPIC"]
    CACHE.mkdir(parents=True, exist_ok=True)
    with ptx.with_suffix(".lock").open("w") as lock, tempfile.TemporaryDirectory() as kept:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ptx.exists():
            nvcc = _find("nvidia-cuda-nvcc", "nvidia/cu13/bin/nvcc")
            command = [nvcc, *flags, "--keep", f"--keep-dir={kept}", _SOURCE]
            subprocess.run([*command, "-o", ptx.with_suffix(".so")], check=True)
            shutil.copy(Path(kept) / "gemm.ptx", ptx)
    return ptx.read_text(), ctypes.CDLL(str(ptx.with_suffix(".so")))


def compile_launch(target, macros, arrays, sizes):
    """`arrays` has A, B, the result, and then any scales."""
    ptx, host = _compile(target, macros)
    parameters = torch.zeros(8192, dtype=torch.uint8)
    addresses = [array.data_ptr() for array in arrays]
    facts = (ctypes.c_uint * 5)()
    host.prepare(
        (ctypes.c_void_p * len(arrays))(*addresses),
        *sizes,
        ctypes.c_void_p(parameters.data_ptr()),
        facts,
    )

    block, maps = parameters.numpy().tobytes(), {}
    for found in re.finditer(_MARK, block):
        address, kind, rank, swizzle, *sides = struct.unpack_from("Q3B14I", block, found.end())
        extents, strides, box = sides[:rank], sides[5 : 4 + rank], sides[9 : 9 + rank]
        if _ELEMENT_BITS[kind] == 4:
            extents[0] //= 2
            box[0] //= 2
        size = max(_ELEMENT_BITS[kind] // 8, 1)
        maps[found.start()] = TensorMap(
            1 + addresses.index(address), size, [0, 32, 64, 128][swizzle], box, extents, strides
        )
    if "e2m1" in macros["ELEMENT"]:
        ptx = _count_operands_in_bytes(ptx)
    return Launch(
        llir=_wrap(ptx, len(arrays), maps),
        name="witness",
        target=target,
        arguments=[parameters, *arrays],
        maps=list(maps.values()),
        grid=tuple(facts[:3]),
        threads=facts[3],
        shared_bytes=facts[4],
        cluster_size=macros["CLUSTER"],
    )


def _count_operands_in_bytes(ptx):
    """A plan's maps have no elements of 4 bits. The loads of rank 3 are those of A and B."""
    load = r"(cp\.async\.bulk\.tensor\.3d\S*shared::\w+\.global[^{]*\{)(%r\d+)(.*;)"
    return re.sub(load, r"{ .reg .b32 byte; shr.u32 byte, \2, 1; \1byte\3 }", ptx)


def _wrap(ptx, arrays, maps):
    """The kernel's whole body becomes one piece of inline assembly. Before it, each thread writes
    the simulator's maps over the stand-ins among the parameters."""
    body = ptx[ptx.index("{", ptx.index(".entry")) :]
    body = re.sub(r"//.*|\.pragma.*", "", body).replace("$", "")
    body = re.sub(r"ld\.param\.u64\s+(\S+) \[\w+\]", r"mov.u64 \1 $0", body)
    body = re.sub(r"(?<![.\w])shared\b", "$1", body)
    # A release and two waits that the manual asks for, and CUTLASS does without.
    body = body.replace("barrier.cluster.arrive.relaxed", "barrier.cluster.arrive")
    body = re.sub(r"tcgen05\.ld[^;]*;", r"\g<0> tcgen05.wait::ld.sync.aligned;", body)
    body = re.sub(r"\bret;", "cp.async.bulk.wait_group.read 0; exit;", body)
    signature = ["ptr %parameters", *["ptr"] * arrays]
    copies = []
    for offset in maps:
        signature.append(f"ptr byval([128 x i8]) %map{offset}")
        copies += [
            f"%at{offset} = getelementptr i8, ptr %parameters, i64 {offset}",
            f"call void @llvm.memcpy(ptr %at{offset}, ptr %map{offset}, i64 128, i1 false)",
        ]
    return "\n".join(
        [
            'target triple = "nvptx64-nvidia-cuda"',
            'target datalayout = "e-p3:32:32-i64:64"',
            "@shared = external addrspace(3) global [0 x i8], align 1024",
            f"define void @witness({', '.join(signature)}) {{",
            "entry:",
            *copies,
            f'call void asm "{body}", "l,r"(ptr %parameters, ptr addrspace(3) @shared)',
            "ret void",
            "}",
        ]
    )
