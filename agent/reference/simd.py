"""A vector of 64 float32 numbers for numba, which has no such type. It is to a twin as `tl` is to a kernel.

One holds a layer's units, or a distribution's atoms. `+ - * /`, `<`, `>` and `!=` work on each element,
and a plain number stands for 64 of itself. LLVM maps them onto the CPU's registers, however wide those are.
Its automatic vectorising is no substitute: that keeps sums in memory, and is far slower to compile.
Nothing here checks an index, or counts one from the end.

Each `@intrinsic` is given its arguments' types, and returns its signature and a function that emits its code.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

Vector: TypeAlias = Any
WIDTH = 64
intrinsic: Any = extending.intrinsic  # its annotation would count the typing context among the arguments

_INT, _WORD = ir.IntType(32), ir.IntType(WIDTH)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(_INT, WIDTH)
_CACHE_LINE = 64  # bytes


class VectorType(types.Type):
    def __init__(self, name: str, in_llvm: ir.VectorType) -> None:
        super().__init__(name)
        self.in_llvm = in_llvm


register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.in_llvm))
_VECTOR, _MASK = VectorType("vector", _FLOATS), VectorType("mask", ir.VectorType(ir.IntType(1), WIDTH))


def _on_vectors(emit: Callable[..., Any]) -> Callable[..., Any]:
    """numba's code generator for `emit(builder, *vectors)`. A number is repeated to make a vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def widened(value: Any, kind: Any) -> Any:
            if isinstance(kind, VectorType):
                return value
            number = context.cast(builder, value, kind, types.float32)
            one = builder.insert_element(_FLOATS(None), number, _INT(0))
            return builder.shuffle_vector(one, one, _INTS(None))

        return emit(builder, *map(widened, arguments, signature.args))

    return generate


def _define(operation: Any, result: VectorType, emit: Callable[..., Any]) -> None:
    type_callable(operation)(lambda _: lambda a, b: result if _VECTOR in (a, b) else None)
    for operands in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(operation, *operands)(_on_vectors(emit))


for _name, _emit in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _VECTOR, getattr(ir.IRBuilder, _emit))
    _define(getattr(operator, f"i{_name}"), _VECTOR, getattr(ir.IRBuilder, _emit))
_define(operator.lt, _MASK, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define(operator.gt, _MASK, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define(operator.ne, _MASK, lambda builder, a, b: builder.fcmp_unordered("!=", a, b))
type_callable(operator.getitem)(lambda _: lambda vector, k: types.float32 if vector == _VECTOR else None)
lower_builtin(operator.getitem, VectorType, types.Integer)(
    lambda _, builder, __, arguments: builder.extract_element(*arguments)
)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _elementwise(name: str) -> Callable[..., Any]:
    name = f"llvm.{name}.v{WIDTH}f32"
    return _on_vectors(lambda builder, *vectors: _call(builder, name, _FLOATS, *vectors))


@intrinsic
def full(_: Any, number: Any) -> Any:
    return _VECTOR(number), _on_vectors(lambda _, vector: vector)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, as one instruction if the CPU has it."""
    return _VECTOR(a, b, c), _elementwise("fmuladd")


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return _VECTOR(x), _elementwise("sqrt")


@intrinsic
def absolute(_: Any, x: Any) -> Any:
    return _VECTOR(x), _elementwise("fabs")


@intrinsic
def floor(_: Any, x: Any) -> Any:
    return _VECTOR(x), _elementwise("floor")


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    return _VECTOR(mask, a, b), _on_vectors(ir.IRBuilder.select)


@intrinsic
def with_exponent(_: Any, x: Any) -> Any:
    """The powers of two whose biased exponents are these floats' lowest bits."""

    def emit(builder: Any, x: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(x, _INTS), _INTS([23] * WIDTH)), _FLOATS)

    return _VECTOR(x), _on_vectors(emit)


def _pick(builder: Any, a: Any, b: Any, elements: Iterable[int]) -> Any:
    """A vector of those elements of `a` and then `b`."""
    elements = list(elements)
    return builder.shuffle_vector(a, b, ir.VectorType(_INT, len(elements))(elements))


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    """It combines the two halves until one element is left, so the order is the same on any CPU."""

    def emit(builder: Any, x: Any) -> Any:
        while half := x.type.count // 2:
            low, high = (_pick(builder, x, x, range(first, first + half)) for first in (0, half))
            x = combine(builder, low, high)
        return builder.extract_element(x, _INT(0))

    return _on_vectors(emit)


@intrinsic
def total(_: Any, x: Any) -> Any:
    return types.float32(x), _reduction(ir.IRBuilder.fadd)


@intrinsic
def largest(_: Any, x: Any) -> Any:
    def larger(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return types.float32(x), _reduction(larger)


@intrinsic
def cumsum(_: Any, x: Any) -> Any:
    """By Sklansky's scan: in ever longer runs, each element of the second half adds the last of the first."""

    def emit(builder: Any, x: Any) -> Any:
        for half in (1, 2, 4, 8, 16, 32):
            lasts = (k - k % half - 1 if k & half else WIDTH + k for k in range(WIDTH))
            x = builder.fadd(x, _pick(builder, x, _FLOATS([-0.0] * WIDTH), lasts))
        return x

    return _VECTOR(x), _on_vectors(emit)


@intrinsic
def as_bits(_: Any, mask: Any) -> Any:
    """An integer whose bit k is the mask's element k."""
    return types.int64(mask), _on_vectors(lambda builder, mask: builder.bitcast(mask, _WORD))


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set; 64 if none is."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.uint64(types.int64), generate


def _address(context: Any, builder: Any, kinds: Any, array: Any, index: Any) -> Any:
    """Of `array[index]`, where the index is a number or a tuple. Axes that it leaves out are at 0."""
    pairs = [(index, kinds[1])]
    if isinstance(kinds[1], types.Tuple | types.UniTuple):
        pairs = list(zip(cgutils.unpack_tuple(builder, index), kinds[1].types, strict=True))
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    indices += [cgutils.intp_t(0)] * (kinds[0].ndim - len(indices))
    array = context.make_array(kinds[0])(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kinds[0], array, indices)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The 64 numbers that lie side by side from `array[index]` on. The array is of float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature.args, *arguments)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return (_VECTOR(array, index), generate) if array.dtype == types.float32 else None


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature.args, *arguments[:2])
        builder.store(arguments[2], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return (types.void(array, index, _VECTOR), generate) if array.dtype == types.float32 else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature.args, *arguments), cgutils.voidptr_t)
        read, nearest_cache, data = _INT(0), _INT(3), _INT(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, nearest_cache, data)

    return types.void(array, index), generate


def _on_stack(dtype: Any, dimensions: int) -> Any:
    kind = types.Array(dtype, dimensions, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sizes, strides = cgutils.unpack_tuple(builder, arguments[0]), [cgutils.intp_t(dtype.bitwidth // 8)]
        for size in reversed(sizes):
            strides.insert(0, builder.mul(strides[0], size))
        data = builder.alloca(ir.IntType(8), strides[0])
        data.align = _CACHE_LINE
        data = builder.bitcast(data, context.get_data_type(dtype).as_pointer())
        array = context.make_array(kind)(context, builder)
        return populate_array(array, data, sizes, strides[1:], strides[-1], meminfo=None)._getvalue()

    return kind(types.StarArgUniTuple(types.intp, dimensions)), generate


@intrinsic
def floats(_: Any, *shape: Any) -> Any:
    """An empty float32 array on the stack. It lasts for the call: never return it, nor make it in a loop."""
    return _on_stack(types.float32, len(shape))


@intrinsic
def integers(_: Any, *shape: Any) -> Any:
    """The same, of int64."""
    return _on_stack(types.int64, len(shape))
