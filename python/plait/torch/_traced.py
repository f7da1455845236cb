"""The tensors that PyTorch code sees inside a transform."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree

from plait import _containers, _core, errors

# What stands for a tensor: plait's own, PyTorch's with their memory, and PyTorch's inside a transform.
NATIVE = _core.Frontend()
PLAIN = _core.TorchFrontend()
TRACED = _core.TracedFrontend()

_aten = torch.ops.aten
# What PyTorch's own code asks of a tensor with symbolic sizes. It may bake the answer in, so that pins them.
SIZE_QUERIES: dict[Any, Callable[[_core.Tensor], Any]] = {
    **dict.fromkeys((_aten.size.default, _aten.sym_size.default), lambda x: tuple(map(int, x.shape))),
    **dict.fromkeys((_aten.stride.default, _aten.sym_stride.default), lambda x: tuple(map(int, x.stride()))),
    **dict.fromkeys((_aten.numel.default, _aten.sym_numel.default), lambda x: int(x.numel())),
    **dict.fromkeys(
        (_aten.storage_offset.default, _aten.sym_storage_offset.default), lambda x: int(x.storage_offset())
    ),
    **dict.fromkeys((_aten.is_contiguous.default, _aten.sym_is_contiguous.default), lambda x: x.is_contiguous()),
    _aten.dim.default: lambda x: x.ndim,
    # PyTorch then answers from the sizes and strides.
    **dict.fromkeys(
        (
            _aten.is_contiguous.memory_format,
            _aten.is_strides_like_format.default,
            _aten.is_non_overlapping_and_dense.default,
        ),
        lambda x: None,
    ),
}


class Traced(torch.Tensor):
    """A PyTorch tensor without memory, which stands for a plait tensor.

    One that outlives its transform keeps its value, and is a constant from then on.
    """

    __slots__ = ("_value",)
    _value: _core.Tensor
    _plait_grad_fn: Any  # Only set on a leaf, and on what a module's backward hooks are added to.

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _core.in_transform():
            if cls is not Traced:
                return super().__torch_function__(func, types, args, kwargs)  # type: ignore[no-untyped-call]
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **(kwargs or {}))
        if any(isinstance(leaf, Traced) and leaf._value.is_meta for leaf in _pytree.tree_leaves((args, kwargs))):
            from plait.torch._shapes import eval_shape

            return eval_shape(func, *args, **(kwargs or {}))
        return cls.__torch_dispatch__(func, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if query := SIZE_QUERIES.get(func):
            return query(args[0]._value)
        if func is _aten._has_compatible_shallow_copy_type.default:
            return True  # An assignment to `.data` asks this in inference mode.
        if _core.in_transform():
            raise errors.TraceError(f"{func} got a tensor of a transform while PyTorch's modes were switched off")
        args, kwargs = _pytree.tree_map_only(Traced, lambda tensor: PLAIN.from_tensor(tensor._value), (args, kwargs))
        return func(*args, **(kwargs or {}))

    # These come from the plait tensor, because PyTorch's own record cannot hold a symbolic size.
    @property
    def shape(self) -> Any:  # type: ignore[override]
        return _core.torch_shape(self._value)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else _core.torch_size(self._value.size(dim))

    def numel(self) -> Any:
        return _core.torch_size(self._value.numel())

    def dim(self) -> int:
        return self._value.ndim

    ndim = property(dim)

    # Layers ask these all the time, and PyTorch would pass each question through the function mode.
    device = torch.device("cpu")
    is_cuda = is_nested = is_sparse = False

    @property
    def dtype(self) -> Any:  # type: ignore[override]
        return TRACED.from_dtype(self._value.dtype)

    def as_subclass(self, cls: Any) -> Any:
        if not _core.in_transform():
            return PLAIN.from_tensor(self._value).as_subclass(cls)
        alias = to_traced(self._value[...])
        alias.__class__ = traced_type_for(cls)
        return alias

    def __copy__(self) -> torch.Tensor:
        return self.detach()

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return repr(self._value)


# The classes that leave all operators as they are.
ORDINARY_TYPES = frozenset({torch.Tensor, torch.nn.Parameter, Traced})


@functools.cache
def traced_type_for(kind: type) -> type:
    """What a subclass of `torch.Tensor` is inside a transform."""
    if issubclass(kind, Traced):
        return kind
    return Traced if kind is torch.Tensor else type(kind.__name__, (kind, Traced), {"__module__": kind.__module__})


def to_native(tree: Any) -> Any:
    """`tree` with plait's tensors. Only inside a transform."""
    return _core.convert(tree, TRACED, NATIVE)


def to_traced(tree: Any) -> Any:
    return _core.convert(tree, NATIVE, TRACED)


def resolve_lazy_bits(tensor: torch.Tensor) -> torch.Tensor:
    """A copy of a conjugated or negated view whose memory holds its elements as they read."""
    with torch._C._DisableTorchDispatch():
        return tensor.detach().resolve_conj().resolve_neg()


def _split_registered(node: Any) -> _containers.Split | None:
    definition = _pytree.SUPPORTED_NODES.get(type(node))
    if definition is None:
        return None
    children, context = definition.flatten_fn(node)
    return (definition.unflatten_fn, context), children


_containers.splitters.insert(0, _split_registered)
errors.LinAlgError.__bases__ += (torch.linalg.LinAlgError,)  # type: ignore[attr-defined]
