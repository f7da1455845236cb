"""The engine's graphs as FX modules. What ATen has no operator for is a submodule."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn

from plait._core import Graph, Node, flatten
from plait.torch._aten import RULES, Builder, aten, lower
from plait.torch._traced import PLAIN


def _run_in_engine(node: Node, inputs: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    results = node.run(flatten([x.cpu() for x in inputs], PLAIN)[0])
    return [PLAIN.from_tensor(result).to(device) for result in results]


class Step(nn.Module):
    """A part of a graph that runs in Python, which Inductor leaves alone."""

    _is_impure = True  # FX keeps it even if no result is used.


class Checks(Step):
    """Raises for the first of some checks on data that has failed. It waits for the device once for all of them."""

    def __init__(self, nodes: list[Node]) -> None:
        super().__init__()
        self.nodes = nodes

    def forward(self, passed: Tensor, inputs: list[list[Tensor]]) -> None:
        if not passed:
            for node, each in zip(self.nodes, inputs, strict=True):
                _run_in_engine(node, each, passed.device)


class NodeStep(Step):
    def __init__(self, node: Node, device: torch.device) -> None:
        super().__init__()
        self.node, self.device = node, device

    def extra_repr(self) -> str:
        return self.node.name


class InEngine(NodeStep):
    """A host callback, or a primitive that PyTorch lacks. It runs on copies in the CPU's memory."""

    def forward(self, *inputs: Tensor) -> Any:
        return _run_in_engine(self.node, inputs, self.device)


class ControlFlow(NodeStep):
    def __init__(self, node: Node, device: torch.device) -> None:
        super().__init__(node, device)
        self.body = to_module(node["body"], device)

    def zeros(self, first: int = 0) -> list[Tensor]:
        return [torch.zeros(y.shape, dtype=y.dtype, device=self.device) for y in self.node.outputs[first:]]


class When(ControlFlow):
    def forward(self, *inputs: Tensor) -> Any:
        return self.body(*inputs) if inputs[0] else self.zeros()


class While(ControlFlow):
    def forward(self, *inputs: Tensor) -> Any:
        carries, others = inputs[: self.node["carries"]], inputs[self.node["carries"] :]
        while carries[0]:
            carries = self.body(*carries, *others)
        return carries


class Scan(ControlFlow):
    def forward(self, *inputs: Tensor) -> Any:
        count, order = self.node["carries"], -1 if self.node["reverse"] else 1
        end = count + self.node["sequences"]
        carries, sequences, others = inputs[:count], inputs[count:end], inputs[end:]
        entries = []
        for index in range(self.node["size"])[::order]:
            results = self.body(*carries, *(sequence[index] for sequence in sequences), *others)
            carries = results[:count]
            entries.append(results[count:])
        return *carries, *(map(torch.stack, zip(*entries[::order], strict=True)) if entries else self.zeros(count))


_CONTROL_FLOW: dict[str, type[NodeStep]] = {"when": When, "while": While, "scan": Scan}


class ModuleBuilder(Builder):
    """Makes one `GraphModule`."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(fx.Graph(), device)
        self.members: dict[str, Any] = {}
        self.checks: list[tuple[Node, list[fx.Node]]] = []

    def member(self, kind: str, member: Any) -> str:
        name = f"{kind}_{len(self.members)}"
        self.members[name] = member
        return name

    def constant(self, tensor: Tensor) -> fx.Node:
        return self.graph.get_attr(self.member("tensor", tensor))

    def fresh(self, x: fx.Node) -> fx.Node:
        """A row-major copy. What a rule gives may be a view of an input, or repeat its elements."""
        return self(aten.clone.default, x, memory_format=torch.contiguous_format)

    def call(self, graph: Graph, arguments: Sequence[fx.Node]) -> list[fx.Node]:
        """Adds the nodes of `graph`, which is ready for a tensor library, and gives its results."""
        values = {parameter.id: argument for parameter, argument in zip(graph.parameters, arguments, strict=True)}
        for node in graph.nodes:
            results = self.add(node, [values[x.id] for x in node.inputs])
            values.update(zip((y.id for y in node.outputs), results, strict=True))
        self.report_checks()
        return [values[result.id] for result in graph.results]

    def add(self, node: Node, inputs: list[fx.Node]) -> list[fx.Node]:
        if node.name in RULES:
            return lower(self, node, inputs)
        if node.name == "capture":
            return [self.constant(_run_in_engine(node, [], self.device)[0])]
        if node.name == "check":
            # Indices are clamped and nothing else traps, so a check can wait until something could tell.
            self.checks.append((node, inputs))
            return inputs[:1]
        self.report_checks()
        step = _CONTROL_FLOW.get(node.name, InEngine)(node, self.device)
        return self.items(self.graph.call_module(self.member(node.name, step), tuple(inputs)), len(node.outputs))

    def report_checks(self) -> None:
        if self.checks:
            nodes, inputs = map(list, zip(*self.checks, strict=True))
            passed = self(aten.all.default, self(aten.stack.default, [self(aten.all.default, x[0]) for x in inputs]))
            self.graph.call_module(self.member("checks", Checks(nodes)), (passed, inputs))
            self.checks = []

    def finish(self, results: Any) -> fx.GraphModule:
        self.graph.output(results)
        return fx.GraphModule(self.members, self.graph)


def to_module(graph: Graph, device: torch.device, *, with_fresh_results: bool = False) -> fx.GraphModule:
    """`graph`, which is ready for a tensor library, as a function from tensors on `device` to a tuple of them."""
    builder = ModuleBuilder(device)
    arguments = [builder.graph.placeholder(f"input_{index}") for index in range(len(graph.parameters))]
    results = builder.call(graph, arguments)
    return builder.finish(tuple(map(builder.fresh, results) if with_fresh_results else results))


def with_inductor(module: fx.GraphModule) -> fx.GraphModule:
    """Has Inductor compile `module` on its first call. The body of a loop is compiled once, and not unrolled."""
    for step in module.children():
        if isinstance(step, ControlFlow):
            with_inductor(step.body)
        step.forward = torch.compiler.disable(step.forward)
    module.compile(dynamic=False)
    return module
