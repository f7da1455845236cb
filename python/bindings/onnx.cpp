#include "plait/func/onnx.h"

#include "callback.h"

namespace plait::python {

void bind_onnx(nb::module_& module) {
  using Names = std::vector<std::string>;
  module.def(
      "export_onnx",
      [](nb::handle function, const Tensors& inputs, const nb::bytes& path, const DynamicShapes& dynamic_shapes,
         nb::handle names, const std::vector<std::pair<std::string, Tensor>>& captured_names, bool external_data) {
        const std::string file(path.c_str(), path.size());
        const nb::gil_scoped_release release;
        flat::export_onnx([&](const Tensors& traced) { return call_back<Tensors>(function, traced); }, inputs, file,
                          dynamic_shapes,
                          [&] {
                            const auto [input_names, output_names] = call_back<std::pair<Names, Names>>(names);
                            return OnnxOptions{input_names, output_names, captured_names, external_data};
                          });
      },
      "`names()` gives the names of the inputs and of the outputs, once `function` has been traced.");
}

}  // namespace plait::python
