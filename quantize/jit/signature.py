"""The annotations and decorators that declare a kernel's arguments.

A flat array of any length is annotated with its element type, such as `Ints` or `Singles`. Any
other array also has a shape, as in `Annotated[Ints, "rows 64"]`. The shape has one space-separated
specification per axis, which is one of these:

- A number.
- A name. It stands for the same length wherever it occurs, and for the value of any integer
  argument of that name.
- `_`, which allows any length.
- An arithmetic expression of numbers and names, without spaces, such as `2*width+1`.
- `>=` and then a number, name or expression, which is the minimum length.

`Annotated[int, (1, 3, 4)]` is a compile-time constant with those possible values. The kernel is
compiled once for each, so that loops over the constant unroll and branches on it vanish.

Arguments may be grouped in named tuples, which must come before the other arguments.

`@requires` states what the shapes cannot, such as that a palette is not empty.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from numpy.typing import NDArray

# The plain Python function under a `@kernel` decorator.
Kernel = Callable[..., Any]

Array = NDArray[Any]
Bytes = Annotated[Array, ("uint8",)]
Ints = Annotated[Array, ("int32",)]
Singles = Annotated[Array, ("float32",)]
Doubles = Annotated[Array, ("float64",)]
Floats = Annotated[Array, ("float32", "float64")]  # All `Floats` of one call have the same type.
Flag = Annotated[int, (0, 1)]

# The entry point's return value if the arguments fail its checks. The kernel has then not run.
INVALID_ARGUMENTS = -(2**63)

# Every function that has been decorated with `@inline`.
inline_functions: set[Callable[..., Any]] = set()


def inline[F: Callable[..., Any]](function: F) -> F:
    """Allow kernels to call `function`, which is compiled into them, and return it unchanged."""
    inline_functions.add(function)
    return function


def requires[F: Callable[..., Any]](*conditions: str) -> Callable[[F], F]:
    """Return a decorator that states a kernel's preconditions, which are checked on every call.

    Each compares scalar arguments, named axis lengths and numbers, as in "1 <= entries <= 256".
    """

    def attach_conditions(function: F) -> F:
        vars(function)["preconditions"] = conditions
        return function

    return attach_conditions


def get_preconditions(function: Kernel) -> tuple[str, ...]:
    """Return the conditions that `@requires` states for a kernel."""
    return getattr(function, "preconditions", ())


class Parameter(NamedTuple):
    """One value that machine code receives: a kernel's argument, or a field of an argument tuple.

    Attributes:
        name: The name of the argument or field.
        scalar_type: `int` or `float`, or None for an array.
        choices: The allowed element types of an array, or the allowed values of a constant.
        shape: An array's shape, in the notation that the module's docstring describes.
    """

    name: str
    scalar_type: type | None
    choices: tuple[Any, ...] = ()
    shape: str = "_"

    @property
    def is_array(self) -> bool:
        """Whether this is an array rather than a scalar."""
        return self.scalar_type is None

    @property
    def is_constant(self) -> bool:
        """Whether this is an integer whose value is compiled in."""
        return not self.is_array and bool(self.choices)

    @property
    def is_floats(self) -> bool:
        """Whether this is a `Floats` array, whose element type depends on the variant."""
        return self.is_array and len(self.choices) > 1


class Variant(NamedTuple):
    """One specialisation of a kernel. Each is compiled to a separate object file.

    Attributes:
        constants: The values of the compile-time constants, in the order of the parameters.
        float_type: The element type of the `Floats` arrays, or "" if the kernel has none.
    """

    constants: tuple[int, ...]
    float_type: str


def is_argument_tuple(annotation: Any) -> bool:
    """Return whether an annotation is a named tuple that groups several parameters."""
    return isinstance(annotation, type) and issubclass(annotation, tuple)


def get_argument_annotations(owner: Any) -> dict[str, Any]:
    """Return the annotations of a kernel's arguments, or of a named tuple's fields, by name."""
    return {name: hint for name, hint in owner.__annotations__.items() if name != "return"}


def get_parameters(owner: Any) -> list[Parameter]:
    """Return the parameters of a kernel or named tuple, with each tuple replaced by its fields."""
    parameters = []
    for name, annotation in get_argument_annotations(owner).items():
        if is_argument_tuple(annotation):
            parameters += get_parameters(annotation)
        elif annotation in (int, float):
            parameters.append(Parameter(name, annotation))
        else:
            scalar_type = int if annotation.__origin__ is int else None
            # The metadata of `Annotated` holds the choices, and then the shape if there is one.
            parameters.append(Parameter(name, scalar_type, *annotation.__metadata__))
    return parameters
