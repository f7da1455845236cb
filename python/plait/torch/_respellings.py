"""ATen's private spellings of public functions, which everyday code reaches."""

from collections.abc import Callable
from typing import Any

import torch

from plait import _core
from plait.torch._modes import plain_pytorch
from plait.torch._traced import to_native


def _as_key(indices: list[torch.Tensor | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


def _lift_fresh(tensor: torch.Tensor) -> torch.Tensor:
    # A literal has to start afresh on each compiled call, but memory that NumPy lent stays shared.
    with plain_pytorch():
        is_literal = tensor.untyped_storage().resizable()
    return tensor.clone() if is_literal else tensor


def _scalar_tensor(value: Any, dtype: torch.dtype | None = None, **placement: Any) -> torch.Tensor:
    return torch.full((), value, dtype=dtype or torch.get_default_dtype())


def _to_copy(x: torch.Tensor, dtype: torch.dtype | None = None, memory_format: Any = None, **placement: Any) -> Any:
    return x.to(dtype or x.dtype).clone(memory_format=memory_format or torch.preserve_format)


def _is_all_true(valid: torch.Tensor) -> torch.Tensor:
    """PyTorch validates arguments by `if not _is_all_true(valid): raise`. What cannot be read now is checked later."""
    if _core.is_readable(to_native(valid)) and not _core.is_compiling():
        return valid.all()
    _core.check(to_native(valid), "a value fails PyTorch's validation, such as that of a distribution's support")
    return torch.ones((), dtype=torch.bool)


def _assert_async(condition: torch.Tensor, message: str = "an assertion failed") -> None:
    _core.check(to_native(condition.bool()), message.replace("{}", "{ }"))  # The engine fills in empty braces.


RESPELLINGS: dict[str, Callable[..., Any]] = {
    "_assert_async": _assert_async,
    "_is_all_true": _is_all_true,
    "_conj": torch.conj_physical,
    "_local_scalar_dense": lambda x: to_native(x).item(),
    "_neg_view": torch.neg,
    # TransformerEncoder asks this before it picks its inference-only kernel.
    "_nested_tensor_from_mask_left_aligned": lambda x, mask: False,
    "_reshape_alias": lambda x, size, stride: x.view(size),
    "_to_copy": _to_copy,
    "_unsafe_view": torch.reshape,
    "alias": lambda x: x[...],
    "copy_": lambda x, source, non_blocking: x.copy_(source),
    "empty_strided": lambda size, stride, **options: torch.empty(size, **options),
    "index": lambda x, indices: x[_as_key(indices)],
    "lift_fresh": _lift_fresh,
    "lift_fresh_copy": torch.clone,
    "new_empty_strided": lambda x, size, stride, **options: x.new_empty(size, **options),
    "scalar_tensor": _scalar_tensor,
}
