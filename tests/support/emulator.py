"""Run a CUDA kernel's own source on the CPU, through its real launcher.

Each thread becomes a compiled generator that yields at its barriers, and runs alone from one to
the next. So a missing barrier reads stale or poisoned shared memory, threads that part ways are
caught, and every access is bounds-checked. ``cuda.*`` must appear only in the kernel's own body,
and there are no warp operations.
"""

import ast
import inspect
import itertools
import sys
import textwrap
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest import mock

import numba
import numpy as np
from gpuanom.kernels.cpu import target as cpu
from gpuanom.kernels.cpu.vectors import Planes, Vector
from gpuanom.kernels.cuda import target as gpu
from numba.extending import overload

from gpuanom.kernels import lanes

POISON = 1e30
_REGISTERS = ("threadIdx", "blockIdx", "blockDim", "gridDim")
_launches = itertools.count()


@contextmanager
def emulating(launch=None):
    """Send every CUDA launch here, or to `launch`, and poison what the launchers allocate."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(gpu.Kernel, "launch", launch or _launch))
        for name, module in list(sys.modules.items()):
            if name.startswith("gpuanom.kernels.cuda.") and hasattr(module, "empty"):
                stack.enter_context(mock.patch.object(module, "empty", _poisoned))
        yield


def _poisoned(shape, like):
    return np.full(shape, POISON, like.dtype)


def _launch(kernel, blocks, *args):
    thread, shared_arrays = _threadwise(kernel.schedule)
    named = dict(zip(inspect.signature(kernel.schedule).parameters, args, strict=True))
    layouts = [eval(code, {**kernel.schedule.__globals__, **named}) for code in shared_arrays]
    args = [np.require(x, requirements="W") if isinstance(x, np.ndarray) else x for x in args]
    places = [(x, y) for y in range(kernel.block[1]) for x in range(kernel.block[0])]
    backwards = next(_launches)
    for block in range(blocks):
        shared = [np.full(shape, _poison_for(dtype), dtype) for shape, dtype in layouts]
        geometry = (block, 0), kernel.block, (blocks, 1)
        # A race shows in only one of the two orders.
        order = places[:: -1 if (block + backwards) % 2 else 1]
        threads = [thread(*args, place, *geometry, *shared) for place in order]
        while (barriers := {next(each, 0) for each in threads}) != {0}:
            assert len(barriers) == 1, f"threads wait at different barriers: {barriers}"


def _poison_for(dtype):
    return POISON if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max


class _AsGenerator(ast.NodeTransformer):
    def __init__(self):
        self.shared, self.barriers = [], itertools.count(1)

    def visit_Attribute(self, node):
        match ast.unparse(node).split("."):
            case ["cuda", register, axis] if register in _REGISTERS:
                return _expression(f"{register}[{'xy'.index(axis)}]")
        return self.generic_visit(node)

    def visit_Call(self, node):
        match ast.unparse(node.func):
            case "cuda.syncthreads":
                return _expression(f"(yield {next(self.barriers)})")
            case "cuda.shared.array":
                self.shared.append(", ".join(map(ast.unparse, node.args)))
                return _expression(f"shared_{len(self.shared) - 1}")
        return self.generic_visit(node)


def _expression(text):
    return ast.parse(text, mode="eval").body


@cache
def _threadwise(schedule):
    for primitive in lanes.PRIMITIVES:
        _give_one_lane_meaning(primitive)
    for shared in [*lanes.BODIES, gpu.pieces]:
        cpu.inlined(shared)
    function = ast.parse(textwrap.dedent(inspect.getsource(schedule))).body[0]
    function.decorator_list = []
    rewriter = _AsGenerator()
    rewriter.visit(function)
    function.body.append(ast.Expr(_expression("(yield 0)")))
    extra = [*_REGISTERS, *(f"shared_{index}" for index in range(len(rewriter.shared)))]
    function.args.args += map(ast.arg, extra)
    scope = dict(schedule.__globals__)
    exec(ast.unparse(ast.fix_missing_locations(function)), scope)
    return numba.njit(scope[function.name], boundscheck=True, error_model="numpy"), rewriter.shared


@cache
def _give_one_lane_meaning(primitive):
    @overload(primitive, target="cpu", strict=False, jit_options={"boundscheck": True})
    def _(*args):
        return None if isinstance(args[0], Planes | Vector) else primitive
