"""Rewrite a CUDA schedule as a generator for one thread, which Numba compiles for the CPU.

The generator yields wherever the thread would wait for others: a positive number at a barrier of
the block, a negative one at an operation of the warp, and zero at its end.

A generator cannot yield from a function that it calls. So a helper that uses ``cuda.*`` is pasted
into its caller. It must end with its only ``return``, take positional arguments, and be called from
an assignment or a plain statement.
"""

import ast
import inspect
import itertools
import textwrap
from functools import cache

from . import cuda_meanings

REGISTERS = ("threadIdx", "blockIdx", "blockDim", "gridDim")


def as_generator(schedule):
    """The generator function, and code that gives the shape and type of each shared array.

    After the schedule's own arguments it takes `REGISTERS`, a `Seat`, and the shared arrays.
    """
    scope = {**names_seen_by(schedule), "_meanings": cuda_meanings}
    function = _parsed(schedule)
    _HelperPaster(scope).generic_visit(function)
    rewriter = _CudaRewriter()
    rewriter.visit(function)
    function.body.append(ast.Expr(_expression("(yield 0)")))
    shared_names = [f"shared_{index}" for index in range(len(rewriter.shared))]
    function.args.args += map(ast.arg, [*REGISTERS, "_seat", *shared_names])
    exec(ast.unparse(ast.fix_missing_locations(function)), scope)
    return scope[function.name], rewriter.shared


def names_seen_by(function):
    return {**function.__globals__, **inspect.getclosurevars(function).nonlocals}


def _parsed(function):
    tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    tree.decorator_list = []
    return tree


def _expression(text):
    return ast.parse(text, mode="eval").body


@cache
def _uses_cuda(function):
    """Whether a function names ``cuda``, or calls one that does."""
    if not function.__module__.startswith(("gpuanom.kernels.cuda.", "tests.")):
        return False
    used = inspect.getclosurevars(function)
    names = {**used.globals, **used.nonlocals}
    return "cuda" in names or any(_uses_cuda(x) for x in names.values() if inspect.isfunction(x))


class _HelperPaster(ast.NodeTransformer):
    """Put the statements of each helper that uses ``cuda.*`` before the statement that calls it."""

    def __init__(self, scope):
        self.scope = scope
        self.copies = itertools.count()
        self.pasted = None  # a list, while a plain statement is being visited

    def visit_plain_statement(self, node):
        self.pasted = pasted = []
        self.generic_visit(node)
        self.pasted = None
        return [*self.generic_visit(ast.Module(pasted, [])).body, node]

    visit_Assign = visit_AugAssign = visit_Expr = visit_plain_statement

    def visit_Call(self, node):
        self.generic_visit(node)
        helper = self.scope.get(ast.unparse(node.func))
        if not (inspect.isfunction(helper) and _uses_cuda(helper)):
            return node
        assert self.pasted is not None, f"assign the result of {helper.__name__} to a name first"
        function = self.with_own_names(helper)
        for parameter, value in zip(function.args.args, node.args, strict=True):
            self.pasted.append(ast.Assign([ast.Name(parameter.arg, ast.Store())], value))
        *statements, last = function.body
        if not isinstance(last, ast.Return):
            statements.append(last)
        returns = [x for each in statements for x in ast.walk(each) if isinstance(x, ast.Return)]
        assert not returns, f"{helper.__name__} may return only at its end"
        self.pasted += statements
        result = f"{function.name}_result"
        value = last.value if isinstance(last, ast.Return) else ast.Constant(None)
        self.pasted.append(ast.Assign([ast.Name(result, ast.Store())], value))
        return ast.Name(result, ast.Load())

    def with_own_names(self, helper):
        """The helper's tree, with a prefix on each name so that none is also the caller's."""
        function = _parsed(helper)
        prefix = f"copy{next(self.copies)}_"
        seen = names_seen_by(helper)
        self.scope.update({prefix + name: value for name, value in seen.items()})
        names = {*seen, *helper.__code__.co_varnames} - {"cuda"}
        for node in ast.walk(function):
            if isinstance(node, ast.Name) and node.id in names:
                node.id = prefix + node.id
            elif isinstance(node, ast.arg):
                node.arg = prefix + node.arg
        function.name = prefix + function.name
        return function


class _CudaRewriter(ast.NodeTransformer):
    def __init__(self):
        self.shared = []
        self.waits = itertools.count(1)

    def visit_Attribute(self, node):
        match ast.unparse(node).split("."):
            case ["cuda", register, axis] if register in REGISTERS:
                return _expression(f"{register}[{'xy'.index(axis)}]")
            case ["cuda", "laneid"]:
                return _expression("_seat.thread % _meanings.WARP")
        return self.generic_visit(node)

    def visit_Call(self, node):
        self.generic_visit(node)
        args = [ast.unparse(arg) for arg in node.args]
        listed = ", ".join(args)
        match ast.unparse(node.func).split("."):
            case ["cuda", "syncthreads"]:
                return _expression(f"(yield {next(self.waits)})")
            case ["cuda", "syncwarp"]:
                return _expression(f"(yield -{next(self.waits)})")
            case ["cuda", "shared", "array"]:
                self.shared.append(listed)
                return _expression(f"shared_{len(self.shared) - 1}")
            case ["cuda", "local", "array"]:
                return _expression(f"_meanings.local_array({listed})")
            case ["cuda", "atomic", name]:
                return _expression(f"_meanings.atomic_{name}({listed})")
            case ["cuda", name] if name.endswith("_sync"):
                mask, value, *others = args
                offered = f"_meanings.offer(_seat, {mask}, {value}), (yield -{next(self.waits)})"
                return _expression(f"_meanings.{name}(_seat, ({offered})[0], {', '.join(others)})")
            case ["cuda", name] if name.startswith("syncthreads_"):
                offered = f"_meanings.vote(_seat, {listed}), (yield {next(self.waits)})"
                return _expression(f"_meanings.{name}(_seat, ({offered})[0])")
        return node
