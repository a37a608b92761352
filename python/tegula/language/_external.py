"""Elementwise code from outside the language: library functions, assembly and scalar functions."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tegula.errors import CompilationError
from tegula.language._builder import builder, builtin, quote
from tegula.language._casts import as_dtype, common_type, number_as
from tegula.language._padding import refuse_padding
from tegula.language._shapes import stretch_all
from tegula.language._tensor import (
    as_int,
    as_tensor,
    emit,
    emit_many,
    handles,
    ir_types,
    literal_type,
    tensor,
)
from tegula.language._types import dtype, shaped

# For the types of the arguments: a symbol, and the type of its result.
Overloads = Mapping[tuple[dtype, ...], tuple[str, dtype]]

_MATH_LIBRARY_PREFIX = "__nv_"


def call(
    symbol: str, operands: Sequence[tensor], result: dtype, library: str = "", is_pure: bool = True
) -> tensor:
    """Call a scalar function, by default of the target's math library, on each element."""
    operands = stretch_all(*operands)
    if operands and not is_pure:
        refuse_padding(operands[0], "a function with side effects")
    type = shaped(result, operands[0].shape if operands else ())
    clauses = f" from {quote(library)}" * bool(library) + " pure" * bool(is_pure)
    signature = f"({ir_types(operands)}) -> {type._ir}"
    return emit(f"tile.call {quote(symbol)}({handles(operands)}){clauses} : {signature}", type)


def resolve(
    name: str, args: Sequence[Any], overloads: Overloads
) -> tuple[str, list[tensor], dtype]:
    """The symbol, operands and result type of the overload that fits `args`."""
    given = tuple(x.dtype if isinstance(x, tensor) else literal_type(x) for x in args)
    candidates = [given]
    if args and not any(type.is_ptr() for type in given):
        candidates.append((functools.reduce(common_type, given),) * len(args))
    for signature in candidates:
        if signature in overloads:
            symbol, result = overloads[signature]
            return symbol, list(map(number_as, args, signature)), result

    def spell(signature: Sequence[dtype]) -> str:
        return f"({', '.join(map(str, signature))})"

    raise CompilationError(
        f"{name} is not defined for {spell(given)}",
        help=f"convert with `.to(...)`; it takes {' or '.join(map(spell, overloads))}",
    )


@builtin
def extern_elementwise(
    lib_name: str, lib_path: str, args: Any, arg_type_symbol_dict: Overloads, is_pure: bool
) -> tensor:
    """Call a function of a bitcode library on each element.

    `arg_type_symbol_dict` maps the arguments' types to a symbol and the type of its result.
    """
    if not all(isinstance(x, tuple) for item in arg_type_symbol_dict.items() for x in item):
        raise CompilationError(
            "each overload maps a tuple of types to a symbol and a type",
            help='write it as {(tl.float32,): ("name", tl.float32)}',
        )
    name = " or ".join(symbol for symbol, _ in arg_type_symbol_dict.values())
    symbol, operands, result = resolve(name, args, arg_type_symbol_dict)
    if symbol.startswith(_MATH_LIBRARY_PREFIX):
        return call(symbol.removeprefix(_MATH_LIBRARY_PREFIX), operands, result, "", is_pure)
    library = lib_name or symbol
    builder().extern_libs[library] = str(lib_path or "")
    return call(symbol, operands, result, library, is_pure)


@builtin
def inline_asm_elementwise(
    asm: str, constraints: str, args: Any, dtype: Any, is_pure: bool, pack: int
) -> Any:
    """Run the target's assembly on `pack` elements at a time.

    `dtype` is the type of the result, or a tuple of types for several. Elements narrower than 32
    bits are packed into 32-bit registers. `$0`, `$1`, ... are the results, then the arguments.
    """
    operands = stretch_all(*map(as_tensor, args))
    if operands and not is_pure:
        refuse_padding(operands[0], "assembly with side effects")
    shape = operands[0].shape if operands else ()
    elements = [as_dtype(each) for each in (dtype if isinstance(dtype, tuple) else (dtype,))]
    pack = as_int(pack, "pack")
    _check_constraints(constraints, elements, [x.dtype for x in operands], pack)
    results = [shaped(element, shape) for element in elements]
    signature = f"({ir_types(operands)}) -> ({', '.join(result._ir for result in results)})"
    head = f"tile.assembly {quote(asm)}, {quote(constraints)}({handles(operands)})"
    values = emit_many(f"{head} pack {pack}{' pure' * bool(is_pure)} : {signature}", results)
    return values if isinstance(dtype, tuple) else values[0]


def _check_constraints(
    constraints: str, results: Sequence[dtype], operands: Sequence[dtype], pack: int
) -> None:
    if pack < 1 or pack & (pack - 1):
        raise CompilationError(f"pack must be a power of two, got {pack}")

    def registers(elements: Sequence[dtype]) -> int:
        return sum(-(-pack // max(32 // element.primitive_bitwidth, 1)) for element in elements)

    letters = [each.strip() for each in constraints.split(",") if each.strip()[:1] not in "~"]
    outputs = sum(letter.startswith("=") for letter in letters)
    needed = registers(results), registers(operands)
    if (outputs, len(letters) - outputs) != needed:
        raise CompilationError(
            f"the assembly has {needed[0]} result and {needed[1]} argument registers, "
            f"but the constraints {constraints!r} name {outputs} and {len(letters) - outputs}",
            help="each value takes `pack` registers, or fewer if its elements are narrow",
        )
