"""ATen's private spellings of public functions, which everyday code reaches."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from plait import _core
from plait.torch._modes import plain_pytorch
from plait.torch._names import route_for_function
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


def _storage_size(size: Sequence[int], stride: Sequence[int], offset: Any) -> Any:
    return 1 + offset + sum(max(extent - 1, 0) * step for extent, step in zip(size, stride, strict=True))


def _as_strided_scatter(
    x: torch.Tensor, source: torch.Tensor, size: list[int], stride: list[int], offset: int | None = None
) -> torch.Tensor:
    """The write goes to a copy of the storage, of which the result shows what `x` does."""
    x = x.contiguous() if 0 in x.stride() else x
    own = x.shape, x.stride(), int(x.storage_offset())
    written = size, stride, int(x.storage_offset()) if offset is None else offset
    storage = x.new_zeros(max(_storage_size(*own), _storage_size(*written)))
    view: Callable[..., torch.Tensor] = torch.ops.aten.as_strided
    view(storage, *own).copy_(x)
    view(storage, *written).copy_(source)
    return view(storage, *own)


def _empty_permuted(size: Sequence[int], order: Sequence[int], **options: Any) -> torch.Tensor:
    return torch.empty([size[axis] for axis in order], **options).movedim(tuple(range(len(order))), tuple(order))


def _resize(x: torch.Tensor, size: list[int], memory_format: Any = None) -> torch.Tensor:
    """Another shape takes the elements in the order in which they lie in memory."""
    if list(x.shape) == size:
        return x.clone()
    elements = x.flatten() if x.is_contiguous() else x.as_strided([x.numel()], [1])
    return torch.nn.functional.pad(elements, (0, math.prod(size) - x.numel())).view(size)


def _norm(normalization: int, *, forward: bool) -> str:
    """ATen's transforms divide by 1, by the root of the length, or by the length."""
    return ("backward", "ortho", "forward")[normalization if forward else 2 - normalization]


def _fft_c2c(x: torch.Tensor, dim: list[int], normalization: int, forward: bool) -> Any:
    return (torch.fft.fftn if forward else torch.fft.ifftn)(x, dim=dim, norm=_norm(normalization, forward=forward))


def _fft_r2c(x: torch.Tensor, dim: list[int], normalization: int, onesided: bool) -> Any:
    return (torch.fft.rfftn if onesided else torch.fft.fftn)(x, dim=dim, norm=_norm(normalization, forward=True))


def _fft_c2r(x: torch.Tensor, dim: list[int], normalization: int, length: int) -> Any:
    return torch.fft.irfftn(x, [-1] * (len(dim) - 1) + [length], dim, _norm(normalization, forward=False))


def _groups(function: Callable[..., Any], x: torch.Tensor, dim: int | None = None) -> Any:
    """All three results of `unique` or its kin. Under autocast, calling `function` itself would lead back here."""
    route = route_for_function(function)
    assert route is not None
    return route((x,), {"return_inverse": True, "return_counts": True, "dim": dim})


def _foreach_weighted(name: str) -> Callable[..., Any]:
    """`addcmul` or its kin on lists. PyTorch's kernel would read a tensor of weights, as Adam gives, from memory."""

    def each(x: torch.Tensor, first: torch.Tensor, second: torch.Tensor, weight: Any) -> Any:
        method = getattr(x, name)
        return method(first * weight, second) if torch.is_tensor(weight) else method(first, second, value=weight)

    def run(xs: list[torch.Tensor], firsts: list[torch.Tensor], seconds: list[torch.Tensor], value: Any = 1) -> Any:
        weights = value if isinstance(value, list | torch.Tensor) else [value] * len(xs)
        results = [each(*operands) for operands in zip(xs, firsts, seconds, weights, strict=True)]
        return None if name.endswith("_") else results

    return run


RESPELLINGS: dict[str, Callable[..., Any]] = {
    "_assert_async": _assert_async,
    "_is_all_true": _is_all_true,
    "_conj": torch.conj_physical,
    "_fft_c2c": _fft_c2c,
    "_fft_c2r": _fft_c2r,
    "_fft_r2c": _fft_r2c,
    **{f"_foreach_{name}": _foreach_weighted(name) for name in ("addcdiv", "addcdiv_", "addcmul", "addcmul_")},
    "_local_scalar_dense": lambda x: to_native(x).item(),
    "_neg_view": torch.neg,
    # TransformerEncoder asks this before it picks its inference-only kernel.
    "_nested_tensor_from_mask_left_aligned": lambda x, mask: False,
    "_reshape_alias": lambda x, size, stride: x.view(size),
    "_to_copy": _to_copy,
    "_unique2": lambda x, *flags: _groups(torch.unique, x),
    "_unsafe_view": torch.reshape,
    "alias": lambda x: x[...],
    "as_strided_scatter": _as_strided_scatter,
    "copy_": lambda x, source, non_blocking: x.copy_(source),
    "empty_permuted": _empty_permuted,
    "empty_strided": lambda size, stride, **options: torch.empty(size, **options),
    "index": lambda x, indices: x[_as_key(indices)],
    "lift_fresh": _lift_fresh,
    "lift_fresh_copy": torch.clone,
    "new_empty_strided": lambda x, size, stride, **options: x.new_empty(size, **options),
    "resize": _resize,
    "scalar_tensor": _scalar_tensor,
    "unique_consecutive": lambda x, inverse=False, counts=False, dim=None: _groups(torch.unique_consecutive, x, dim),
    "unique_dim": lambda x, dim, *flags: _groups(torch.unique, x, dim),
}
