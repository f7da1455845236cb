"""Tensors in .npy and safetensors files."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from plait import _core, errors
from plait._core import Tensor
from plait._tensor import as_tensor

Path: TypeAlias = str | os.PathLike[str]


def _text(value: object, role: str) -> str:
    if not isinstance(value, str):
        raise errors.TypeError(f"save_safetensors: expected {role} to be a str, but got {value!r}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise errors.ValueError(f"save_safetensors: {role} has no form in UTF-8: {value!r}") from error
    return value


def _elements(data: Any, failure: str) -> Tensor:
    try:
        # PyTorch lends no tensor that requires grad.
        return as_tensor(data.detach() if hasattr(data, "detach") else data)
    except errors.Error as error:
        raise type(error)(f"{failure}: {error}") from None


def load_npy(path: Path) -> Tensor:
    """The array in a NumPy `.npy` file of any version, byte order and memory order."""
    return _core.load_npy(os.fsencode(path))


def save_npy(path: Path, tensor: Any) -> None:
    """Writes a tensor, or anything that `as_tensor` takes, to a NumPy `.npy` file, atomically."""
    _core.save_npy(os.fsencode(path), _elements(tensor, "save_npy"))


def load_safetensors(path: Path) -> dict[str, Tensor]:
    """The tensors in a safetensors file, sorted by name."""
    return _core.load_safetensors(os.fsencode(path))


def load_safetensors_metadata(path: Path) -> dict[str, str]:
    """The free text in the header of a safetensors file. It reads no tensor."""
    return _core.load_safetensors_metadata(os.fsencode(path))


def save_safetensors(path: Path, tensors: Mapping[str, Any], metadata: Mapping[str, str] | None = None) -> None:
    """Writes tensors, or anything that `as_tensor` takes, to a safetensors file, atomically."""
    if not isinstance(tensors, Mapping):
        raise errors.TypeError(f"save_safetensors: expected a mapping of tensors, but got a {type(tensors).__name__}")
    _core.save_safetensors(
        os.fsencode(path),
        {
            _text(name, "a tensor's name"): _elements(tensor, f"save_safetensors: {name!r}")
            for name, tensor in tensors.items()
        },
        {
            _text(key, "a metadata key"): _text(value, f"the metadata {key!r}")
            for key, value in (metadata or {}).items()
        },
    )
