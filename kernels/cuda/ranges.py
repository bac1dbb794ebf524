"""A step of ``range`` with no branch.

numba-cuda advances a range only while it lasts. NVIDIA's compiler then finds no loop counter: it
unrolls nothing, and spends about 14 instructions on each turn. The values are the same either way,
so other kernels in the process are none the worse.
"""

from __future__ import annotations

from typing import Any

from numba.cuda import cgutils, types
from numba.cuda.core.imputils import RefType, iternext_impl
from numba.cuda.cpython.rangeobj import registry


def advance(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    state = cgutils.create_struct_proxy(signature.args[0])(context, builder, args[0])
    left, value = builder.load(state.count), builder.load(state.iter)
    result.set_valid(builder.icmp_signed(">", left, left.type(0)))
    result.yield_(value)
    builder.store(builder.sub(left, left.type(1), flags=["nsw"]), state.count)
    builder.store(builder.add(value, state.step, flags=["nsw"]), state.iter)


def install() -> None:
    registry.lower("iternext", types.range_iter64_type)(iternext_impl(RefType.BORROWED)(advance))
