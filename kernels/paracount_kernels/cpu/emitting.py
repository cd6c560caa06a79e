"""Write vector code as LLVM's IR, since Numba by itself uses none of the integer dot-product instructions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partialmethod
from typing import Any

import numba
import numba.extending
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from paracount_kernels.backend import ACTIVATION_LIMIT

BYTE, SHORT, INT, LONG = map(ir.IntType, (8, 16, 32, 64))


@cache
def has(*features: str) -> bool:
    """Whether the processor that Numba compiles for has any of them."""
    known = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return any(f"+{feature}" in known for feature in features)


def has_dot_product() -> bool:
    return has("avx512vnni", "avxvnni")


@dataclass(frozen=True)
class Value:
    """A number, a vector or an array's start. Its operators emit instructions, and wrap round as the processor does."""

    builder: Any
    ir: Any

    def like(self, other: "Value | int") -> Any:
        if isinstance(other, Value):
            return other.ir
        return ir.Constant(self.ir.type, [other] * self.ir.type.count if hasattr(self.ir.type, "count") else other)

    def _apply(self, operation: str, other: "Value | int") -> "Value":
        return Value(self.builder, getattr(self.builder, operation)(self.ir, self.like(other)))

    __add__ = __radd__ = partialmethod(_apply, "add")
    __mul__ = __rmul__ = partialmethod(_apply, "mul")
    __sub__ = partialmethod(_apply, "sub")
    __rshift__ = partialmethod(_apply, "ashr")

    def compare(self, relation: str, other: "Value | int") -> "Value":
        return Value(self.builder, self.builder.icmp_signed(relation, self.ir, self.like(other)))

    def where(self, condition: "Value", otherwise: "Value | int") -> "Value":
        return Value(self.builder, self.builder.select(condition.ir, self.ir, self.like(otherwise)))

    def at(self, index: "Value | int") -> "Value":
        """The rest of an array."""
        return Value(self.builder, self.builder.gep(self.ir, [index.ir if isinstance(index, Value) else LONG(index)]))

    def load(self, element: Any = LONG, count: int = 0) -> "Value":
        """One number, or a vector of `count`."""
        kind = ir.VectorType(element, count) if count else element
        return Value(self.builder, self.builder.load(self.builder.bitcast(self.ir, kind.as_pointer()), align=1))

    def store(self, value: "Value") -> None:
        self.builder.store(value.ir, self.builder.bitcast(self.ir, value.ir.type.as_pointer()), align=1)

    def converted(self, operation: str, element: Any) -> "Value":
        """Each element, by `zext`, `sext` or `trunc`."""
        kind = ir.VectorType(element, self.ir.type.count)
        return Value(self.builder, getattr(self.builder, operation)(self.ir, kind))

    def view(self, element: Any) -> "Value":
        count = self.ir.type.count * self.ir.type.element.width // element.width
        return Value(self.builder, self.builder.bitcast(self.ir, ir.VectorType(element, count)))

    def picked(self, places: Any, *following: "Value") -> "Value":
        """Elements of this vector, or of two end to end."""
        picks = ir.Constant(ir.VectorType(INT, len(places)), list(places))
        return Value(self.builder, self.builder.shuffle_vector(self.ir, (self, *following)[-1].ir, picks))

    def pair_sums(self, *following: "Value") -> Any:
        count = self.ir.type.count * (1 + len(following))
        return self.picked(range(0, count, 2), *following) + self.picked(range(1, count, 2), *following)

    def call(self, name: str, element: Any, *others: "Value") -> "Value":
        """An intrinsic that gives a vector as long as this one."""
        operands, result = [one.ir for one in (self, *others)], self.view(element).ir.type
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return Value(self.builder, self.builder.call(function, operands))

    def steps(self, step: int = 1) -> Iterator["Value"]:
        """A loop from 0 up to this number. Its body is emitted once."""
        with cgutils.for_range_slice(self.builder, LONG(0), self.ir, LONG(step)) as (index, _):
            yield Value(self.builder, index)

    def cases(self) -> Iterator[bool]:
        """A branch for when this holds, and one for when it does not."""
        with self.builder.if_else(self.ir) as branches:
            for holds, branch in zip((True, False), branches, strict=True):
                with branch:
                    yield holds

    def zeros(self, count: int) -> "Value":
        """Room for a vector of sums, which stays in a register."""
        return Value(self.builder, cgutils.alloca_once_value(self.builder, ir.VectorType(INT, count)(None)))


def pair_products(left: Value, right: Value) -> Any:
    """Of 16-bit vectors, the 32-bit sums of neighbouring products. x86 has one instruction for that."""
    return (left.converted("sext", INT) * right.converted("sext", INT)).pair_sums()


def store_activations(sums: Value, target: Value) -> None:
    for within, limit in ((">", 0), ("<", ACTIVATION_LIMIT)):
        sums = sums.where(sums.compare(within, limit), limit)
    target.store(sums.converted("trunc", BYTE))


def emitted(emit: Callable[..., None]) -> Any:
    """For compiled code to call with one tuple of arrays and integers, which `emit` gets as `Value` arguments."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pairs = zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        parts = (
            context.make_array(kind)(context, builder, part).data if isinstance(kind, numba.types.Array) else part
            for kind, part in pairs
        )
        emit(*(Value(builder, part) for part in parts))

    def typed(typing_context: Any, arguments: Any) -> Any:
        return numba.void(arguments), generate

    typed.__name__ = emit.__name__
    return numba.extending.intrinsic(typed)
