"""Write the type stubs of the built package into the folder that is the only argument.

The operators exist only once the package is imported, so their types and docstrings come from it.
"""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent
from types import ModuleType
from typing import Any

import plait
from plait import _tensor
from plait._core import Operator, Tensor

ROOT = Path(__file__).resolve().parent.parent

# Operators and dtypes hide names such as `int`, so every annotation spells out where it comes from.
PREAMBLE = """\
import builtins as _builtins
import collections.abc as _abc
import types as _types
import typing as _typing

from plait import _core, _stub_types, _tensor
"""
HOMES = {
    "_builtins": ["bool", "bytes", "complex", "dict", "float", "int", "list", "object", "slice", "str", "tuple"],
    "_abc": ["Callable", "Iterator", "Sequence"],
    "_types": ["EllipsisType"],
    "_typing": ["Any"],
    "_core": ["Tensor", "dtype"],
    "_stub_types": ["Number", "TensorLike"],
    "_tensor": ["HookHandle"],
}
QUALIFIED = {name: f"{home}.{name}" for home, names in HOMES.items() for name in names}
SHARED_TYPES = """\
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from plait._core import SymbolicBool, SymbolicFloat, SymbolicSize, Tensor

Number: TypeAlias = complex | np.generic | SymbolicSize | SymbolicFloat | SymbolicBool
TensorLike: TypeAlias = Tensor | np.ndarray[Any, Any] | Number
"""
NUMPY_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}


def qualified(annotation: str) -> str:
    return re.sub(r"(?:\w+\.)*(\w+)", lambda match: QUALIFIED.get(match[1], match[0]), annotation)


def definition(name: str, parameters: list[str], result: str, text: str | None) -> str:
    body = f"\n    {inspect.cleandoc(text)!r}" if text else " ..."
    return f"def {name}({', '.join(parameters)}) -> {result}:{body}"


def result_class(fields: list[str]) -> str:
    return "".join(field.title() for field in fields).replace("_", "") + "Result"


def parameter_type(annotation: str) -> str:
    """As in the registry, a number stands for a tensor or for a list of one."""
    annotation = re.sub(r"^Sequence\[(int|float|bool)\]", r"\1 | \g<0>", annotation)
    return qualified(re.sub(r"\bTensor\b", "TensorLike", annotation))


def parameter_list(signature: str, parameters: list[tuple[str, str, bool]], *, spread: bool) -> list[str]:
    """A variadic list is either `spread` over the remaining positions, or one parameter."""
    positional, keywords = [], []
    for name, annotation, keyword_only in parameters:
        default = " = ..." if re.search(rf"\b{name}=", signature) else ""
        if spread and re.search(rf"\*{name}\b", signature):
            positional.append(f"*{name}: {parameter_type(annotation.removeprefix('Sequence[').removesuffix(']'))}")
        else:
            (keywords if keyword_only else positional).append(f"{name}: {parameter_type(annotation)}{default}")
        if name in NUMPY_KEYWORDS and not re.search(rf"\b{NUMPY_KEYWORDS[name]}\b", signature):
            keywords.append(f"{NUMPY_KEYWORDS[name]}: {parameter_type(annotation)} = ...")
    star = [] if any(each.startswith("*") for each in positional) else ["*"]
    return [*positional, *star, *keywords, f"out: {qualified('Tensor | tuple[Tensor, ...] | None')} = ..."]


def description(operator: Operator) -> str:
    """Its docstring without the signatures."""
    return inspect.getdoc(operator).partition("\n\n")[2]


def operator_stub(name: str, operator: Operator, *, is_method: bool = False) -> str:
    forms = []
    overloads = list(zip(operator.overloads, operator.result_annotations, strict=True))
    # A number can stand for a tensor, so `max(x, 0)` has to meet the overload with a dimension first.
    overloads.sort(key=lambda overload: [kind for _, kind, _ in overload[0][1]].count("Tensor"))
    for (signature, parameters, fields), annotation in overloads:
        result = f"_stub_types.{result_class(fields)}" if fields else qualified(annotation)
        if is_method and not (parameters and parameters[0][1] == "Tensor"):
            continue
        for spread in (False, True):
            listed = parameter_list(signature, parameters, spread=spread)
            forms.append(
                definition(name, ["self", *listed[1:]] if is_method else listed, result, description(operator))
            )
    forms = list(dict.fromkeys(forms))
    return "\n".join(f"@_typing.overload\n{form}" if len(forms) > 1 else form for form in forms)


def function_stub(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    parameters = []
    for parameter in signature.parameters.values():
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        if parameter.kind is parameter.KEYWORD_ONLY and not any(each.startswith("*") for each in parameters):
            parameters.append("*")
        default = "" if parameter.default is parameter.empty else " = ..."
        annotation = qualified(inspect.formatannotation(parameter.annotation))
        parameters.append("self" if parameter.name == "self" else f"{stars}{parameter.name}: {annotation}{default}")
    result = qualified(inspect.formatannotation(signature.return_annotation))
    return definition(name, parameters, result, function.__doc__)


def tensor_member(name: str, member: Any) -> str | None:
    """None for a member that `_core.pyi` has to declare."""
    if name in _tensor.BINARY_METHODS or name in _tensor.REFLECTED_METHODS:
        return definition(name, ["self", f"other: {qualified('TensorLike')}"], qualified("Tensor"), None)
    if name in _tensor.UNARY_METHODS:
        return definition(name, ["self"], qualified("Tensor"), None)
    if isinstance(member, Operator):
        return operator_stub(name, member, is_method=True)
    if isinstance(member, property) and isinstance(member.fget, Operator):
        return "@_builtins.property\n" + definition(name, ["self"], qualified("Tensor"), description(member.fget))
    if isinstance(member, property) and inspect.isfunction(member.fget):
        return "@_builtins.property\n" + function_stub(name, member.fget)
    return function_stub(name, member) if inspect.isfunction(member) else None


def tensor_base() -> str:
    stubs = filter(None, (tensor_member(name, member) for name, member in vars(Tensor).items()))
    return f"{PREAMBLE}\nclass TensorMethods:\n" + indent("\n".join(stubs), "    ")


def core_stub() -> str:
    """The source's stub with the extension's docstrings, in which `Tensor` gets its methods from `TensorMethods`."""
    module = ast.parse((ROOT / "python/plait/_core.pyi").read_text())
    tensor = next(node for node in module.body if getattr(node, "name", None) == "Tensor")
    tensor.bases = [ast.Name("TensorMethods")]
    tensor.body = [
        node
        for node in tensor.body
        if node.name != "__getattr__" and not tensor_member(node.name, vars(Tensor).get(node.name))
    ]
    add_docstrings(module, plait._core)
    module.body.insert(1, ast.ImportFrom("plait._tensor_methods", [ast.alias("TensorMethods")], 0))
    return ast.unparse(module)


def add_docstrings(scope: ast.Module | ast.ClassDef, owner: Any) -> None:
    for node in scope.body:
        if not isinstance(node, ast.FunctionDef | ast.ClassDef) or node.name not in vars(owner):
            continue
        member = vars(owner)[node.name]
        text = member.__doc__ or ""
        if isinstance(node, ast.ClassDef):
            add_docstrings(node, member)
        elif text.startswith((f"{node.name}(", "(self)")):
            text = text.partition("\n\n")[2]  # The extension puts the signature first.
        if text:
            rest = node.body if isinstance(node, ast.ClassDef) else []
            node.body = [ast.Expr(ast.Constant(text)), *rest]


def shared_types() -> str:
    results = {
        result_class(fields): fields for each in _tensor.OPERATORS.values() for _, _, fields in each.overloads if fields
    }
    return SHARED_TYPES + "".join(
        f"\nclass {name}(NamedTuple):\n" + "".join(f"    {field}: Tensor\n" for field in fields)
        for name, fields in results.items()
    )


def home_of(name: str, member: Any) -> str | None:
    """The private module that defines `member`."""
    homes = [getattr(member, "__module__", None), "plait._core"]
    return next(
        (home for home in homes if home not in (None, "plait") and getattr(sys.modules[home], name, None) is member),
        None,
    )


def public_members(module: ModuleType) -> Iterator[tuple[str, Any]]:
    for name, member in vars(module).items():
        is_ours = isinstance(member, Operator | plait.dtype | float) or name in getattr(module, "__all__", ())
        is_error = inspect.isclass(member) and issubclass(member, plait.Error)
        is_submodule = inspect.ismodule(member) and member.__name__ == f"{module.__name__}.{name}"
        if not name.startswith("_") and (is_ours or is_error or is_submodule):
            yield name, member


def module_stubs(module: ModuleType, file: str) -> Iterator[tuple[str, str]]:
    """The stub of `module`, and those of its submodules that have no source."""
    lines = [repr(module.__doc__), PREAMBLE]
    for name, member in public_members(module):
        if isinstance(member, Operator):
            lines.append(operator_stub(name, member))
        elif isinstance(member, plait.dtype | float):
            lines.append(f"{name}: {qualified(type(member).__name__)}")
        elif inspect.ismodule(member):
            lines.append(f"from . import {name} as {name}")
            if not hasattr(member, "__file__"):
                yield from module_stubs(member, f"{name}.pyi")
        elif home := home_of(name, member):
            lines.append(f"from {home} import {name} as {name}")
        else:
            lines.append(function_stub(name, member))
    if module is plait:
        lines += [f"__version__: {qualified('str')}", f"__all__ = {plait.__all__}"]
    yield file, "\n".join(lines)


def main(folder: Path) -> None:
    stubs = {"_core.pyi": core_stub(), "_stub_types.pyi": shared_types(), "_tensor_methods.pyi": tensor_base()}
    for file, text in (*stubs.items(), *module_stubs(plait, "__init__.pyi")):
        (folder / file).unlink(missing_ok=True)
        (folder / file).write_text(text + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
