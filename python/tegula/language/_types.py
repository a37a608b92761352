"""The types of run-time values. Each exists once, so equal types are identical."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

from tegula.errors import CompilationError
from tegula.language._constexpr import constexpr_function, unwrap
from tegula.language._unprovided import TritonType

MAX_TILE_ELEMENTS = 2**20
MAX_TILE_RANK = 24

# Name: bits, type in tile IR, and for floats the mantissa's bits and the exponent's bias.
_SCALARS: dict[str, tuple[int, str, int, int]] = {
    "void": (0, "none", 0, 0),
    "int1": (1, "i1", 0, 0),
    **{f"{u}int{bits}": (bits, f"i{bits}", 0, 0) for u in ("", "u") for bits in (8, 16, 32, 64)},
    "fp8e4b15": (8, "i8", 3, 15),  # No chip has it: the front end converts its bits.
    "fp8e4nv": (8, "f8E4M3FN", 3, 7),
    "fp8e4b8": (8, "f8E4M3FNUZ", 3, 8),
    "fp8e5": (8, "f8E5M2", 2, 15),
    "fp8e5b16": (8, "f8E5M2FNUZ", 2, 16),
    "fp16": (16, "f16", 10, 15),
    "bf16": (16, "bf16", 7, 127),
    "fp32": (32, "f32", 23, 127),
    "fp64": (64, "f64", 52, 1023),
}

_T = TypeVar("_T", bound="dtype")
_instances: dict[Any, Any] = {}


def _intern(type: _T) -> _T:
    """The one instance of a type, even if two threads make it at once."""
    first: _T = _instances.setdefault(type._recipe, type)
    return first


def _is_one_of(*names: str) -> Any:
    members = frozenset(names)
    return lambda self: self.name in members


class dtype(TritonType):
    """The type of a number, such as `tl.float32`, and the base of the other types."""

    SINT_TYPES: ClassVar = ["int8", "int16", "int32", "int64"]
    UINT_TYPES: ClassVar = ["int1", "uint8", "uint16", "uint32", "uint64"]
    STANDARD_FP_TYPES: ClassVar = ["fp16", "bf16", "fp32", "fp64"]
    FP_TYPES: ClassVar = [name for name in _SCALARS if name[0] in "fb"]
    OTHER_TYPES: ClassVar = ["void"]

    class SIGNEDNESS(enum.Enum):
        SIGNED = 0
        UNSIGNED = 1

    class KIND(enum.Enum):
        BOOLEAN = 0
        INTEGRAL = 1
        FLOATING = 2

    name: str
    primitive_bitwidth: int
    itemsize: int
    int_bitwidth: int
    int_signedness: SIGNEDNESS
    fp_mantissa_width: int
    exponent_bias: int
    element_ty: dtype  # Of pointers and tiles.
    _ir: str
    _namespace: ClassVar = "tl"
    _recipe: tuple[Any, ...]

    def __new__(cls, name: str) -> dtype:
        name = unwrap(name)
        if isinstance(known := _instances.get(name), cls):
            return known
        if name not in _SCALARS:
            raise ValueError(f"no type is called {name!r}; there are {', '.join(_SCALARS)}")
        bits, ir, mantissa, bias = _SCALARS[name]
        self = object.__new__(cls)
        self.name, self._ir, self._recipe = name, ir, (name,)
        self.primitive_bitwidth, self.itemsize = bits, bits // 8
        if self.is_floating():
            self.fp_mantissa_width, self.exponent_bias = mantissa, bias
        elif self.is_int():
            self.int_bitwidth = bits
            self.int_signedness = cls.SIGNEDNESS(int(self.is_int_unsigned()))
        _instances[name] = self
        return self

    is_void = _is_one_of("void")
    is_bool = is_int1 = _is_one_of("int1")
    is_int8 = _is_one_of("int8")
    is_int16 = _is_one_of("int16")
    is_int32 = _is_one_of("int32")
    is_int64 = _is_one_of("int64")
    is_uint8 = _is_one_of("uint8")
    is_uint16 = _is_one_of("uint16")
    is_uint32 = _is_one_of("uint32")
    is_uint64 = _is_one_of("uint64")
    is_fp8e4b15 = _is_one_of("fp8e4b15")
    is_fp8e4nv = _is_one_of("fp8e4nv")
    is_fp8e4b8 = _is_one_of("fp8e4b8")
    is_fp8e5 = _is_one_of("fp8e5")
    is_fp8e5b16 = _is_one_of("fp8e5b16")
    is_fp16 = _is_one_of("fp16")
    is_bf16 = _is_one_of("bf16")
    is_fp32 = _is_one_of("fp32")
    is_fp64 = _is_one_of("fp64")
    is_fp8 = _is_one_of(*(name for name in _SCALARS if name.startswith("fp8")))
    is_floating = _is_one_of(*FP_TYPES)
    is_standard_floating = _is_one_of(*STANDARD_FP_TYPES)
    is_int = _is_one_of(*SINT_TYPES, *UINT_TYPES)
    is_int_signed = _is_one_of(*SINT_TYPES)
    is_int_unsigned = _is_one_of(*UINT_TYPES)

    @staticmethod
    def is_dtype(type_str: str) -> bool:
        return type_str in _SCALARS

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    def is_ptr(self) -> bool:
        return isinstance(self, pointer_type)

    def is_const(self) -> bool:
        return isinstance(self, pointer_type) and self.const

    def kind(self) -> KIND:
        if self.is_floating():
            return self.KIND.FLOATING
        return self.KIND.BOOLEAN if self.is_bool() else self.KIND.INTEGRAL

    def get_int_max_value(self) -> int:
        return (1 << (self.int_bitwidth - int(self.is_int_signed()))) - 1

    def get_int_min_value(self) -> int:
        return -(1 << (self.int_bitwidth - 1)) if self.is_int_signed() else 0

    @property
    def scalar(self) -> dtype:
        """The type of one element."""
        return self

    @property
    def cache_key_part(self) -> str:
        return self.name

    def with_element_ty(self, element_ty: dtype) -> dtype:
        """The type that has this one's shape, and other elements."""
        return element_ty

    def codegen_name(self) -> str:
        """The name in `tl`."""
        return self.name.replace("fp", "float").replace("bf", "bfloat")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._recipe

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"{self._namespace}.{self.codegen_name()}" if type(self) is dtype else self.name


class pointer_type(dtype):
    """The type of an address in global memory. Nothing is stored through a `const` one."""

    address_space: int | str
    const: bool

    def __new__(
        cls, element_ty: dtype, address_space: int | str = 1, const: bool = False
    ) -> pointer_type:
        element_ty = unwrap(element_ty)
        if not isinstance(element_ty, dtype):
            raise TypeError(f"a pointer points to a tl.dtype, got {element_ty!r}")
        space = unwrap(address_space)  # Triton 3.6 numbers the spaces, and 3.9 names them.
        recipe = (element_ty, 1 if space in ("global", "constant") else space, bool(const))
        if isinstance(known := _instances.get(recipe), cls):
            return known
        self = object.__new__(cls)
        self.element_ty, self.address_space, self.const = self._recipe = recipe
        self.name = f"{'const_' if const else ''}pointer<{element_ty}>"
        self.primitive_bitwidth, self.itemsize = 64, 8
        self._ir = f"!tile.ptr<{in_memory(element_ty)._ir}>"
        return _intern(self)


class block_type(dtype):
    """The type of a tile."""

    shape: tuple[int, ...]
    numel: int
    _padded: tuple[int, ...]

    def __new__(cls, element_ty: dtype, shape: Sequence[int]) -> block_type:
        recipe = (element_ty, shape if type(shape) is tuple else unwrap(shape))
        if isinstance(known := _instances.get(recipe), cls):
            return known
        self = object.__new__(cls)
        self.element_ty, self.shape = self._recipe = unwrap(recipe)
        self.numel, self._padded = math.prod(self.shape), _pad_shape(self.shape)
        self.name = f"{element_ty}{list(self.shape)}"
        self._ir = f"tensor<{'x'.join(map(str, self._padded))}x{self.element_ty._ir}>"
        return _intern(self)

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    @property
    def nbytes(self) -> int:
        return self.numel * self.element_ty.itemsize

    def with_element_ty(self, scalar_ty: dtype) -> dtype:
        return block_type(scalar_ty, self.shape)

    def get_block_shapes(self) -> tuple[int, ...]:
        return self.shape


def pad_extent(extent: int) -> int:
    """The power of two that stands for an extent in tile IR."""
    return 1 << (extent - 1).bit_length()


def _pad_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    if not 1 <= len(shape) <= MAX_TILE_RANK:
        raise CompilationError(
            f"a tile has 1 to {MAX_TILE_RANK} axes, got {len(shape)}",
            help="merge adjacent axes with tl.reshape",
        )
    if min(shape) < 1:
        raise CompilationError(
            f"a tile has at least one element, got the shape {list(shape)}",
            help="no extent is inferred; work it out from `x.numel`" if -1 in shape else None,
        )
    padded = tuple(map(pad_extent, shape))
    if (count := math.prod(padded)) > MAX_TILE_ELEMENTS:
        raise CompilationError(
            f"a tile has at most {MAX_TILE_ELEMENTS} elements, and {list(shape)} takes {count}",
            help="loop over smaller tiles",
        )
    return padded


def shaped(element: dtype, shape: tuple[int, ...]) -> dtype:
    """The type of a tile, or of a scalar if `shape` is empty."""
    return block_type(element, shape) if shape else element


def in_memory(element: dtype) -> dtype:
    """The type that stands for `element` in memory, where a bool is a byte."""
    return int8 if element is int1 else element


@constexpr_function
def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    """Return the integer type of a width and a signedness."""
    return dtype(f"int{bitwidth}" if signed or bitwidth == 1 else f"uint{bitwidth}")


def str_to_ty(name: str, c: Any = None) -> dtype:
    """Return the type that a signature spells as `i32`, `fp16`, `*fp32` or `*kfp32` (const)."""
    if name.startswith("*"):
        const = name.startswith("*k")
        return pointer_type(str_to_ty(name[1 + const :]), const=const)
    if name in ("u1", "B"):
        return int1
    if name[1:].isdigit() and name[0] in "iu":
        return dtype({"i": "int", "u": "uint"}[name[0]] + name[1:])
    return dtype(name)


class const:
    """Annotates a pointer parameter through which the kernel may not store."""


void = dtype("void")
int1 = dtype("int1")
int8 = dtype("int8")
int16 = dtype("int16")
int32 = dtype("int32")
int64 = dtype("int64")
uint8 = dtype("uint8")
uint16 = dtype("uint16")
uint32 = dtype("uint32")
uint64 = dtype("uint64")
float8e4b15 = dtype("fp8e4b15")
float8e4nv = dtype("fp8e4nv")
float8e4b8 = dtype("fp8e4b8")
float8e5 = dtype("fp8e5")
float8e5b16 = dtype("fp8e5b16")
float16 = dtype("fp16")
bfloat16 = dtype("bf16")
float32 = dtype("fp32")
float64 = dtype("fp64")
pi32_t = pointer_type(int32)
