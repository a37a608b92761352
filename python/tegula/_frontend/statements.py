"""Runs a function's statements."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from tegula._frontend import control
from tegula._frontend.control import IN_FUNCTION, IN_ITERATION, IN_LOOP, RESULT, Variables
from tegula._frontend.expressions import ExpressionEvaluator
from tegula._frontend.merging import Unusable, at_run_time
from tegula.errors import CompilationError
from tegula.language import _debug, _loops
from tegula.language._builder import builder
from tegula.language._tensor import as_result, tensor


@functools.lru_cache(maxsize=1024)
def _assigned_names(loop: ast.For | ast.While) -> frozenset[str]:
    names = set()
    for node in ast.walk(loop):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, ast.Subscript):
                node = node.value
            if isinstance(node, ast.Name):
                names.add(node.id)
    return frozenset(names)


def _test_inside(loop: ast.While) -> ast.While:
    """The same loop with its test in its body, which can then see what the test assigns."""
    leave = ast.If(loop.test, [], [ast.copy_location(ast.Break(), loop.test)])
    always = ast.copy_location(ast.Constant(True), loop.test)
    return ast.copy_location(
        ast.While(always, [ast.copy_location(leave, loop), *loop.body], []), loop
    )


class FunctionEvaluator(ExpressionEvaluator):
    def run(self, arguments: Variables) -> Any:
        """Run the function's body, and return its result, which is zero where it has none."""
        tree = self.function._source.tree
        self._at_returns: list[Variables] = []
        after = self._run_block(tree.body, arguments | {IN_FUNCTION: True})
        self._close_variables()
        return after.get(RESULT)

    def _close_variables(self) -> None:
        """A lambda that outlives the call can read those variables that all ways out agree on."""
        self.variables = {
            name: value
            if all(left.get(name) is value for left in self._at_returns)
            else Unusable(
                f"`{name}` depends on where the function that made this lambda returned",
                help="pass it to the lambda as an argument",
            )
            for name, value in self.variables.items()
        }

    def _run_block(self, statements: Sequence[ast.stmt], variables: Variables) -> Variables:
        self.variables = variables
        flag = IN_ITERATION if IN_ITERATION in variables else IN_FUNCTION
        for done, statement in enumerate(statements, 1):
            builder().step()
            builder().rules.statements += 1
            self.evaluate(statement)
            if self.variables[flag] is not True and done < len(statements):
                rest = self._body(statements[done:])
                outer, self.frame.node = self.frame.node, statement
                self.variables = control.while_flag_holds(self.variables, flag, rest)
                self.frame.node = outer
                break
        return self.variables

    def _body(self, statements: Sequence[ast.stmt]) -> control.Body:
        return functools.partial(self._run_block, statements)

    def _on_Pass(self, node: ast.Pass) -> None:
        pass

    def _on_Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Call):
            self.evaluate(node.value)
            return
        self.frame.node = node.value
        callee = self.evaluate(node.value.func)
        if advice := getattr(callee, "_must_use_result", None):
            raise CompilationError(
                f"the result of `{ast.unparse(node.value.func)}` is not used",
                help=advice if isinstance(advice, str) else "assign it to a variable",
            )
        self.call(callee, node.value)

    def _on_Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.bind(target, self.as_assigned(target, value))

    def _on_AnnAssign(self, node: ast.AnnAssign) -> None:
        is_constant = self.is_constexpr_annotation(node.annotation)
        if node.value is not None:
            value = self.evaluate(node.value)
            self.bind(node.target, value if is_constant else at_run_time(value))
        elif is_constant and isinstance(node.target, ast.Name):
            self.declared_constants.add(node.target.id)
            self.variables.pop(node.target.id, None)

    def _on_AugAssign(self, node: ast.AugAssign) -> None:
        value = self.operate(node.op, self.evaluate(node.target), self.evaluate(node.value))
        self.bind(node.target, at_run_time(value))

    def _on_Assert(self, node: ast.Assert) -> None:
        test = self.decide(self.evaluate(node.test))
        _debug.device_assert(test, self._optional(node.msg) or ast.unparse(node.test))

    def _on_Raise(self, node: ast.Raise) -> None:
        raise CompilationError(
            f"the kernel raises {self._optional(node.exc)!r}",
            help="`raise` acts while compiling; check run-time values with tl.device_assert",
        )

    def _clear(self, flags: Iterable[str]) -> None:
        self.variables.update({flag: False for flag in flags if flag in self.variables})

    def _on_Return(self, node: ast.Return) -> None:
        self.variables[RESULT] = as_result(self._optional(node.value))
        self._clear(control.FLAGS)
        self._at_returns.append(dict(self.variables))

    def _on_Break(self, node: ast.Break) -> None:
        self._clear((IN_LOOP, IN_ITERATION))

    def _on_Continue(self, node: ast.Continue) -> None:
        self._clear((IN_ITERATION,))

    def _on_If(self, node: ast.If) -> None:
        test = self.decide(self.evaluate(node.test))
        if not isinstance(test, tensor):
            self._run_block(node.body if test else node.orelse, self.variables)
            return
        self.frame.node = node.test
        condition = control.as_condition(test)
        self.frame.node = node
        branches = self._body(node.body), self._body(node.orelse)
        self.variables = control.branch(self.variables, condition, *branches)

    def _on_With(self, node: ast.With) -> None:
        managers = []
        for item in node.items:
            managers.append(self.evaluate(item.context_expr))
            entered = builder().call_python(managers[-1].__enter__, (), {})
            if item.optional_vars:
                self.bind(item.optional_vars, entered)
        flags = [self.variables.get(flag) for flag in control.FLAGS]
        self._run_block(node.body, self.variables)
        if any(map(operator.is_not, flags, map(self.variables.get, control.FLAGS))):
            raise CompilationError(
                "a kernel cannot leave a `with` early", help="let its block run to the end"
            )
        for manager in reversed(managers):
            builder().call_python(manager.__exit__, (None, None, None), {})

    def _refuse_else(self, node: ast.For | ast.While) -> None:
        if node.orelse:
            raise CompilationError(
                "a loop in a kernel cannot have an `else`", help="set a variable before `break`"
            )

    def _on_While(self, node: ast.While) -> None:
        def test(variables: Variables) -> Any:
            self.variables = variables
            return self.decide(self.evaluate(node.test))

        self._refuse_else(node)
        if any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node.test)):
            node = _test_inside(node)
        body = self._body(node.body)
        self.variables = control.while_loop(self.variables, _assigned_names(node), test, body)

    def _on_For(self, node: ast.For) -> None:
        self._refuse_else(node)
        items = self.items(node.iter)
        if not isinstance(items, _loops.range):
            self._unroll(node, items)
        elif isinstance(node.target, ast.Name):
            self.variables = control.for_loop(
                self.variables, _assigned_names(node), node.target.id, items, self._body(node.body)
            )
        else:
            raise CompilationError(
                "a loop over a range has one variable",
                help="write `for i in range(...)`, and compute the others from `i`",
            )

    def _unroll(self, node: ast.For, items: Iterable[Any]) -> None:
        def iteration(item: Any, variables: Variables) -> Variables:
            self.variables = control.enter_iteration(variables)
            self.bind(node.target, item)
            return self._run_block(node.body, self.variables)

        before = self.variables
        variables = control.enter_iteration(before)
        for item in items:
            if variables[IN_LOOP] is False:
                break
            variables = control.while_flag_holds(
                variables, IN_LOOP, functools.partial(iteration, item)
            )
        self.variables = control.leave_loop(before, variables)
