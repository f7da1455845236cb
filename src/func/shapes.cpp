#include "func/shapes.h"

#include <algorithm>

#include "core/size_expression.h"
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
  const Size size = declared.size();
  const Dimension dimension = *as_dimension(size);
  const std::optional<int64_t> value = dimension.solve(extent);
  if (!value) {
    const auto [low, high] = bounds_of(size);
    fail<ShapeError>("the dimension called {} has size {}, but has to be {}", size, extent,
                     extent < low    ? text("at least {}", static_cast<int64_t>(low))
                     : extent > high ? text("at most {}", static_cast<int64_t>(high))
                                     : text("that for a whole {}", declared.name));
  }
  for (const auto& [known, known_value] : bindings) {
    if (to_string(known) != declared.name) continue;
    require<ValueError>(provably_equal(known, dimension.symbol), "the symbols called {} have different ranges",
                        declared.name);
    require<ShapeError>(known_value == *value, "by the dimensions that depend on it, {} is both {} and {}",
                        declared.name, known_value, *value);
    return size;
  }
  bindings.emplace_back(dimension.symbol, *value);
  return size;
}

/// Gives the dimensions of `symbol` that of `other`, or makes them static if that is fixed. False if it may not.
bool replace(DynamicShapes& dynamic_shapes, Size symbol, Size other) {
  std::optional<Symbol> replacement;
  for (const auto& dims : dynamic_shapes) {
    for (const auto& [dim, declared] : dims) {
      if (provably_equal(declared.size(), other)) replacement = declared;
    }
  }
  if (other.is_symbolic() && !replacement) return false;
  const auto yields = [&](const std::pair<int64_t, Symbol>& dim) {
    const Symbol::Leeway needed = replacement ? Symbol::Leeway::merge : Symbol::Leeway::merge_or_fix;
    return dim.second.leeway >= needed && provably_equal(dim.second.size(), symbol);
  };
  bool has_changed = false;
  for (auto& dims : dynamic_shapes) {
    has_changed |= std::ranges::any_of(dims, yields);
    if (!replacement) std::erase_if(dims, yields);
    for (auto& dim : dims) {
      if (yields(dim)) dim.second = *replacement;
    }
  }
  return has_changed;
}

}  // namespace

ir::Types symbolic_types(const Tensors& inputs, const DynamicShapes& dynamic_shapes, Bindings& bindings) {
  const ErrorContext context("dynamic_shapes");
  require<ValueError>(dynamic_shapes.size() <= inputs.size(), "got {} entries, but there are {} input tensors",
                      dynamic_shapes.size(), inputs.size());
  ir::Types types = types_of(inputs);
  for (size_t i = 0; i < dynamic_shapes.size(); ++i) {
    for (const auto& [dim, symbol] : dynamic_shapes[i]) {
      const int64_t rank = inputs[i].dim();
      require<IndexError>(-rank <= dim && dim < rank, "dimension {} is out of range for input {}, which has shape {}",
                          dim, i, inputs[i].shape());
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

bool use_leeway(DynamicShapes& dynamic_shapes, const std::vector<Guard>& guards) {
  bool has_changed = false;
  for (const Guard& guard : guards) {
    if (guard.relation != Guard::Relation::equal) continue;
    has_changed |= replace(dynamic_shapes, guard.right, guard.left) || replace(dynamic_shapes, guard.left, guard.right);
  }
  return has_changed;
}

Tensors eval_shape(const Function& function, const Tensors& inputs) {
  const Recording recording(Recording::Purpose::compile);
  const Level level;
  Tensors arguments;
  for (const Tensor& input : inputs) {
    const ImplRef argument = make_base(ir::parameter(input.impl().type, "depends on an input of eval_shape"));
    argument->strides = input.strides();
    argument->offset = input.storage_offset();
    arguments.emplace_back(argument);
  }
  Tensors outputs;
  for (const Tensor& output : function(arguments)) outputs.push_back(meta(output.shape(), output.dtype()));
  return outputs;
}

}  // namespace plait::flat
