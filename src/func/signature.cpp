#include "func/signature.h"

#include <algorithm>

#include "core/size_expression.h"
#include "primitives/elementwise.h"
#include "tensor/impl.h"
#include "tensor/operation.h"

namespace plait {
namespace {

template <typename Extents>
bool fits(const ir::Type& type, DType dtype, const Extents& shape, Bindings& bindings) {
  return dtype == type.dtype && std::ranges::equal(type.shape, shape, [&](Size wanted, Size given) {
           const int64_t extent = given.value();
           if (!wanted.is_symbolic()) return wanted.value() == extent;
           const std::optional<Dimension> dimension = as_dimension(wanted);
           if (!dimension) return substitute(wanted, bindings).known() == extent;
           const std::optional<int64_t> value = dimension->solve(extent);
           for (const auto& [symbol, bound] : bindings) {
             if (provably_equal(symbol, dimension->symbol)) return value == bound;
           }
           if (value) bindings.emplace_back(dimension->symbol, *value);
           return value.has_value();
         });
}

}  // namespace

bool match(const ir::Types& types, const Tensors& inputs, Bindings& bindings) {
  return std::ranges::equal(types, inputs, [&](const ir::Type& type, const Tensor& input) {
    return fits(type, input.dtype(), input.shape(), bindings);
  });
}

bool match(const ir::Types& types, std::span<const Array> inputs, Bindings& bindings) {
  return std::ranges::equal(types, inputs, [&](const ir::Type& type, const Array& input) {
    return fits(type, input.dtype, input.shape, bindings);
  });
}

std::string describe(const ir::Types& types) {
  std::string list;
  for (const ir::Type& type : types) list += (list.empty() ? "" : ", ") + to_string(type);
  return "(" + list + ")";
}

ir::Types types_of(const Tensors& tensors) {
  ir::Types types;
  for (const Tensor& tensor : tensors) types.push_back(tensor.impl().type);
  return types;
}

ir::Values directions(std::string_view name, std::string_view kind, const Tensors& tensors, const ir::Types& types) {
  require<ValueError>(tensors.size() == types.size(), "{}: expected {} {}s, but got {}", name, types.size(), kind,
                      tensors.size());
  ir::Values values(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) continue;
    require<ShapeError>(tensors[i].shape() == types[i].shape, "{}: expected {} {} to have shape {}, but got {}", name,
                        kind, i, types[i].shape, tensors[i].shape());
    const DType dtype = tensors[i].dtype();
    require<TypeError>(
        is_inexact(dtype) == is_inexact(types[i].dtype) && is_complex(dtype) == is_complex(types[i].dtype),
        "{}: expected {} {} to have dtype {}, but got {}", name, kind, i, types[i].dtype, dtype);
    values[i] = ir::convert(value_of(tensors[i]), types[i].dtype);
  }
  return values;
}

}  // namespace plait
