"""What CPU schedules need besides lanes: buffers, hints about the cache, and transposition."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from .vectors import CACHE_LINE, INT32, Place, Planes, Vector, call_llvm, integers_of


@intrinsic
def scratch(typing: Any, like: Any, rows: Any, cols: Any) -> Any:
    """An uninitialised plane whose rows are padded to whole vectors and cache lines.

    Unlike ``np.empty``, it lets the compiler see a constant shape.
    """
    kind, itemsize = like.copy(ndim=2), Vector(like).itemsize
    unit = max(Vector(like).width * itemsize, CACHE_LINE)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        intp = cgutils.intp_t
        row_bytes = builder.add(builder.mul(args[2], intp(itemsize)), intp(unit - 1))
        # An odd number of lines to a row spreads a column over all of the cache's sets.
        row_bytes = builder.or_(builder.and_(row_bytes, intp(-unit)), intp(CACHE_LINE))
        size = builder.mul(args[1], row_bytes)
        memory = context.nrt.meminfo_alloc_aligned(builder, size, CACHE_LINE)
        plane = context.make_array(kind)(context, builder)
        populate_array(
            plane,
            data=builder.bitcast(context.nrt.meminfo_data(builder, memory), plane.data.type),
            shape=args[1:],
            strides=[row_bytes, intp(itemsize)],
            itemsize=intp(itemsize),
            meminfo=memory,
        )
        return plane._getvalue()

    return kind(like, types.intp, types.intp), generate


@intrinsic
def prefetch(typing: Any, plane: Any, row: Any, col: Any) -> Any:
    """Start fetching an element's cache line. The element need not exist."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = Place(context, builder, signature, args)
        hints = INT32(0), INT32(2), INT32(1)  # to read, into the second level, data
        call_llvm(builder, "llvm.prefetch.p0", place.vector, ir.VoidType(), place.element, *hints)
        return context.get_dummy_value()

    return types.none(plane, types.intp, types.intp), generate


@intrinsic
def transpose_square(typing: Any, source: Any, row: Any, col: Any, target: Any) -> Any:
    """Transpose the square of vectors at (row, 0) of `source` to (col, row) of `target`."""
    width = Vector(source).width
    half = width // 2

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def places(plane: Any, top: Any, left: Any) -> list[Place]:
            rows = (builder.add(top, top.type(down)) for down in range(width))
            return [Place(context, builder, signature, (plane, row, left)) for row in rows]

        square = [place.load() for place in places(args[0], args[1], args[1].type(0))]
        # Interleaving the two halves log2(width) times is a transposition.
        picks = [
            integers_of(start + lane // 2 + lane % 2 * width for lane in range(width))
            for start in (0, half)
        ]
        for _ in range(width.bit_length() - 1):
            pairs = zip(square[:half], square[half:], strict=True)
            square = [builder.shuffle_vector(a, b, pick) for a, b in pairs for pick in picks]
        for value, place in zip(square, places(args[3], args[2], args[1]), strict=True):
            place.store(value)
        return context.get_dummy_value()

    return types.none(source, types.intp, types.intp, source), generate


@intrinsic
def shifted_in(typing: Any, earlier: Any, vector: Any) -> Any:
    """Each lane's left neighbour. The first lane's is the last of `earlier`."""
    picks = integers_of(range(vector.width - 1, 2 * vector.width - 1))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.shuffle_vector(*args, picks)

    return vector(earlier, vector), generate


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
