"""Reshaping and transposing by a pattern, in the notation of einops."""

import math
import re
from collections.abc import Sequence

import torch

from plait import errors

# For each dimension, the names of the axes that it holds, outermost first.
Side = list[list[str]]

_NAME = r"[^\W\d]\w*|\.\.\.|1\b"
_DIMENSION = rf"\s*(?:\(((?:\s*(?:{_NAME}))*+)\s*\)|({_NAME}))"


def _parse(side: str, unnamed: list[str]) -> Side:
    if not re.fullmatch(rf"(?:{_DIMENSION})*+\s*", side):
        raise errors.ValueError(f"rearrange: cannot read {side!r}; expected names, 1, ... and (groups of those)")
    dimensions = []
    for group, name in re.findall(_DIMENSION, side):
        words = re.findall(_NAME, group or name)
        axes = [axis for word in words for axis in {"...": unnamed, "1": []}.get(word, [word])]
        dimensions += [[axis] for axis in axes] if name == "..." else [axes]
    return dimensions


def _axis_lengths(shape: Sequence[int], side: Side, known: dict[str, int]) -> dict[str, int]:
    lengths: dict[str, int] = {}
    for size, axes in zip(shape, side, strict=True):
        unknown = [axis for axis in axes if axis not in known]
        rest = math.prod(known[axis] for axis in axes if axis in known)
        if len(unknown) > 1 or ((rest == 0 or size % rest) if unknown else size != rest):
            raise errors.ShapeError(f"rearrange: cannot split a dimension of size {size} into {axes}, given {known}")
        lengths |= {axis: known[axis] if axis in known else size // rest for axis in axes}
    return lengths


def rearrange(tensor: torch.Tensor | Sequence[torch.Tensor], pattern: str, **axes_lengths: int) -> torch.Tensor:
    """`tensor` with its axes split, reordered and merged as `pattern` says: "b (h p) w -> b h (w p)" with `p=2`.

    A sequence of tensors is stacked first.
    """
    if not isinstance(tensor, torch.Tensor):
        tensor = torch.stack(list(tensor))
    left, arrow, right = pattern.partition("->")
    if not arrow:
        raise errors.ValueError(f"rearrange: the pattern {pattern!r} has no '->'")
    unnamed = [f".{position}" for position in range(tensor.dim() - len(_parse(left, [])))]
    before, after = _parse(left, unnamed), _parse(right, unnamed)
    if len(before) != tensor.dim():
        raise errors.ShapeError(f"rearrange: {left.strip()!r} does not fit a tensor of shape {tuple(tensor.shape)}")
    old, new = ([axis for axes in side for axis in axes] for side in (before, after))
    if sorted(old) != sorted(new) or len(set(old)) < len(old) or not axes_lengths.keys() <= set(old):
        raise errors.ValueError(f"rearrange: each axis has to appear once on each side of {pattern!r}")
    lengths = _axis_lengths(tensor.shape, before, axes_lengths)
    moved = tensor.reshape([lengths[axis] for axis in old]).permute([old.index(axis) for axis in new])
    return moved.reshape([math.prod(lengths[axis] for axis in axes) for axes in after])
