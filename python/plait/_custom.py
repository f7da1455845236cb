"""Functions with their own derivative rules. One implementation serves `plait.Function` and PyTorch's."""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from plait import _core, errors
from plait._core import Frontend, Randomness, Tensor, Tree
from plait._host import same_elements, sample, try_tracing
from plait._switches import no_grad
from plait._tensor import OPERATORS

Derivatives = Sequence[Tensor | None]
# Runs one of the user's rules: from the front end, the context and the incoming derivatives to the outgoing ones.
Step = Callable[[Frontend, "Context", Derivatives], Derivatives]


class Library:
    """How to call the code of one front end. This class is that of `plait`."""

    traced = plain = _core.Frontend()
    # What a context holds goes back to the rules as it was, so here NumPy's arrays are not tensors.
    stash = _core.Frontend(takes_numpy=False)

    def tracing(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def on_host(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def requires_grad(self, tensor: Tensor) -> bool:
        return _core.requires_grad(tensor)


class Rules(NamedTuple):
    """What the class of a custom function defines. Without `setup_context`, `forward` takes the context first."""

    name: str
    forward: Callable[..., Any]
    setup_context: Callable[..., Any] | None
    backward: Callable[..., Any] | None
    jvp: Callable[..., Any] | None
    vmap: Callable[..., Any] | None


class VmapInfo(NamedTuple):
    batch_size: int
    randomness: str


class Context:
    """Carries what `forward` knows to the derivative rules. Any attribute may be set on it.

    The rules find what was saved in `saved_tensors`. `needs_input_grad` has a bool for each argument.
    """

    saved_tensors: tuple[Any, ...] = ()

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._for_backward: tuple[Any, ...] = ()
        self._for_forward: tuple[Any, ...] = ()
        self._dirty: tuple[Any, ...] = ()
        self._non_differentiable: tuple[Any, ...] = ()
        self._materialize_grads = True

    def save_for_backward(self, *tensors: Any) -> None:
        """Makes `tensors` the `saved_tensors` of `backward`."""
        self._for_backward = tensors

    def save_for_forward(self, *tensors: Any) -> None:
        """Makes `tensors` the `saved_tensors` of `jvp`."""
        self._for_forward = tensors

    def mark_dirty(self, *tensors: Any) -> None:
        """Names the inputs that `forward` wrote to. It has to return each of them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Any) -> None:
        """Names the outputs that have no derivative. Integer ones need no mention."""
        self._non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether the rules get zeros, instead of None, for a derivative that is absent."""
        self._materialize_grads = value


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _is_inexact(tensor: Tensor) -> bool:
    return bool(tensor.dtype.is_floating_point or tensor.dtype.is_complex)


def _positions(among: Sequence[Any], wanted: Sequence[Any]) -> list[int]:
    return [position for position, item in enumerate(among) if any(item is each for each in wanted)]


class _Items:
    """A tuple of arguments or results, with its tensors taken out. Only those at the top level count."""

    def __init__(self, items: Sequence[Any], frontend: Frontend) -> None:
        found = [frontend.to_tensor(item) if item is not None else None for item in items]
        self.positions = [position for position, tensor in enumerate(found) if tensor is not None]
        self.others = [item if tensor is None else None for item, tensor in zip(items, found, strict=True)]
        tensors = self.tensors_in(found)
        self.types = [(tensor.dtype, tensor.shape) for tensor in tensors]

    def tensors_in(self, items: Sequence[Any]) -> list[Any]:
        return [items[position] for position in self.positions]

    def fill(self, tensors: Sequence[Any], *, blank: bool = False) -> tuple[Any, ...]:
        """The tuple again. With `blank`, None stands for all that is no tensor."""
        items = [None] * len(self.others) if blank else list(self.others)
        for position, tensor in zip(self.positions, tensors, strict=True):
            items[position] = tensor
        return tuple(items)


def _wrap(frontend: Frontend, tensors: Derivatives) -> list[Any]:
    return [None if tensor is None else frontend.from_tensor(tensor) for tensor in tensors]


def _unwrap(frontend: Frontend, objects: Sequence[Any]) -> list[Any]:
    tensors = [None if each is None else frontend.to_tensor(each) for each in objects]
    for each, tensor in zip(objects, tensors, strict=True):
        if tensor is None and each is not None:
            raise errors.TypeError(f"a custom function gave {type(each).__name__} where a tensor or None is expected")
    return tensors


def _conform(derivative: Tensor | None, dtype: _core.dtype, shape: tuple[int, ...]) -> Tensor:
    if derivative is None:
        return cast(Tensor, OPERATORS["zeros"](shape, dtype=dtype))
    return cast(Tensor, (derivative if dtype.is_complex else derivative.real).sum_to_size(shape).to(dtype))


class Call:
    """One application of a custom function, in the form that the engine's `custom_function` takes.

    Each of the user's methods is traced if it can be, and otherwise runs as a host callback.
    """

    outputs: _Items
    state: Tree

    def __init__(self, rules: Rules, library: Library, args: Sequence[Any], *, on_host: bool = False) -> None:
        self.rules, self.library, self.is_foreign = rules, library, on_host
        self.name = rules.name
        self.inputs = _Items(args, library.traced)
        self.is_single = True
        self.context: Context | None = None
        # Set where `forward` filled its context on the host: gives that context, from the saved tensors.
        self.host_context: Callable[[list[Tensor]], Context] | None = None

    def __call__(self, args: Sequence[Any]) -> Any:
        tensors = _unwrap(self.library.traced, self.inputs.tensors_in(args))
        # What cannot be read may be the argument of a traced rule, which is differentiated later.
        needed = [_is_inexact(x) and (not _core.is_readable(x) or self.library.requires_grad(x)) for x in tensors]
        self.needs_input_grad = tuple(map(bool, self.inputs.fill(needed, blank=True)))
        self.returned_inputs: dict[int, int] = {}
        results = _wrap(self.library.traced, _core.custom_function(self, tensors))
        for output, position in self.returned_inputs.items():
            results[output] = args[self.inputs.positions[position]]
        return self.result(results)

    def result(self, tensors: Sequence[Any]) -> Any:
        items = self.outputs.fill(tensors)
        return items[0] if self.is_single else items

    def run_forward(self, tensors: Sequence[Any]) -> tuple[Any, Context]:
        context, args = Context(self.needs_input_grad), self.inputs.fill(tensors)
        return self.rules.forward(*(args if self.rules.setup_context else (context, *args))), context

    def take_outputs(self, result: Any, frontend: Frontend) -> list[Any]:
        """Notes the form of `result`, and gives its tensors as they are."""
        self.is_single = not isinstance(result, tuple)
        self.outputs = _Items(_as_tuple(result), frontend)
        return self.outputs.tensors_in(_as_tuple(result))

    def forward(self, arguments: list[Tensor]) -> list[Tensor]:
        def traced() -> list[Tensor]:
            frontend = self.library.traced
            with no_grad(), self.library.tracing():
                result, self.context = self.run_forward(_wrap(frontend, arguments))
            return _unwrap(frontend, self.take_outputs(result, frontend))

        outputs = None if self.is_foreign else try_tracing(traced)
        return _HostForward(self).record(arguments) if outputs is None else outputs

    def setup_context(self, arguments: list[Tensor], outputs: list[Tensor]) -> tuple[Any, ...]:
        frontend, context = self.library.traced, self.context or Context(self.needs_input_grad)
        self.context = None  # Tensors that stay alive would be taken to have escaped.
        if self.rules.setup_context:
            with self.library.tracing():
                inputs = self.inputs.fill(_wrap(frontend, arguments))
                self.rules.setup_context(context, inputs, self.result(_wrap(frontend, outputs)))
        state = dict(vars(context))
        dirty, non_differentiable = (_unwrap(frontend, state.pop(name)) for name in ("_dirty", "_non_differentiable"))
        saved, self.state = _core.flatten(state, self.library.stash)
        self.returned_inputs = {
            output: position
            for output, tensor in enumerate(outputs)
            for position, argument in enumerate(arguments)
            if tensor._is(argument) and any(map(tensor._is, dirty))
        }
        return saved, non_differentiable, dirty, context._materialize_grads

    def restore(self, frontend: Frontend, saved: list[Tensor]) -> Context:
        if self.host_context:
            return self.host_context(saved)
        context = Context(())
        vars(context).update(self.state.unflatten(_wrap(frontend, saved)))
        return context

    def rule(self, step: Step, results: Callable[[], _Items]) -> Callable[[list[Tensor], Derivatives], Derivatives]:
        """`step`, traced or else on the host. `results()` describes the tensors whose derivatives it gives."""

        def run(saved: list[Tensor], derivatives: Derivatives) -> Derivatives:
            def traced() -> Derivatives:
                with self.library.tracing():
                    return step(self.library.traced, self.restore(self.library.traced, saved), derivatives)

            found = None if self.host_context else try_tracing(traced)
            return self.rule_on_host(step, results().types, saved, derivatives) if found is None else found

        return run

    def rule_on_host(self, step: Step, types: list[Any], saved: list[Tensor], derivatives: Derivatives) -> Derivatives:
        inputs, structure = _core.flatten((saved, derivatives))

        def run(tensors: list[Tensor]) -> list[Tensor]:
            saved, derivatives = structure.unflatten(tensors)
            with no_grad(), self.library.on_host():
                found = step(self.library.plain, self.restore(self.library.plain, saved), derivatives)
            return [_conform(derivative, *each) for derivative, each in zip(found, types, strict=True)]

        return _core.host_callback(run, [_conform(None, *each) for each in types], inputs)

    def checked(self, method: str, result: Any, subject: _Items) -> list[Any]:
        """The entries of a rule's `result` that belong to the tensors of `subject`."""
        items, count = _as_tuple(result), len(subject.others)
        if len(items) < count or any(item is not None for item in items[count:]):
            raise errors.ValueError(f"{self.name}.{method} has to return {count} values, but returned {len(items)}")
        return subject.tensors_in(items)

    @property
    def backward(self) -> Any:
        def step(frontend: Frontend, context: Context, cotangents: Derivatives) -> Derivatives:
            context.saved_tensors = context._for_backward
            result = backward(context, *self.outputs.fill(_wrap(frontend, cotangents), blank=True))
            return _unwrap(frontend, self.checked("backward", result, self.inputs))

        backward: Any = self.rules.backward
        return backward and self.rule(step, lambda: self.inputs)

    @property
    def jvp(self) -> Any:
        def step(frontend: Frontend, context: Context, tangents: Derivatives) -> Derivatives:
            context.saved_tensors = context._for_forward
            tangents = [each if each is not None and _is_inexact(each) else None for each in tangents]
            result = jvp(context, *self.inputs.fill(_wrap(frontend, tangents), blank=True))
            return _unwrap(frontend, self.checked("jvp", result, self.outputs))

        jvp: Any = self.rules.jvp
        return jvp and self.rule(step, lambda: self.outputs)

    @property
    def vmap(self) -> Any:
        def mapped(size: int, randomness: Randomness, in_dims: list[int | None], batches: list[Tensor]) -> Any:
            frontend = self.library.traced
            args, dims = self.inputs.fill(_wrap(frontend, batches)), self.inputs.fill(in_dims, blank=True)
            with self.library.tracing():
                returned = vmap(VmapInfo(size, randomness.name), dims, *args)
            if not isinstance(returned, tuple) or len(returned) != 2:
                raise errors.TypeError(f"{self.name}.vmap has to return (output, out_dims)")
            result, out_dims = returned
            outputs = _unwrap(frontend, self.take_outputs(result, frontend))
            if not isinstance(out_dims, tuple | list):
                return outputs, [out_dims] * len(outputs)
            return outputs, self.checked("vmap", tuple(out_dims), self.outputs)

        # A context that `forward` fills cannot do without `forward`, so its batching is derived.
        vmap: Any = self.rules.setup_context and self.rules.vmap
        return vmap and mapped


class _HostForward:
    """Records a `forward` that cannot be traced. It first runs on samples, which shows what it returns and writes."""

    def __init__(self, call: Call) -> None:
        self.call = call

    def record(self, arguments: list[Tensor]) -> list[Tensor]:
        call = self.call
        samples = [sample(argument) for argument in arguments]
        are_exact = not _core.is_compiling() and all(map(_core.is_readable, arguments))
        results, context = _core.eagerly(lambda: self.probe(samples))
        originals = [argument.clone() for argument in arguments]
        if are_exact:
            results = [result.clone() for result in results]
        else:
            results = _core.host_callback(lambda copies: self.run(copies)[0], results, arguments)

        count = len(results) - len(self.written)
        for position, value in zip(self.written, results[count:], strict=True):
            arguments[position].copy_(value)
        outputs = [
            arguments[self.returned[output]] if output in self.returned else results[output] for output in range(count)
        ]
        if not call.rules.setup_context:
            call.host_context = (lambda saved: context) if are_exact else self.rerun
            call.context = self.stand_in(context, arguments, outputs, [] if are_exact else originals + results)
        return outputs

    def probe(self, samples: list[Tensor]) -> tuple[list[Tensor], Context]:
        call, frontend = self.call, self.call.library.plain
        copies = [each.clone() for each in samples]
        given = _wrap(frontend, copies)
        with no_grad(), call.library.on_host():
            result, context = call.run_forward(given)
            if call.rules.setup_context:
                call.rules.setup_context(context, call.inputs.fill(given), result)
        outputs = call.take_outputs(result, frontend)

        self.dirty = _positions(given, context._dirty)
        self.non_differentiable = _positions(outputs, context._non_differentiable)
        self.returned = {output: each for each in self.dirty for output in _positions(outputs, [given[each]])}
        self.written = [
            position
            for position, (copy, original) in enumerate(zip(copies, samples, strict=True))
            if position in self.dirty or not same_elements(copy, original)
        ]
        return _unwrap(frontend, outputs) + [copies[position] for position in self.written], context

    def run(self, copies: list[Tensor]) -> tuple[list[Tensor], Context]:
        """The outputs and then the written inputs, and the context."""
        call, frontend = self.call, self.call.library.plain
        with no_grad(), call.library.on_host():
            result, context = call.run_forward(_wrap(frontend, copies))
        items = _as_tuple(result)
        found = _Items(items, frontend)
        if found.positions != call.outputs.positions or repr(found.others) != repr(call.outputs.others):
            raise errors.TraceError(f"{call.name}: only the tensors among its results may differ from call to call")
        return _unwrap(frontend, found.tensors_in(items)) + [copies[position] for position in self.written], context

    def rerun(self, saved: list[Tensor]) -> Context:
        """The context for one example. It could hold anything, so it is made again instead of being kept."""
        count = len(self.call.inputs.positions)
        results, context = self.run(saved[:count])
        if not all(map(same_elements, results, saved[count:])):
            raise errors.TraceError(
                f"{self.call.name}.forward runs again for its derivative, but gave another result; move what it "
                "saves to a setup_context method"
            )
        return context

    def stand_in(
        self, context: Context, arguments: list[Tensor], outputs: list[Tensor], saved: list[Tensor]
    ) -> Context:
        """A context with the marks of `context` on the recorded tensors."""
        frontend, marked = self.call.library.traced, Context(())
        marked.save_for_backward(*_wrap(frontend, saved))
        marked.mark_dirty(*_wrap(frontend, [arguments[position] for position in self.dirty]))
        marked.mark_non_differentiable(*_wrap(frontend, [outputs[each] for each in self.non_differentiable]))
        marked.set_materialize_grads(context._materialize_grads)
        return marked


def bind_defaults(rules: Rules, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """All of the arguments of `forward`, by position."""
    if not rules.setup_context and not kwargs:
        return args
    leading = () if rules.setup_context else (None,)
    bound = inspect.signature(rules.forward).bind(*leading, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise errors.TypeError(f"{rules.name}.forward takes keyword-only arguments, which a custom function cannot")
    return bound.args[len(leading) :]
