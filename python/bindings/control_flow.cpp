#include "callback.h"
#include "plait/func/flat_control_flow.h"

namespace plait::python {
namespace {

flat::Branch branch(nb::handle function) {
  return [function] { return call_back<Tensors>(function); };
}

}  // namespace

void bind_control_flow(nb::module_& module) {
  const auto def = [&](const char* name, auto function) { module.def(name, +function, WithoutGil()); };
  def("cond", [](const Tensor& predicate, nb::handle if_true, nb::handle if_false) {
    return flat::cond(predicate, branch(if_true), branch(if_false));
  });
  def("while_loop", [](nb::handle condition, nb::handle step, const Tensors& carries) {
    const auto holds = [condition](const Tensors& inputs) { return call_back<Tensor>(condition, inputs); };
    return flat::while_loop(holds, flat_function(step), carries);
  });
  def("checkpoint", [](nb::handle function) { return flat::checkpoint(branch(function)); });
  module.def(
      "scan",
      [](nb::handle step, const Tensors& carries, const Tensors& sequences, nb::handle length, bool reverse) {
        const flat::ScanOptions options{to_size(length), reverse};
        const nb::gil_scoped_release release;
        return flat::scan(flat_function(step), carries, sequences, options);
      },
      nb::arg("step"), nb::arg("carries"), nb::arg("sequences"), nb::arg("length").none(), nb::arg("reverse"));
}

}  // namespace plait::python
