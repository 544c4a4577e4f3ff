"""A number type for numba: ROWS by LANES floats that stay in vector registers.

No vectoriser finds such blocks in loops, and they are what keeps a processor's multipliers busy.
LLVM splits them to fit whatever processor it compiles for. Nothing here checks an index.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

ROWS, LANES = 6, 16

# Its own annotations count the typing context among the arguments of a call.
intrinsic: Callable[[Any], Any] = extending.intrinsic

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ROWS = ir.ArrayType(_VECTOR, ROWS)


class _TileType(types.Type):
    pass


_TILE = _TileType("tile")


@register_model(_TileType)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _ROWS)  # type: ignore[no-untyped-call]


def _by_row(builder: Any, make: Callable[..., Any], *tiles: Any) -> Any:
    rows = zip(*(cgutils.unpack_tuple(builder, tile, ROWS) for tile in tiles), strict=True)
    return cgutils.pack_array(builder, [make(*vectors) for vectors in rows])


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


def _places(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Pointers to `matrix[row : row + ROWS, column]`, from the first three arguments."""
    kind, (matrix, row, column, *_) = signature.args[0], arguments
    matrix = context.make_array(kind)(context, builder, matrix)
    length = builder.extract_value(matrix.shape, 1)
    starts = (builder.mul(builder.add(row, row.type(each)), length) for each in range(ROWS))
    return [builder.gep(builder.gep(matrix.data, [start]), [column]) for start in starts]


def _as_vector(builder: Any, place: Any) -> Any:
    return builder.bitcast(place, _VECTOR.as_pointer())


def _reading(read: Callable[[Any, list[Any]], list[Any]]) -> Any:
    """Makes a function of (matrix, row, column). The matrix is float32, in C order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = _places(context, builder, signature, arguments)
        return cgutils.pack_array(builder, read(builder, places))

    return intrinsic(lambda _, matrix, row, column: (_TILE(matrix, *_INDICES), generate))


def _vector_at(builder: Any, place: Any) -> Any:
    return builder.load(_as_vector(builder, place), align=4)


_INDICES = (types.intp, types.intp)
#: matrix[row : row + ROWS, column : column + LANES]
load = _reading(lambda builder, places: [_vector_at(builder, each) for each in places])
#: matrix[row, column : column + LANES], in every row
across = _reading(lambda builder, places: [_vector_at(builder, places[0])] * ROWS)


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, tile: Any) -> Any:
    """Write a tile to matrix[row : row + ROWS, column : column + LANES]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for number, place in enumerate(_places(context, builder, signature, arguments)):
            vector = builder.extract_value(arguments[3], number)
            builder.store(vector, _as_vector(builder, place), align=4)

    return types.void(matrix, *_INDICES, _TILE), generate


@intrinsic
def filled(_: Any, number: Any) -> Any:
    """Return a tile with one number in every place."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return cgutils.pack_array(builder, [_spread(builder, arguments[0])] * ROWS)

    return _TILE(types.float32), generate


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, vectors)


def _calling(name: str) -> Callable[..., Any]:
    return lambda _, builder, __, tiles: _by_row(builder, partial(_call, builder, name), *tiles)


#: a * b + c, rounded once where the processor can
multiply_add = intrinsic(lambda _, a, b, c: (_TILE(a, b, c), _calling("fmuladd")))
rounded = intrinsic(lambda _, tile: (_TILE(tile), _calling("rint")))


@intrinsic
def add_scaled(_: Any, matrix: Any, row: Any, column: Any, tiles: Any, sums: Any) -> Any:
    """Return each sum, plus its tile with the rows times matrix[row : row + ROWS, column].

    It goes row by row through all the tiles, so that one factor is held at a time. Tile by tile,
    LLVM holds all six, and four sums no longer fit in 32 registers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms, totals = (cgutils.unpack_tuple(builder, each) for each in arguments[3:])
        for number, place in enumerate(_places(context, builder, signature, arguments)):
            factor = _spread(builder, builder.load(place))
            for at, tile in enumerate(terms):
                term, total = (builder.extract_value(each, number) for each in (tile, totals[at]))
                total = _call(builder, "fmuladd", factor, term, total)
                totals[at] = builder.insert_value(totals[at], total, number)
        return cgutils.pack_array(builder, totals)

    return sums(matrix, *_INDICES, tiles, sums), generate


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: _TILE if a == b == _TILE else None)
    lower_builtin(operation, _TILE, _TILE)(
        lambda _, builder, __, tiles: _by_row(builder, getattr(builder, instruction), *tiles)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
