#!/usr/bin/env python3
"""Print docs/operators.md from the registry: `python tools/list_operators.py > docs/operators.md`."""

import itertools

from plait import _core

INTRODUCTION = """\
# Operators

<!-- Generated from the registry by tools/list_operators.py. -->

Every operator runs eagerly and under every transform, at any order. Names, arguments, defaults, broadcasting, dtype
promotion and subgradients are those of PyTorch 2.14.

| From | An operator is called as |
|---|---|
| Python | `plait.sum(x, 0)`, `x.sum(0)`, `plait.linalg.solve(a, b)` |
| `plait.torch` | PyTorch's own function or method |
| C++ | `plait::sum(x, 0)`; [the reference](api/cpp_operators.md) says what each computes |

- A number can stand for a tensor. A list written `*size` may be given as one list or spread out.
- `out=` takes a tensor of the result's shape or an empty one, or a tuple of those.
- `axis` and `keepdims` stand for `dim` and `keepdim`.
- An operator marked † also has an in-place form, whose name ends in `_`.
- Half-precision arithmetic, reductions and products are computed in float32 and rounded once.
- An index out of range and an integer division by zero raise an error, in compiled code too.
- An operator whose result's shape depends on data (`nonzero`, `unique`, `bincount`, indexing by a mask) reads that
  data, which therefore cannot be batched or be an input of `compile`. `nonzero_static` and `x[mask] = number` read
  nothing.

## Differences from PyTorch

| Operator | In plait |
|---|---|
| `out=` | resizes no tensor from outside a running transform, and in `plait` only an empty one |
| `conj` and `mH` of a complex tensor | are views inside a transform, and copies outside |
| `narrow` at a 0-d tensor, inside a transform | gives a copy |
| the strides of a computed result | are row-major, but [`plait.torch`](pytorch.md#strides-and-aliases) has its own |
| `where`, `masked_fill`, `tril`, `triu`, indexing | an element that is left out puts no NaN into a derivative |
| the 2-norm, `std` and their kin, where the result is 0 | the gradient is 0, and the second derivative NaN |
| `logsumexp` | a row that is all `-inf` has gradient 0 |
| `var`, `std` and their `_mean` forms with `dim=()` | have the gradient of `dim=None`; PyTorch's is wrong |
| `logcumsumexp` of a complex tensor | its phase may differ by a multiple of 2π |
| `sort`, `argsort`, `mode` | are stable; in `plait.torch`, floating ties come in PyTorch's order on Linux |
| `topk`, `kthvalue` | take the first of equal elements, and `topk` always sorts |
| `eigh`, `eigvalsh` | give NaN for a matrix that is not finite, and never raise |
| `unique`, the Bessel functions, `zeta`, the orthogonal polynomials | have derivatives |
| `as_strided` | raises if it reaches past a PyTorch tensor from outside, into the rest of its storage |
| `view(dtype)` | inside a transform, may change the bits of a half-precision NaN |
| `view(dtype)` of floating numbers, `frexp`, `nextafter` | cannot be exported to ONNX |
| a write that names one element twice | keeps the last value, which takes the whole derivative |

## Host callbacks

`plait.torch` serves the rest of PyTorch's operators by decomposition, but for these. They run in PyTorch, one example
at a time, and warn once. The tests check the list against PyTorch's OpInfo database.

| Operators | Why |
|---|---|
| `aten.geqrf`, `aten.linalg_ldl_factor_ex`, `aten.linalg_ldl_solve` | They give or take LAPACK's packed factors |
| `aten.special_bessel_j0`, `aten.special_bessel_j1`, `aten.special_bessel_y0`, `aten.special_bessel_y1`, \
`aten.special_airy_ai` | PyTorch's values are off by up to 3e-6, so exact ones would not match its own |
| `aten.poisson`, `aten.binomial`, `aten._standard_gamma`, `aten._sample_dirichlet` | They are PyTorch's own samplers |

So does a `torch.library` operator, or a private ATen one that has no decomposition. `chalf`, `hash_tensor` and the
sparse operators raise: plait has no tensors for their results.
"""


def signatures(operator):
    return [signature.removeprefix(operator.name) for signature, _, _ in operator.overloads]


def entries(operators):
    """One line for each overload, without the in-place forms that only repeat another operator's."""
    by_name = {operator.name: operator for operator in operators}
    in_place = {
        operator.name
        for operator in operators
        if (form := by_name.get(f"{operator.name}_")) and signatures(form) == signatures(operator)
    }
    for operator in operators:
        if not (operator.name.endswith("_") and operator.name[:-1] in in_place):
            mark = " †" if operator.name in in_place else ""
            yield from (f"- `{operator.name}{signature}`{mark}" for signature in dict.fromkeys(signatures(operator)))


def document():
    operators = sorted(_core.operators(), key=lambda operator: operator.family)
    families = itertools.groupby(operators, lambda operator: operator.family)
    sections = ["\n".join([f"## {family}\n", *entries(list(members)), ""]) for family, members in families]
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    print(document(), end="")
