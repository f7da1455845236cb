#include "func/shapes.h"

#include <algorithm>

#include "func/signature.h"
#include "plait/tensor/symbolic.h"
#include "tensor/operation.h"
#include "tensor/recording.h"

namespace plait::flat {
namespace {

bool differ_only_in_sizes(const ir::Types& a, const ir::Types& b) {
  return std::ranges::equal(a, b, [](const ir::Type& x, const ir::Type& y) {
    return x.dtype == y.dtype && x.shape.size() == y.shape.size();
  });
}

Size bind(const Symbol& declared, int64_t extent, Bindings& bindings) {
  require<ValueError>(!declared.name.empty() && declared.min >= 0,
                      "dynamic_shapes: a symbol needs a name and a min of 0 or more, but got '{}' and {}",
                      declared.name, declared.min);
  const Size symbol = Size::symbol(declared.name, declared.min, declared.max);
  require<ShapeError>(declared.min <= extent && extent <= declared.max,
                      "dynamic_shapes: the dimension called {} has size {}, but has to be {}", declared.name, extent,
                      extent < declared.min ? text("at least {}", declared.min) : text("at most {}", declared.max));
  for (const auto& [known, known_extent] : bindings) {
    if (to_string(known) != declared.name) continue;
    require<ValueError>(provably_equal(known, symbol), "dynamic_shapes: the symbols called {} have different ranges",
                        declared.name);
    require<ShapeError>(known_extent == extent, "dynamic_shapes: the dimensions called {} have sizes {} and {}",
                        declared.name, known_extent, extent);
    return symbol;
  }
  bindings.emplace_back(symbol, extent);
  return symbol;
}

}  // namespace

ir::Types symbolic_types(const Tensors& inputs, const DynamicShapes& dynamic_shapes, Bindings& bindings) {
  require<ValueError>(dynamic_shapes.size() <= inputs.size(),
                      "dynamic_shapes has {} entries, but there are {} input tensors", dynamic_shapes.size(),
                      inputs.size());
  ir::Types types = types_of(inputs);
  for (size_t i = 0; i < dynamic_shapes.size(); ++i) {
    for (const auto& [dim, symbol] : dynamic_shapes[i]) {
      const int64_t rank = inputs[i].dim();
      require<IndexError>(-rank <= dim && dim < rank,
                          "dynamic_shapes: dimension {} is out of range for input {}, which has shape {}", dim, i,
                          inputs[i].shape());
      types[i].shape[dim < 0 ? dim + rank : dim] = bind(symbol, inputs[i].size(dim).value(), bindings);
    }
  }
  return types;
}

DynamicShapes varying_sizes(std::vector<ir::Types> earlier, const ir::Types& now) {
  std::erase_if(earlier, [&](const ir::Types& types) { return !differ_only_in_sizes(types, now); });
  DynamicShapes varying(now.size());
  // One for each symbol. Dimensions that have always been equal share it.
  std::vector<Shape> histories;
  for (size_t i = 0; i < now.size(); ++i) {
    for (int64_t dim = 0; dim < std::ssize(now[i].shape); ++dim) {
      Shape history{now[i].shape[dim]};
      for (const ir::Types& types : earlier) history.push_back(types[i].shape[dim]);
      if (provably_equal(history, Shape(history.size(), history[0]))) continue;
      const auto same = std::ranges::find_if(histories, [&](const Shape& it) { return provably_equal(it, history); });
      varying[i].emplace_back(dim, text("s{}", same - histories.begin()));
      if (same == histories.end()) histories.push_back(std::move(history));
    }
  }
  return histories.empty() ? DynamicShapes() : varying;
}

Tensors eval_shape(const Function& function, const Tensors& inputs) {
  const Recording recording(Recording::Purpose::compile);
  const Level level;
  Tensors arguments;
  for (const Tensor& input : inputs) {
    const ImplRef argument = make_base(ir::parameter(input.impl().type, "depends on an input of eval_shape"));
    argument->strides = input.strides();
    arguments.emplace_back(argument);
  }
  Tensors outputs;
  for (const Tensor& output : function(arguments)) outputs.push_back(meta(output.shape(), output.dtype()));
  return outputs;
}

}  // namespace plait::flat
