#include "func/handover.h"

#include "callback.h"
#include "cpu/program.h"
#include "torch_tensors.h"

// Graphs, for `plait.torch` to turn into FX.

namespace plait::python {
namespace {

struct GraphHandle {
  ir::GraphRef graph;
};

struct NodeHandle {
  std::shared_ptr<const ir::Node> node;

  /// Runs this node alone, in the engine.
  Tensors run(const Tensors& inputs) const {
    ir::Values values;
    for (const Tensor& input : inputs) values.push_back(ir::capture(input.array()));
    ir::EffectScope scope;
    const ir::Values outputs = ir::reapply(*node, std::move(values));
    Tensors results;
    for (Array& array : cpu::evaluate(outputs, scope.take())) results.emplace_back(std::move(array));
    return results;
  }
};

struct ToPython {
  nb::object operator()(DType dtype) const { return TorchFrontend().from_dtype(dtype); }
  nb::object operator()(const Scalar& number) const { return from_scalar(number); }
  nb::object operator()(Size size) const { return from_size(size); }
  nb::object operator()(const Shape& shape) const { return nb::list(from_shape(shape)); }
  nb::object operator()(const ir::GraphRef& graph) const { return nb::cast(GraphHandle{graph}); }
  nb::object operator()(const ir::OpaqueRef& /*opaque*/) const { return nb::none(); }
  nb::object operator()(const auto& plain) const { return nb::cast(plain); }
};

nb::object attribute_of(const NodeHandle& self, const std::string& name) {
  for (const ir::Attribute& item : self.node->attributes().items()) {
    if (item.name == name) return std::visit(ToPython(), item.value);
  }
  throw nb::key_error(name.c_str());
}

}  // namespace

void bind_handover(nb::module_& module) {
  nb::class_<ir::Value>(module, "Value")
      .def_prop_ro("id", &ir::Value::id)
      .def_prop_ro("dtype", [](const ir::Value& self) { return ToPython()(self.dtype()); })
      .def_prop_ro("shape", [](const ir::Value& self) { return ToPython()(self.shape()); });

  nb::class_<NodeHandle>(module, "Node")
      .def_prop_ro("name", [](const NodeHandle& self) { return std::string(self.node->primitive().name); })
      .def_prop_ro("inputs", [](const NodeHandle& self) { return self.node->inputs(); })
      .def_prop_ro("outputs", [](const NodeHandle& self) { return self.node->outputs(); })
      .def("__getitem__", attribute_of)
      .def("__deepcopy__", [](nb::object self, nb::handle /*memo*/) { return self; })
      .def("run", &NodeHandle::run, WithoutGil());

  nb::class_<GraphHandle>(module, "Graph")
      .def_prop_ro("parameters", [](const GraphHandle& self) { return self.graph->parameters(); })
      .def_prop_ro("results", [](const GraphHandle& self) { return self.graph->results(); })
      .def_prop_ro("nodes",
                   [](const GraphHandle& self) {
                     std::vector<NodeHandle> nodes;
                     for (const ir::Node* node : self.graph->nodes()) nodes.push_back({node->shared_from_this()});
                     return nodes;
                   })
      .def("__eq__", [](const GraphHandle& a, const GraphHandle& b) { return a.graph->hash() == b.graph->hash(); })
      .def("__hash__", [](const GraphHandle& self) { return self.graph->nodes().size(); })
      .def(
          "for_tensor_library",
          [](const GraphHandle& self) {
            return GraphHandle{std::make_shared<const ir::Graph>(flat::for_tensor_library(*self.graph))};
          },
          WithoutGil());

  module.def("hand_over", [](const Tensors& sources, const Tensors& outputs) {
    flat::Handover handover = flat::hand_over(sources, outputs);
    Tensors constants;
    for (Array& array : handover.constants) constants.emplace_back(std::move(array));
    return std::tuple(GraphHandle{handover.graph}, constants, handover.takes_key, handover.written);
  });
}

}  // namespace plait::python
