"""Modules as functions of their parameters and buffers."""

from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import torch

from plait import errors

State = Mapping[str, torch.Tensor]
# A dict in which a module keeps a tensor, and its key there.
Slot = tuple[MutableMapping[str, Any], str]

_ABSENT = object()


def _merge(states: State | Sequence[State]) -> State:
    if isinstance(states, Mapping):
        return states
    if not isinstance(states, list | tuple) or not all(isinstance(state, Mapping) for state in states):
        raise errors.ValueError(f"functional_call: expected a dict or a list of dicts, but got {type(states).__name__}")
    names = [name for state in states for name in state]
    merged = {name: tensor for state in states for name, tensor in state.items()}
    if len(merged) < len(names):
        repeated = sorted({name for name in merged if names.count(name) > 1})
        raise errors.ValueError(f"functional_call: {repeated} appear in more than one dict")
    return merged


def _slots(module: torch.nn.Module) -> dict[str, Slot]:
    """Every parameter and buffer, under each name that it has."""
    return {
        f"{path}.{key}" if path else key: (store, key)
        for path, submodule in module.named_modules(remove_duplicate=False)
        for store in (submodule._parameters, submodule._buffers)
        for key, tensor in store.items()
        if tensor is not None
    }


def _slot_outside(module: torch.nn.Module, name: str) -> Slot:
    """Where `name` goes if it is not one of `_slots`: an unset parameter or buffer, or a plain attribute."""
    path, _, key = name.rpartition(".")
    submodule = module.get_submodule(path)
    stores: tuple[MutableMapping[str, Any], ...] = submodule._parameters, submodule._buffers
    return next((store for store in stores if key in store), vars(submodule)), key


def _extend_to_tied(state: State, slots: dict[str, Slot]) -> State:
    """`state`, with each replacement also under the other names of the tensor that it replaces."""
    first_names: dict[int, str] = {}
    for name in state:
        if name in slots:
            store, key = slots[name]
            first = first_names.setdefault(id(store[key]), name)
            if state[first] is not state[name]:
                raise errors.ValueError(
                    f"functional_call: got different values for {first!r} and {name!r}, which are tied; "
                    "give one of them, or pass tie_weights=False"
                )
    tied = {name: first_names.get(id(store[key])) for name, (store, key) in slots.items()}
    return {name: state[first] for name, first in tied.items() if first is not None} | dict(state)


def functional_call(
    module: torch.nn.Module,
    parameter_and_buffer_dicts: State | Sequence[State],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls `module` with the given tensors in the place of its parameters and buffers of those names.

    With `tie_weights`, a tensor that the module holds under several names is replaced under all of them. With
    `strict`, the names have to be exactly the module's.
    """
    given = _merge(parameter_and_buffer_dicts)
    slots = _slots(module)
    state = _extend_to_tied(given, slots) if tie_weights else given
    if strict and state.keys() != slots.keys():
        raise errors.ValueError(
            f"functional_call: missing keys {sorted(slots.keys() - state.keys())}, "
            f"unexpected keys {sorted(state.keys() - slots.keys())}"
        )
    targets = {name: slots.get(name) or _slot_outside(module, name) for name in state}

    # All are read before any is replaced, since a submodule that is used twice has two names for one slot.
    originals = [(store, key, store.get(key, _ABSENT)) for store, key in targets.values()]
    try:
        for name, (store, key) in targets.items():
            store[key] = state[name]
        positional = args if isinstance(args, tuple) else () if args is None else (args,)
        return module(*positional, **(kwargs or {}))
    finally:
        # As in torch.func, the caller's dict receives what the module assigned to a buffer.
        if isinstance(given, dict):
            given.update({name: store[key] for name, (store, key) in targets.items() if name in given and key in store})
        for store, key, original in originals:
            if original is _ABSENT:
                store.pop(key, None)
            else:
                store[key] = original


def stack_module_state(models: Sequence[torch.nn.Module]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters and the buffers of like modules, stacked along a new first dimension, for `vmap` to map over.

    The stacked tensors are new leaves: they can be handed to an optimizer, and have no link to the modules.
    """
    if not models:
        raise errors.ValueError("stack_module_state: expected at least one module")
    if len({model.training for model in models}) > 1:
        raise errors.ValueError("stack_module_state: some modules are in training mode and some in eval mode")
    if len({type(model) for model in models}) > 1:
        names = sorted({type(model).__name__ for model in models})
        raise errors.ValueError(f"stack_module_state: expected modules of one class, but got {names}")
    return (
        _stack([dict(model.named_parameters()) for model in models]),
        _stack([dict(model.named_buffers()) for model in models]),
    )


def _stack(states: list[dict[str, Any]]) -> dict[str, Any]:
    stacked = {}
    for name, first in states[0].items():
        tensors = [state[name] for state in states]
        if any(tensor.requires_grad != first.requires_grad for tensor in tensors):
            raise errors.ValueError(f"stack_module_state: {name!r} requires grad in some modules and not in others")
        stacked[name] = torch.stack(tensors).detach().requires_grad_(first.requires_grad)
    return stacked


def replace_all_batch_norm_modules_(root: torch.nn.Module) -> torch.nn.Module:
    """Makes each batch norm in `root` forget its running statistics and use the batch's own. Returns `root`."""
    for module in root.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
