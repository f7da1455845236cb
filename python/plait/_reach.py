"""Finds the Python state that a function can read, so that `compile` notices when it changes.

The search follows closure variables, the globals that the code loads, the contents of containers, and those attributes
of objects, classes and modules whose names occur in the code or in the strings that it has met.
"""

import argparse
import contextlib
import contextvars
import dis
import functools
import gc
import string
import sys
import threading
import types
import weakref
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Iterable, Set
from typing import Any

import numpy as np

from plait import errors
from plait._core import Tensor, Watch

Place = Watch.Place

# Larger containers and arrays are taken for data sets, which would be slow to check on every call.
_LONGEST_CONTAINER = 4096
_LARGEST_ARRAY_BYTES = 1024

# The globals of these do not change. PyTorch's modules are searched, since they read their mode and their hooks.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "plait", "torch"}
_SEARCHED_ANYWAY = "torch.nn.modules."
# The objects of these packages keep their settings in attributes, which only their own code names.
_READ_WHOLE = ("torch.ao.", "torch.amp.", "torch.distributions.", "torch.nn.utils.", "torch.optim.")

# What Python and custom functions look up without the code naming it.
_IMPLICIT_NAMES = (
    *("__call__", "__wrapped__", "__getattr__", "__getattribute__", "__getitem__", "__iter__", "__len__", "__enter__"),
    *("__init__", "__post_init__", "forward", "setup_context", "backward", "jvp", "vjp", "vmap"),
    *("__neg__", "__float__", "__int__", "__index__", "__bool__", "__contains__", "__get__", "__torch_function__"),
    *(f"__{side}{name}__" for side in ("", "r", "i") for name in ("add", "sub", "mul", "truediv", "matmul", "pow")),
    "",  # The stem of a name that is a number.
)
# Values that lead nowhere.
_LEAF_TYPES = (type(None), int, float, complex, bytes)

# Descriptors, by which a watch reads what is no item of a dict.
_CODE, _DEFAULTS, _KEYWORD_DEFAULTS = (
    vars(types.FunctionType)[f"__{name}__"] for name in ("code", "defaults", "kwdefaults")
)
_CLASS = vars(object)["__class__"]
_CONTEXT_VALUE = property(contextvars.ContextVar.get)
_ATTRIBUTES = property(vars)

_IMPORT = dis.opmap["IMPORT_NAME"]
_VIEWS: tuple[type, ...] = (types.MappingProxyType, type({}.keys()), type({}.values()), type({}.items()))
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


def _is_library(module: object) -> bool:
    return (
        isinstance(module, str) and module.partition(".")[0] in _LIBRARIES and not module.startswith(_SEARCHED_ANYWAY)
    )


def _is_read_whole(kind: type) -> bool:
    is_wrapper = issubclass(kind, ChainMap | UserDict | UserList)
    return is_wrapper or any(str(base.__module__).startswith(_READ_WHOLE) for base in kind.__mro__)


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that `code` and the functions inside it load, and all that might be the name of an attribute."""
    loaded = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    names = {*code.co_names, *(constant for constant in code.co_consts if isinstance(constant, str))}
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner_loaded, inner_names = _names_in(constant)
            loaded |= inner_loaded
            names |= inner_names
    return frozenset(loaded), frozenset(names)


@functools.lru_cache(maxsize=4096)
def _imports_in(code: types.CodeType) -> list[str]:
    """Installed packages import inside functions to put off loading large ones, which would be slow to search."""
    if _IMPORT not in code.co_code[::2] or "site-packages" in code.co_filename:
        return []
    return [step.argval for step in dis.get_instructions(code) if step.opcode == _IMPORT]


def _new_phase(place: Place, owner: Any, key: Any, former: Any) -> list[Any]:
    """What a changed place holds now, in a list, if it was filled, emptied or switched."""
    if isinstance(owner, dict) and place is not Place.item:
        is_tally = owner and all(type(value) in (int, float) for value in owner.values())
        return [] if is_tally else [owner]
    present = Watch().add(place, owner, key)
    return [present] if any(each is None or isinstance(each, bool) for each in (former, present)) else []


def _keep(node: Any) -> None:
    if isinstance(node, Tensor):
        with contextlib.suppress(errors.TraceError):  # It depends on an argument, and stays unreadable.
            node._export()


class Search:
    """Fills `watch` with all that can be reached from `roots`."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.watch = Watch()
        self.pending = list(roots)
        self.visited: dict[int, Any] = {}
        self.watched: set[tuple[int, Any]] = set()
        self.names = set(_IMPLICIT_NAMES)
        # For each name that no code has used so far, the places that become relevant once some does.
        self.dormant: dict[str, list[tuple[Place, Any, Any]]] = {}
        self.run()

    def run(self) -> None:
        while self.pending:
            node = self.pending.pop()
            if type(node) in weakref.ProxyTypes:
                with contextlib.suppress(ReferenceError):
                    self.pending.append(node.__reduce_ex__.__self__)
            elif isinstance(node, str):
                self.learn({node})
            elif not isinstance(node, _LEAF_TYPES) and id(node) not in self.visited:
                self.visited[id(node)] = node
                self.visit(node)

    def settle(self) -> list[tuple[Any, Any]]:
        """Call it after the trace. Gives the key and the former content of each place that the function changed.

        An update, such as to a count of its calls, is no reason to trace again. After a change of phase, such as a
        cache that it has filled, the next call may take another path, so the trace serves only once.
        """
        changes = self.watch.drop_changed()
        phases = [_new_phase(*change) for change in changes]
        if any(phases):
            self.expire()
            # The tensors that it has kept read memory that is about to change. A front end's hold theirs as `_value`.
            for node in Search([*phases, "_value"]).visited.values():
                _keep(node)
        return [(key, former) for _, _, key, former in changes]

    def expire(self) -> None:
        """Makes the watch fail from now on."""
        changing: list[None] = []
        self.watch.add(Place.length, changing)
        changing.append(None)

    def learn(self, names: Set[str]) -> None:
        for name in names - self.names:
            self.names.add(name)
            for place in self.dormant.pop(name, ()):
                self.follow(*place)

    def follow(self, place: Place, owner: Any, key: Any = None) -> None:
        if (id(owner), key) not in self.watched:
            self.watched.add((id(owner), key))
            self.pending.append(self.watch.add(place, owner, key))

    def follow_if_named(self, name: str, place: Place, owner: Any, key: Any) -> None:
        if name in self.names:
            self.follow(place, owner, key)
        else:
            self.dormant.setdefault(name, []).append((place, owner, key))

    def visit(self, node: Any) -> None:
        if parts := _PARTS.get(type(node)):
            self.pending += (getattr(node, part) for part in parts)
        elif isinstance(node, types.FunctionType):
            self.visit_function(node)
        elif isinstance(node, type):
            self.visit_class(node)
        elif isinstance(node, types.ModuleType):
            if not _is_library(node.__name__):
                self.visit_attributes(vars(node))
        elif isinstance(node, _VIEWS):
            self.pending += gc.get_referents(node)
        elif isinstance(node, weakref.ref):
            self.pending.append(node())
        elif isinstance(node, contextvars.ContextVar):
            self.follow(Place.slot, node, _CONTEXT_VALUE)
        elif isinstance(node, np.ndarray):
            if node.nbytes <= _LARGEST_ARRAY_BYTES:
                self.watch.add(Place.bytes, np.asarray(node))  # A subclass may have a `tobytes` that fails.
        elif not isinstance(node, Tensor):
            self.visit_contents(node)
            self.visit_instance(node)

    def visit_function(self, function: types.FunctionType) -> None:
        self.pending += function.__defaults__ or ()
        self.pending += (function.__kwdefaults__ or {}).values()
        if _is_library(function.__globals__.get("__name__")):
            # A decorator or a transform leads to the user's function, but does not change.
            self.pending += (Watch().add(Place.cell, cell) for cell in function.__closure__ or ())
            return
        for cell in function.__closure__ or ():
            self.follow(Place.cell, cell)
        if not str(function.__module__).startswith(_SEARCHED_ANYWAY):
            self.watch.add(Place.slot, function, _CODE)  # A notebook's autoreload replaces it.
            for defaults in _DEFAULTS, _KEYWORD_DEFAULTS:
                if defaults.__get__(function):
                    self.follow(Place.slot, function, defaults)
        loaded, names = _names_in(function.__code__)
        for name in loaded & function.__globals__.keys():
            self.follow(Place.item, function.__globals__, name)
        self.learn(names)
        self.pending += map(sys.modules.get, _imports_in(function.__code__))
        self.visit_attributes(vars(function))

    def visit_class(self, kind: type) -> None:
        self.pending += kind.__bases__
        if not _is_library(kind.__module__):
            for name in vars(kind):
                self.follow_if_named(name, Place.member, kind, name)

    def visit_contents(self, node: Any) -> None:
        if isinstance(node, tuple | frozenset) and len(node) <= _LONGEST_CONTAINER:
            self.pending += node
        elif isinstance(node, list | set | deque) and len(node) <= _LONGEST_CONTAINER:
            self.pending += self.watch.add(Place.elements, node)
        elif isinstance(node, dict | list | set | deque):
            # The order of a dict counts too, as that of the layers in a Sequential.
            self.watch.add(Place.elements if 1 < len(node) <= _LONGEST_CONTAINER else Place.length, node)
            if len(node) <= _LONGEST_CONTAINER:
                for key in node:
                    self.follow(Place.item, node, key)

    def visit_instance(self, node: Any) -> None:
        kind = type(node)
        self.pending.append(kind)
        if not _is_library(kind.__module__):
            self.watch.add(Place.slot, node, _CLASS)
        if isinstance(node, threading.local):
            self.visit_attributes(self.watch.add(Place.slot, node, _ATTRIBUTES), may_hide=True)
        if kind.__dictoffset__ and _is_read_whole(kind):
            self.visit_contents(vars(node))
        elif kind.__dictoffset__:
            self.visit_attributes(vars(node), may_hide=not _is_library(kind.__module__))
            if isinstance(node, argparse.Namespace | types.SimpleNamespace):
                self.follow_if_named("vars", Place.slot, node, _ATTRIBUTES)
        for base in kind.__mro__:
            if "__slots__" in vars(base):
                for name, member in vars(base).items():
                    if isinstance(member, types.MemberDescriptorType):
                        self.follow_if_named(name, Place.slot, node, member)

    def visit_attributes(self, attributes: dict[str, Any], *, may_hide: bool = False) -> None:
        """With `may_hide`, a new attribute counts too: it could take the place of one that the class has."""
        if may_hide:
            self.watch.add(Place.length, attributes)
        for name in list(attributes):
            # Code spells the names of numbered attributes as f"layer{i}".
            for spelling in {name, str(name).rstrip(string.digits)}:
                self.follow_if_named(spelling, Place.item, attributes, name)
