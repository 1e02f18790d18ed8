"""Writing a computation as a graph of ONNX's standard operators, in NumPy's manner.

A part's *tensor form* is a function of `Tensor`s, in a file named `*_graph.py` beside its kernel.
Calling it inside `with Scope()` records nodes, which `core/onnx_file.py` writes out. Numbers are
float32 and counts are int64. A runtime pays for each node, so forms use few and large ones.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from lineament.core.arrays import Array
from lineament.core.errors import ModelError

OPSET = 18
# Bytes from which a constant is kept once, in the outermost graph. Smaller ones stay beside their
# users, since ONNX Runtime lays a convolution's weights out for speed only if they are there.
_SHARED = 4096
_END = np.iinfo(np.int64).max
_scope: ContextVar["Scope"] = ContextVar("scope")
_FORMS: dict[type, Callable[..., Any]] = {}

Operand = Any  # A `Tensor`, or whatever NumPy can make an array of.
Form = TypeVar("Form", bound=Callable[..., Any])
Values = TypeVar("Values", bound=tuple[Any, ...])


class Operation(NamedTuple):
    """One node. An attribute may be a `Scope`, which is then a subgraph, or the node's `name`."""

    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


class Scope:
    """A graph or a subgraph. While it is entered, it records every operation."""

    def __init__(self) -> None:
        self.parent = _scope.get(None)
        self.root: Scope = self if self.parent is None else self.parent.root
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.operations: list[Operation] = []
        self.constants: dict[str, Array] = {}
        self.known: dict[object, Any] = {}  # What was made already, so that nothing is made twice.
        self._numbers = count()

    def __enter__(self) -> Self:
        self._token = _scope.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _scope.reset(self._token)

    def new_name(self) -> str:
        return f"t{next(self.root._numbers)}"

    def take(self, dtype: DTypeLike, name: str | None = None) -> "Tensor":
        """A new input."""
        self.inputs.append(Tensor(name or self.new_name(), np.dtype(dtype)))
        return self.inputs[-1]

    def give(self, value: Operand, name: str | None = None) -> None:
        """A new output. Each must come from a node of its own in this very scope."""
        tensor = as_tensor(value)
        made_here = any(tensor.name in operation.outputs for operation in self.operations)
        if name or not made_here or tensor.name in (output.name for output in self.outputs):
            name = name or self.new_name()
            self.operations.append(Operation("Identity", (tensor.name,), (name,), {}))
            tensor = Tensor(name, tensor.dtype)
        self.outputs.append(tensor)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Its shape is known only when the graph runs.

    Attributes:
        reshaped_from: Where it has its numbers from, so that two reshapings take one node.
    """

    name: str
    dtype: np.dtype[Any]
    reshaped_from: "Tensor | None" = None

    __array_ufunc__ = None  # So that `array * tensor` comes here too.

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value yet: use `when` or `where`")

    def _with(self, kind: str, other: Operand, dtype: DTypeLike | None = None) -> "Tensor":
        return op(kind, self, as_tensor(other, self.dtype), dtype=dtype)

    def __add__(self, other: Operand) -> "Tensor":
        return self._with("Add", other)

    def __sub__(self, other: Operand) -> "Tensor":
        return self._with("Sub", other)

    def __mul__(self, other: Operand) -> "Tensor":
        return self._with("Mul", other)

    def __truediv__(self, other: Operand) -> "Tensor":
        """Whole numbers are rounded toward zero."""
        return self._with("Div", other)

    def __matmul__(self, other: Operand) -> "Tensor":
        return self._with("MatMul", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: Operand) -> "Tensor":
        return as_tensor(other, self.dtype) - self

    def __rtruediv__(self, other: Operand) -> "Tensor":
        return as_tensor(other, self.dtype) / self

    def __rmatmul__(self, other: Operand) -> "Tensor":
        return as_tensor(other, self.dtype) @ self

    def __neg__(self) -> "Tensor":
        return op("Neg", self)

    def __abs__(self) -> "Tensor":
        return op("Abs", self)

    def __lt__(self, other: Operand) -> "Tensor":
        return self._with("Less", other, bool)

    def __le__(self, other: Operand) -> "Tensor":
        return self._with("LessOrEqual", other, bool)

    def __gt__(self, other: Operand) -> "Tensor":
        return self._with("Greater", other, bool)

    def __ge__(self, other: Operand) -> "Tensor":
        return self._with("GreaterOrEqual", other, bool)

    def equals(self, other: Operand) -> "Tensor":
        return self._with("Equal", other, bool)

    def __and__(self, other: Operand) -> "Tensor":
        return self._with("And", other)

    def __or__(self, other: Operand) -> "Tensor":
        return self._with("Or", other)

    def __invert__(self) -> "Tensor":
        return op("Not", self)

    def __getitem__(self, key: Any) -> "Tensor":
        """Slices with fixed bounds, new axes, and indices, each of which acts on its own axis."""
        keys = key if isinstance(key, tuple) else (key,)
        old = [k for k in keys if k is not None]
        cut = {axis: k for axis, k in enumerate(old) if isinstance(k, slice) and k != slice(None)}
        result = self
        if cut:
            starts, ends, steps = zip(*map(_bounds, cut.values()), strict=True)
            result = op("Slice", self, starts, ends, list(cut), steps)
        for axis, k in reversed(list(enumerate(old))):
            if not isinstance(k, slice):
                result = op("Gather", result, k, axis=axis)
        kept = [k for k in keys if not isinstance(k, int)]
        added = [axis for axis, k in enumerate(kept) if k is None]
        return result._reshaped("Unsqueeze", added) if added else result

    def window(self, starts: Operand, ends: Operand, axes: Sequence[int] = (0, 1)) -> "Tensor":
        """A slice whose bounds may be worked out as the graph runs."""
        return op("Slice", self, starts, ends, list(axes))

    def reshape(self, *shape: Operand) -> "Tensor":
        """To a tensor of sides, or to fixed sides, of which 0 keeps that axis as it is."""
        if shape and isinstance(shape[0], Tensor):
            return self._reshaped("Reshape", shape[0])
        source = self if 0 in shape else self._original()
        return source._reshaped("Reshape", _ints(shape))

    def _reshaped(self, kind: str, how: Operand) -> "Tensor":
        return replace(op(kind, self, how), reshaped_from=self._original())

    def _original(self) -> "Tensor":
        return self if self.reshaped_from is None else self.reshaped_from

    def transpose(self, *order: int) -> "Tensor":
        return op("Transpose", self, perm=list(order or (1, 0)))

    def astype(self, dtype: DTypeLike) -> "Tensor":
        if np.dtype(dtype) == self.dtype:
            return self
        return op("Cast", self, dtype=dtype, to=np.dtype(dtype))

    def sides(self, start: int = 0, end: int | None = None) -> "Tensor":
        """A run of its shape."""
        return op("Shape", self, dtype=np.int64, start=start, end=end)

    def split(self, *lengths: int, axis: int = 0) -> list["Tensor"]:
        return ops("Split", [self.dtype] * len(lengths), self, lengths, axis=axis)

    def shares(self, count: int, axis: int = 0) -> list["Tensor"]:
        """Split into so many equal parts."""
        return ops("Split", [self.dtype] * count, self, axis=axis, num_outputs=count)

    def _reduced(self, kind: str, axes: tuple[int, ...], keep: bool) -> "Tensor":
        return op(kind, self, _ints(axes) if axes else None, keepdims=int(keep))

    def sum(self, *axes: int, keep: bool = False) -> "Tensor":
        return self._reduced("ReduceSum", axes, keep)

    def mean(self, *axes: int, keep: bool = False) -> "Tensor":
        return self._reduced("ReduceMean", axes, keep)

    def max(self, *axes: int, keep: bool = False) -> "Tensor":
        return self._reduced("ReduceMax", axes, keep)

    def min(self, *axes: int, keep: bool = False) -> "Tensor":
        return self._reduced("ReduceMin", axes, keep)

    def product(self, *axes: int, keep: bool = False) -> "Tensor":
        return self._reduced("ReduceProd", axes, keep)

    def norm(self, *axes: int, keep: bool = False) -> "Tensor":
        return self._reduced("ReduceL2", axes, keep)

    def squares(self, *axes: int, keep: bool = False) -> "Tensor":
        """The sum of squares."""
        return self._reduced("ReduceSumSquare", axes, keep)

    def argmax(self, axis: int = 0) -> "Tensor":
        return op("ArgMax", self, dtype=np.int64, axis=axis, keepdims=0)

    def argmin(self, axis: int = 0) -> "Tensor":
        return op("ArgMin", self, dtype=np.int64, axis=axis, keepdims=0)

    def top(self, count: Operand, axis: int = -1) -> list["Tensor"]:
        """The (1,) `count` largest values, largest first, and their indices. Ties keep order."""
        return ops("TopK", [self.dtype, np.int64], self, count, axis=axis)

    def only(self, wanted: "Tensor", axis: int = 0) -> "Tensor":
        """The rows at which `wanted` is true."""
        return op("Compress", self, wanted, axis=axis)

    def clip(self, low: Operand = None, high: Operand = None) -> "Tensor":
        """Between two single numbers."""
        bounds = (None if bound is None else as_tensor(bound, self.dtype) for bound in (low, high))
        return op("Clip", self, *bounds)

    def at_least(self, other: Operand) -> "Tensor":
        return self._with("Max", other)

    def at_most(self, other: Operand) -> "Tensor":
        return self._with("Min", other)

    def relu(self) -> "Tensor":
        return op("Relu", self)

    def sqrt(self) -> "Tensor":
        return op("Sqrt", self)

    def exp(self) -> "Tensor":
        return op("Exp", self)

    def log(self) -> "Tensor":
        return op("Log", self)

    def floor(self) -> "Tensor":
        return op("Floor", self)

    def ceil(self) -> "Tensor":
        return op("Ceil", self)

    def round(self) -> "Tensor":
        return op("Round", self)

    def sigmoid(self) -> "Tensor":
        return op("Sigmoid", self)

    def softmax(self, axis: int = -1) -> "Tensor":
        return op("Softmax", self, axis=axis)


def _bounds(cut: slice) -> tuple[int, int, int]:
    step = cut.step or 1
    first, end = (0, _END) if step > 0 else (-1, -_END)
    return first if cut.start is None else cut.start, end if cut.stop is None else cut.stop, step


def _ints(values: Sequence[int]) -> Array:
    return np.array(values, np.int64)


def as_tensor(value: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor as it is, and anything else as a constant."""
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value, dtype)
    if array.dtype == np.float64:
        array = array.astype(np.float32)
    scope = _scope.get()
    if array.nbytes >= _SHARED:
        scope = scope.root
    key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
    if key not in scope.known:
        scope.known[key] = Tensor(scope.new_name(), array.dtype)
        scope.constants[scope.known[key].name] = array
    tensor: Tensor = scope.known[key]
    return tensor


def widened(levels: Array, scale: Operand) -> Tensor:
    """Weights that stay small integers in the file. A runtime multiplies them out as it loads."""
    weights: Tensor = as_tensor(levels).astype(np.float32) * scale
    return weights


def ops(
    kind: str, dtypes: Sequence[DTypeLike], *inputs: Operand, **attributes: Any
) -> list[Tensor]:
    """The outputs of one operator. An input or an attribute that is None is left out."""
    scope = _scope.get()
    names = ["" if value is None else as_tensor(value).name for value in inputs]
    while names and not names[-1]:
        names.pop()
    attributes = {name: value for name, value in attributes.items() if value is not None}
    key = kind, tuple(names), repr(attributes)
    if key not in scope.known:
        outputs = [Tensor(scope.new_name(), np.dtype(dtype)) for dtype in dtypes]
        made = tuple(output.name for output in outputs)
        scope.operations.append(Operation(kind, tuple(names), made, attributes))
        scope.known[key] = outputs
    return list(scope.known[key])


def op(kind: str, *inputs: Operand, dtype: DTypeLike | None = None, **attributes: Any) -> Tensor:
    """An operator's one output, of its first input's type unless `dtype` is given."""
    return ops(kind, [dtype or as_tensor(inputs[0]).dtype], *inputs, **attributes)[0]


def _alike(values: Sequence[Operand]) -> list[Tensor]:
    dtype = next((value.dtype for value in values if isinstance(value, Tensor)), None)
    return [as_tensor(value, dtype) for value in values]


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Tensor:
    return op("Concat", *_alike(parts), axis=axis)


def where(condition: Tensor, then: Operand, otherwise: Operand) -> Tensor:
    choices = _alike([then, otherwise])
    return op("Where", condition, *choices, dtype=choices[0].dtype)


class Transposed(NamedTuple):
    """A matrix that `affine` is to read transposed, which takes no node."""

    matrix: Operand


def affine(
    rows: Operand, weights: Operand, offset: Operand = None, gain: float = 1, kept: float = 1
) -> Tensor:
    """``gain * rows @ weights + kept * offset`` of matrices, in one node."""
    flip_a, flip_b = (isinstance(factor, Transposed) for factor in (rows, weights))
    given = (rows.matrix if flip_a else rows, weights.matrix if flip_b else weights, offset)
    operands = (None if x is None else as_tensor(x, np.float32) for x in given)
    flips: dict[str, Any] = {"transA": int(flip_a), "transB": int(flip_b)}
    return op("Gemm", *operands, alpha=float(gain), beta=float(kept), **flips)


def required(value: Tensor, condition: Tensor, complaint: str) -> Tensor:
    """`value`, unless the single `condition` is false. The run then fails, quoting `complaint`.

    ONNX has no assertion, but a runtime names the node whose index is out of range.
    """
    return op("Gather", value[None], (~condition).astype(np.int64), name=complaint)


def counting(limit: Tensor) -> Tensor:
    """0, 1, 2 and so on, up to a number that is left out."""
    return op("Range", as_tensor(0, limit.dtype), limit.reshape(), as_tensor(1, limit.dtype))


def ranked(scores: Tensor) -> Tensor:
    """Indices, from the highest score down. Some runtimes cannot sort nothing, so one is lent."""
    lent = concatenate([scores, [-np.inf]])
    return lent.top(lent.sides())[1][:-1]


def _like(example: Values, tensors: Sequence[Tensor]) -> Values:
    """A tuple of the same kind, named or not."""
    return cast(Values, getattr(type(example), "_make", tuple)(tensors))


def when(condition: Tensor, then: Callable[[], Values], otherwise: Callable[[], Values]) -> Values:
    """One tuple of tensors or the other. Only the branch that is taken costs time."""
    branches = []
    for function in (then, otherwise):
        with Scope() as branch:
            values = function()
            for value in values:
                branch.give(value)
        branches.append(branch)
    dtypes = [output.dtype for output in branch.outputs]
    first, second = branches
    return _like(values, ops("If", dtypes, condition, then_branch=first, else_branch=second))


def loop(
    most: Operand,
    body: Callable[[Tensor, Values], tuple[Operand, Values]],
    state: Values,
    begin: Operand = True,
) -> Values:
    """The `state` after at most so many turns, or none unless `begin` is true.

    `body` takes the turn's number and the state. It gives whether to go on, and the next state.
    """
    first = [as_tensor(value) for value in state]
    with Scope() as inside:
        turn = inside.take(np.int64)
        going = inside.take(bool)
        go_on, values = body(turn, _like(state, [inside.take(value.dtype) for value in first]))
        inside.give(going if go_on is True else go_on.reshape())
        for value in values:
            inside.give(value)
    dtypes = [value.dtype for value in first]
    bounds = (x.reshape() if isinstance(x, Tensor) else x for x in (most, begin))
    return _like(state, ops("Loop", dtypes, *bounds, *first, body=inside))


def form_of(kind: type) -> Callable[[Form], Form]:
    """Enters a function, whose first argument is the part, in the table of tensor forms."""

    def enter(function: Form) -> Form:
        _FORMS[kind] = function
        return function

    return enter


def form(part: object, *arguments: Any) -> Any:
    """Apply a part's tensor form. A subclass may compute otherwise, so it needs its own."""
    if type(part) not in _FORMS:
        raise ModelError(f"its {type(part).__name__} has no form in ONNX")
    return _FORMS[type(part)](part, *arguments)
