"""Evaluates expressions: at once where the operands are known, and by emitting IR elsewhere."""

from __future__ import annotations

import ast
import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tegula._frontend import control, mistakes
from tegula._frontend.constants import MISSING, LocalDict
from tegula._frontend.dependencies import Dependencies
from tegula._frontend.function import KernelFunction
from tegula._frontend.merging import Mismatch, Unusable, at_run_time
from tegula._frontend.scope import find_attribute, look_up
from tegula.errors import CompilationError
from tegula.language._builder import Frame, builder, builtin
from tegula.language._casts import to
from tegula.language._constexpr import constexpr, like
from tegula.language._debug import FormattedText
from tegula.language._dot import dot
from tegula.language._loops import condition
from tegula.language._tensor import Composite, as_int, tensor, tensors_in
from tegula.language._types import int1


def _multiply_matrices(a: Any, b: Any) -> tensor:
    return dot(a, b)


def _negate(x: Any) -> Any:
    if isinstance(x, Composite) and hasattr(x, "__not__"):
        return x.__not__()
    return ~to(x, int1) if isinstance(x, tensor) else not x


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: _multiply_matrices,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: _negate,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda x, items: x in items,
    ast.NotIn: lambda x, items: x not in items,
}


def _list_entries(mapping: Any) -> tuple[Any, ...]:
    return tuple({**mapping}.items())


class _ComprehensionScope(dict[str, Any]):
    pass


class ExpressionEvaluator:
    """One call of a function. The method `_on_<Node>` handles each kind of syntax node."""

    def __init__(self, function: KernelFunction, dependencies: Dependencies, frame: Frame) -> None:
        self.function = function
        self.dependencies = dependencies
        self.frame = frame
        self.variables: control.Variables = {}
        self.declared_constants: set[str] = set()  # By an annotation without a value.
        # The variables of the comprehensions and lambdas around the present node, innermost first.
        self._scopes: tuple[control.Variables, ...] = ()

    def evaluate(self, node: ast.AST) -> Any:
        # After an error the frame stays at the node that raised it.
        outer, self.frame.node = self.frame.node, node
        handler = getattr(self, f"_on_{type(node).__name__}", None)
        if handler is None:
            raise CompilationError(
                f"a kernel cannot use Python's `{type(node).__name__}` syntax",
                help="do that on the host, and pass the result as an argument",
            )
        value = handler(node)
        self.frame.node = outer
        return value

    def operate(self, op: ast.AST, *operands: Any) -> Any:
        if isinstance(op, (ast.Is, ast.IsNot)):
            return OPERATORS[type(op)](*operands)
        return self.dependencies.apply(OPERATORS[type(op)], *operands)

    def decide(self, value: Any) -> Any:
        """A tensor as it is, and anything else as a bool."""
        value = value.condition if isinstance(value, condition) else value
        return value if isinstance(value, tensor) else self.dependencies.apply(bool, value)

    def items(self, node: ast.AST) -> Any:
        return self.dependencies.iterate(self.evaluate(node))

    @contextlib.contextmanager
    def _within(self, *scopes: control.Variables) -> Iterator[None]:
        outer, self._scopes = self._scopes, scopes
        yield
        self._scopes = outer

    def _optional(self, node: ast.AST | None) -> Any:
        return None if node is None else self.evaluate(node)

    def _sequence(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items.extend(self.items(node.value))
            else:
                items.append(self.evaluate(node))
        return tuple(items)

    def bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            (*self._scopes, self.variables)[0][target.id] = value
        elif isinstance(target, (ast.Tuple, ast.List)):
            items = tuple(self.dependencies.iterate(value))
            if len(items) != len(target.elts):
                raise CompilationError(
                    f"cannot unpack {len(items)} values into {len(target.elts)} names"
                )
            for each, item in zip(target.elts, items, strict=True):
                self.bind(each, item)
        elif isinstance(target, ast.Subscript) and isinstance(
            whole := self.evaluate(target.value), tuple
        ):
            changed = list(whole)
            changed[as_int(self.evaluate(target.slice), "a tuple's index")] = value
            self.bind(target.value, like(whole, changed))
        else:
            raise CompilationError(
                f"cannot assign to `{ast.unparse(target)}`",
                help="tiles do not change; make a new one with tl.where, or write with tl.store",
            )

    def _on_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _on_Name(self, node: ast.Name) -> Any:
        for scope in (*self._scopes, self.variables):
            if node.id in scope:
                if isinstance(value := scope[node.id], Unusable):
                    raise value.error()
                return value
        return look_up(self.function, node.id, self.dependencies)

    def _on_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.evaluate(node.value)
        if (value := find_attribute(self.dependencies, owner, node.attr)) is not MISSING:
            return value
        if node.attr == "value" and not tensors_in(owner):
            return owner
        if isinstance(owner, (int, float)) and hasattr(at_run_time(owner), node.attr):
            return getattr(at_run_time(owner), node.attr)
        raise mistakes.no_attribute(owner, node)

    def _on_NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.as_assigned(node.target, self.evaluate(node.value))
        # As in Python, it binds outside of comprehensions.
        own = (scope for scope in self._scopes if not isinstance(scope, _ComprehensionScope))
        next(own, self.variables)[node.target.id] = value
        return value

    def as_assigned(self, target: ast.expr, value: Any) -> Any:
        """`value` at run time, unless `target` has been declared a `tl.constexpr`."""
        if isinstance(target, (ast.Tuple, ast.List)) and isinstance(value, tuple):
            if len(target.elts) == len(value):
                return tuple(map(self.as_assigned, target.elts, value))
        elif isinstance(target, ast.Name) and target.id in self.declared_constants - {
            *self.variables
        }:
            return value
        return at_run_time(value)

    def _on_Tuple(self, node: ast.Tuple | ast.List) -> Any:
        return self._sequence(node.elts)

    _on_List = _on_Tuple

    def _on_Dict(self, node: ast.Dict) -> Any:
        pairs = zip(node.keys, node.values, strict=True)
        entries = LocalDict()
        for key, value in pairs:
            entries |= {self.evaluate(key): self.evaluate(value)} if key else self._entries(value)
        return entries

    def _entries(self, node: ast.expr) -> dict[Any, Any]:
        return dict(self.dependencies.apply(_list_entries, self.evaluate(node)))

    def _on_Slice(self, node: ast.Slice) -> Any:
        return slice(*map(self._optional, (node.lower, node.upper, node.step)))

    def _on_Subscript(self, node: ast.Subscript) -> Any:
        whole, key = self.evaluate(node.value), self.evaluate(node.slice)
        if isinstance(whole, (int, float)):
            whole = at_run_time(whole)
        elif isinstance(whole, tuple) and isinstance(key, tensor):
            key = as_int(key, "a tuple's index")
        elif (
            isinstance(whole, tensor) and isinstance(node.slice, ast.List) and int in map(type, key)
        ):
            raise CompilationError("a list cannot index a tile", help="use a slice, or tl.gather")
        elif hasattr(whole, "arg_names"):
            raise CompilationError(
                f"a kernel cannot launch `{ast.unparse(node.value)}` as the host does",
                help="call it as a function, or write `tl.launch(kernel, grid, *args)`",
            )
        return self.dependencies.apply(operator.getitem, whole, key)

    def _on_UnaryOp(self, node: ast.UnaryOp) -> Any:
        return self.operate(node.op, self.evaluate(node.operand))

    def _on_BinOp(self, node: ast.BinOp) -> Any:
        return self.operate(node.op, self.evaluate(node.left), self.evaluate(node.right))

    def _connect(self, operands: Iterator[Any], is_and: bool) -> Any:
        """`and` or `or`. Only a compile-time operand cuts the evaluation short."""
        combined, method = None, "logical_and" if is_and else "logical_or"
        for value in operands:
            if isinstance(value, (tensor, Composite)) and hasattr(value, method):
                left, right = (combined, value) if isinstance(value, tensor) else (value, combined)
                if isinstance(combined, Composite):
                    left, right = combined, value
                combined = value if combined is None else getattr(left, method)(right)
            elif self.decide(value) != is_and:
                return value
        return value if combined is None else combined

    def _on_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._connect(map(self.evaluate, node.values), isinstance(node.op, ast.And))

    def _on_Compare(self, node: ast.Compare) -> Any:
        for middle in node.comparators[:-1]:
            mistakes.check_precedence(middle, self.function._source)

        def links() -> Iterator[Any]:
            left = self.evaluate(node.left)
            for op, operand in zip(node.ops, node.comparators, strict=True):
                right = self.evaluate(operand)
                yield self.operate(op, left, right)
                left = right

        return self._connect(links(), is_and=True)

    def _on_IfExp(self, node: ast.IfExp) -> Any:
        test = self.decide(self.evaluate(node.test))
        if not isinstance(test, tensor):
            return self.evaluate(node.body if test else node.orelse)
        for inner in (*ast.walk(node.body), *ast.walk(node.orelse)):
            if isinstance(inner, ast.NamedExpr):
                raise CompilationError(
                    "`:=` cannot stand in one side of a run-time choice",
                    help="write an `if` statement",
                )
        try:
            return control.emit_if(
                control.as_condition(test),
                lambda: at_run_time(self.evaluate(node.body)),
                lambda: at_run_time(self.evaluate(node.orelse)),
            )
        except Mismatch as mismatch:
            raise CompilationError(
                f"one side of this choice is {mismatch.first}, and the other {mismatch.second}",
                help="give them one type and shape, or use tl.where",
            ) from None

    def _on_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Any:
        def expand(loops: Sequence[ast.comprehension]) -> Iterator[Any]:
            if not loops:
                yield self.evaluate(node.elt)
                return
            for item in self.items(loops[0].iter):
                builder().step()
                self.bind(loops[0].target, item)
                if all(self.decide(self.evaluate(test)) for test in loops[0].ifs):
                    yield from expand(loops[1:])

        with self._within(_ComprehensionScope(), *self._scopes):
            return tuple(expand(node.generators))

    _on_GeneratorExp = _on_ListComp

    def _on_Lambda(self, node: ast.Lambda) -> Any:
        if node.args.kwonlyargs or node.args.kwarg or node.args.vararg or node.args.posonlyargs:
            raise CompilationError(
                "a lambda in a kernel takes only plain parameters",
                help="write a @tegula.jit function instead",
            )
        names, scopes = [argument.arg for argument in node.args.args], self._scopes
        defaults = dict(zip(names[::-1], self._sequence(node.args.defaults)[::-1], strict=False))

        @builtin
        def call(*args: Any, **kwargs: Any) -> Any:
            builder().step()
            given = dict(zip(names, args, strict=False)) | kwargs
            if len(given) != len(args) + len(kwargs) or {*defaults, *given} != {*names}:
                raise CompilationError(
                    f"these {len(args) + len(kwargs)} arguments do not fit the lambda",
                    help=f"its parameters are {', '.join(names) or 'none'}",
                )
            with self._within(defaults | given, *scopes):
                return self.evaluate(node.body)

        return call

    def _on_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return FormattedText.of(list(map(self.evaluate, node.values)))

    def _on_FormattedValue(self, node: ast.FormattedValue) -> Any:
        value = self.evaluate(node.value)
        if isinstance(value, tensor):
            return ast.unparse(node.value), value
        if node.conversion >= 0:
            value = self.dependencies.apply(repr if chr(node.conversion) in "ra" else str, value)
        return self.dependencies.apply(format, value, self._optional(node.format_spec) or "")

    def _on_Call(self, node: ast.Call) -> Any:
        return self.call(self.evaluate(node.func), node)

    def call(self, callee: Any, node: ast.Call) -> Any:
        args = self._sequence(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            if keyword.arg is None:
                kwargs |= self._entries(keyword.value)
            else:
                kwargs[keyword.arg] = self.evaluate(keyword.value)
        return builder().call(callee, args, kwargs)

    def is_constexpr_annotation(self, node: ast.expr) -> bool:
        if "constexpr" in ast.unparse(node):
            return True
        return (
            isinstance(node, ast.Name)
            and self.function._defined.__globals__.get(node.id) is constexpr
        )
