"""The transforms over trees. The engine works on flat lists; what concerns arguments and structure is here."""

from collections.abc import Callable
from types import EllipsisType
from typing import Any

from plait import _core, errors
from plait._core import Randomness, Tensor, Tree, flatten
from plait.tree import matching

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]

_NATIVE = _core.Frontend()
_RANDOMNESS = dict(Randomness.__members__)


def wraps(func: Function) -> Callable[[Function], Function]:
    """A decorator that copies the name and the docstring of `func`, which has to be callable."""
    return lambda wrapper: _core.imitate(wrapper, func)


def _is_dim(prefix: Any) -> bool:
    return prefix is None or (isinstance(prefix, int) and prefix.bit_length() < 64)


def _reject_foreign_tensors(transform: str, constants: list[Any]) -> None:
    for constant in constants:
        if hasattr(constant, "__torch_function__"):
            raise errors.TypeError(
                f"{transform}: got a tensor of PyTorch's; use plait.torch.{transform}, or plait.from_dlpack"
            )


def _input_dims(structure: Tree, in_dims: Any) -> list[int | None]:
    spread = structure.spread(in_dims, _is_dim)
    if spread is None:
        raise errors.ValueError(
            f"vmap: in_dims={in_dims!r} does not fit the arguments {structure}; "
            "expected an int, None, or a tuple with such an entry or a matching tree for each argument"
        )
    dims, constants = spread
    for constant, dim in constants:
        if constant is not None and dim is not None:
            _reject_foreign_tensors("vmap", [constant])
            raise errors.ValueError(
                f"vmap: got in_dim={dim} for an input of type {type(constant).__name__}, but only tensors can be "
                "mapped over; give None as its in_dim"
            )
    return dims


def _output_dims(structure: Tree, out_dims: Any) -> list[int | None]:
    spread = structure.spread(out_dims, _is_dim)
    if spread is None and isinstance(out_dims, tuple) and len(out_dims) == len(structure) == 1:
        spread = structure.spread(out_dims[0], _is_dim)
    if spread is None:
        raise errors.ValueError(f"vmap: out_dims={out_dims!r} does not fit the result {structure}")
    return spread[0]


def vmap(
    func: Function, in_dims: Any = 0, out_dims: Any = 0, randomness: str = "error", *, chunk_size: int | None = None
) -> Function:
    """Maps `func` over a dimension of its arguments.

    `in_dims` and `out_dims` say where the batch lies: an int, None for no batch, or a tree of those that follows the
    arguments or the result as deep as it needs to. Keyword arguments are not mapped. `randomness` is "error", "same"
    or "different". At most `chunk_size` examples are computed at a time.
    """
    draws = _randomness("vmap", randomness)
    _check_chunk_size("vmap", chunk_size)

    @wraps(func)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        inputs, input_structure = flatten(args)
        output_structure = input_structure

        def flat(examples: list[Tensor]) -> tuple[list[Tensor], list[int | None]]:
            nonlocal output_structure
            outputs, output_structure = flatten(func(*input_structure.unflatten(examples), **kwargs))
            return outputs, _output_dims(output_structure, out_dims)

        outputs = _core.vmap(flat, inputs, _input_dims(input_structure, in_dims), chunk_size, draws)
        return output_structure.unflatten(outputs)

    return mapped


def _randomness(transform: str, randomness: str) -> Randomness:
    if not isinstance(randomness, str) or randomness not in _RANDOMNESS:
        raise errors.ValueError(f"{transform}: randomness must be 'error', 'same' or 'different', not {randomness!r}")
    return _RANDOMNESS[randomness]


def _check_chunk_size(transform: str, chunk_size: int | None) -> None:
    if chunk_size is not None and not (_is_dim(chunk_size) and chunk_size > 0):
        raise errors.ValueError(f"{transform}: chunk_size must be None or a positive int, not {chunk_size!r}")


def _positions(transform: str, argnums: Argnums, count: int) -> list[int]:
    if argnums == 0 < count and isinstance(argnums, int):
        return [0]
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers or not all(isinstance(number, int) for number in numbers):
        raise errors.TypeError(f"{transform}: argnums must be an int or a non-empty tuple of ints, not {argnums!r}")
    if not all(-count <= number < count for number in numbers):
        raise errors.ValueError(f"{transform}: got argnums={argnums}, but only {count} positional arguments")
    positions = [number % count for number in numbers]
    if len(set(positions)) < len(positions):
        raise errors.ValueError(f"{transform}: argnums={argnums} names an argument twice")
    return positions


class _Differentiated:
    """One call of `func`, as a flat function of the tensors to differentiate by. Learns its results' structure."""

    values: Tree
    aux: Tree

    def __init__(
        self,
        transform: str,
        func: Function,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        argnums: Argnums | EllipsisType,
        has_aux: bool,
    ) -> None:
        """An ellipsis for `argnums` stands for all the arguments."""
        self.transform, self.func, self.kwargs, self.has_aux = transform, func, kwargs, has_aux
        self.positions = range(len(args)) if argnums is ... else _positions(transform, argnums, len(args))
        self.is_single = isinstance(argnums, int)
        self.args = list(_core.convert(args, _NATIVE, _NATIVE))
        chosen = tuple(map(self.args.__getitem__, self.positions))
        self.inputs, self.structure = flatten(chosen[0] if self.is_single else chosen)
        self._require_tensors("the arguments to differentiate by", self.structure)

    def __call__(self, inputs: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        chosen = self.structure.unflatten(inputs)
        for position, argument in zip(self.positions, (chosen,) if self.is_single else chosen, strict=True):
            self.args[position] = argument
        result, aux = self.func(*self.args, **self.kwargs), None
        if self.has_aux:
            if not isinstance(result, tuple) or len(result) != 2:
                raise errors.TypeError(
                    f"{self.transform}: with has_aux the function must return (output, aux), not {flatten(result)[1]}"
                )
            result, aux = result
        values, self.values = flatten(result)
        aux_tensors, self.aux = flatten(aux)
        self._require_tensors("the function's results", self.values)
        return values, aux_tensors

    def _require_tensors(self, subject: str, structure: Tree) -> None:
        # A float would come back where its derivative is expected.
        constants = structure.constants()
        if not structure or (constants and any(isinstance(constant, float | complex) for constant in constants)):
            _reject_foreign_tensors(self.transform, constants)
            raise errors.ValueError(f"{self.transform}: {subject} must be tensors, but got {structure}")

    def with_aux(self, aux: list[Tensor], *results: Any) -> Any:
        """`results`, followed by the auxiliary result if there is one. One alone is not put in a tuple."""
        if self.has_aux:
            return (*results, self.aux.unflatten(aux))
        return results if len(results) > 1 else results[0]

    def gradient(self, *, with_value: bool) -> tuple[Any, list[Tensor], list[Tensor]]:
        gradients, values, aux = _core.grad(self, self.inputs, with_value)
        return self.structure.unflatten(gradients), values, aux

    def jacobian(self, blocks: list[Tensor]) -> Any:
        """A tree like the results, with a tree like the arguments in the place of each tensor."""
        width = len(self.inputs)
        rows = [self.structure.unflatten(blocks[start : start + width]) for start in range(0, len(blocks), width)]
        return self.values.unflatten(rows)


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of `func`, which returns a real 0-d tensor, by the arguments at `argnums`.

    With `has_aux`, `func` returns `(value, aux)` and the new function `(gradient, aux)`.
    """

    @wraps(func)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        call = _Differentiated("grad", func, args, kwargs, argnums, has_aux)
        gradients, _, aux = call.gradient(with_value=False)
        return call.with_aux(aux, gradients)

    return gradient


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `grad`, but the new function returns `(gradient, value)`, or `(gradient, (value, aux))`."""

    @wraps(func)
    def gradient_and_value(*args: Any, **kwargs: Any) -> Any:
        call = _Differentiated("grad_and_value", func, args, kwargs, argnums, has_aux)
        gradients, values, aux = call.gradient(with_value=True)
        return gradients, call.with_aux(aux, call.values.unflatten(values))

    return gradient_and_value


def _by_all(transform: str, func: Function, primals: tuple[Any, ...], has_aux: bool) -> _Differentiated:
    if not isinstance(primals, tuple) or not primals:
        kind = "()" if isinstance(primals, tuple) else f"a {type(primals).__name__}"
        raise errors.TypeError(f"{transform}: the primals must be a non-empty tuple, as in (x,), not {kind}")
    return _Differentiated(transform, func, primals, {}, ..., has_aux)


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> Any:
    """`(func(*primals), pull_back)`, and `aux` with `has_aux`. `pull_back(cotangents)` gives one for each primal."""
    call = _by_all("vjp", func, primals, has_aux)
    transposed, values, aux = _core.vjp(call, call.inputs)
    inputs, outputs = call.structure, call.values

    # torch.func's two options manage a graph that is always kept here.
    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        return inputs.unflatten(transposed(matching(outputs, cotangents, "vjp: the results and the cotangents")))

    return call.with_aux(aux, outputs.unflatten(values), pull_back)


def _strictly(call: _Differentiated) -> Callable[[list[Tensor]], tuple[list[Tensor], list[Tensor]]]:
    def checked(inputs: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        values, aux = call(inputs)
        for position, value in enumerate(values):
            if not _core.depends_on(value, inputs):
                raise errors.ValueError(f"jvp: result {position} does not depend on the primals, and strict is set")
        return values, aux

    return checked


def jvp(func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> Any:
    """`(func(*primals), its derivative along tangents)`, and `aux` with `has_aux`.

    With `strict`, a result that does not depend on the primals is an error instead of having a zero tangent.
    """
    call = _by_all("jvp", func, primals, has_aux)
    directions = matching(call.structure, tangents, "jvp: the primals and the tangents")
    derivatives, values, aux = _core.jvp(_strictly(call) if strict else call, call.inputs, directions)
    return call.with_aux(aux, call.values.unflatten(values), call.values.unflatten(derivatives))


def linearize(func: Function, *primals: Any) -> tuple[Any, Function]:
    """`(func(*primals), push_forward)`, where `push_forward(*tangents)` is the jvp without running `func` again."""
    call = _by_all("linearize", func, primals, has_aux=False)
    linear, values, _ = _core.linearize(call, call.inputs)
    inputs, outputs = call.structure, call.values

    def push_forward(*tangents: Any) -> Any:
        return outputs.unflatten(linear(matching(inputs, tangents, "linearize: the primals and the tangents")))

    return outputs.unflatten(values), push_forward


def jacrev(
    func: Function,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
    _preallocate_and_copy: bool = False,
) -> Function:
    """The Jacobian of `func` by reverse mode, which suits few outputs; at most `chunk_size` rows at a time.

    It is a tree like the results, with a tree like the arguments at `argnums` in the place of each tensor. Each block
    has the shape of a result followed by that of an argument.
    """
    _check_chunk_size("jacrev", chunk_size)

    @wraps(func)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call = _Differentiated("jacrev", func, args, kwargs, argnums, has_aux)
        blocks, _, aux = _core.jacrev(call, call.inputs, chunk_size)
        return call.with_aux(aux, call.jacobian(blocks))

    return jacobian


def jacfwd(func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error") -> Function:
    """As `jacrev`, by forward mode, which suits few inputs. `randomness` is as for `vmap`, over the columns."""
    draws = _randomness("jacfwd", randomness)

    @wraps(func)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call = _Differentiated("jacfwd", func, args, kwargs, argnums, has_aux)
        blocks, _, aux = _core.jacfwd(call, call.inputs, draws)
        return call.with_aux(aux, call.jacobian(blocks))

    return jacobian


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """The second derivatives of `func`, by forward mode over reverse mode."""
    return jacfwd(jacrev(func, argnums), argnums)


def laplacian(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """For each element of `func`'s results, the trace of its Hessian by the arguments at `argnums`."""

    @wraps(func)
    def trace_of_hessian(*args: Any, **kwargs: Any) -> Any:
        call = _Differentiated("laplacian", func, args, kwargs, argnums, has_aux)
        sums, _, aux = _core.laplacian(call, call.inputs)
        return call.with_aux(aux, call.values.unflatten(sums))

    return trace_of_hessian


def functionalize(func: Function, *, remove: str = "mutations") -> Function:
    """`func` without its mutations: writes to the arguments are made once, at the end.

    With `remove="mutations_and_views"`, no result shares its elements with another tensor.
    """
    if remove not in ("mutations", "mutations_and_views"):
        raise errors.ValueError(f"functionalize: remove must be 'mutations' or 'mutations_and_views', not {remove!r}")

    @wraps(func)
    def pure(*args: Any, **kwargs: Any) -> Any:
        inputs, structure = flatten((args, kwargs))

        def flat(tensors: list[Tensor]) -> list[Tensor]:
            nonlocal structure
            args, kwargs = structure.unflatten(tensors)
            outputs, structure = flatten(func(*args, **kwargs))
            return outputs

        outputs = _core.functionalize(flat, inputs, remove == "mutations_and_views")
        return structure.unflatten(outputs)

    return pure
