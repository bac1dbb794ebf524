"""Ways to tell the compiler what belongs in registers."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .vectors import Planes


@intrinsic
def with_registers(typing: Any, plane: Any, registers: Any) -> Any:
    """The same plane, seen through vectors of another width."""
    if not isinstance(registers, types.IntegerLiteral):
        return None
    widened = Planes(plane.dtype, plane.ndim, registers.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.nrt.incref(builder, plane, args[0])
        return args[0]

    return widened(plane, registers), generate


@intrinsic
def private_copy(typing: Any, table: Any, length: Any) -> Any:
    """The start of a table's first row. No store can reach the copy, so loops read it only once.

    It lasts only as long as the function that made it.
    """
    if not isinstance(length, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        copy = context.make_array(table)(context, builder, args[0])
        count = cgutils.intp_t(length.literal_value)
        memory = cgutils.alloca_once(builder, copy.data.type.pointee, count)
        cgutils.memcpy(builder, memory, copy.data, count)
        copy.data, copy.meminfo = memory, copy.meminfo.type(None)
        return copy._getvalue()

    return table(table, length), generate
