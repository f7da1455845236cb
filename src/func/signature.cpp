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
           const std::optional<int64_t> known = (wanted.is_symbolic() ? substitute(wanted, bindings) : wanted).known();
           if (known) return *known == extent;
           bindings.emplace_back(wanted, extent);
           return bounds_of(wanted).low <= extent && extent <= bounds_of(wanted).high;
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
    require<TypeError>(is_inexact(dtype) && is_complex(dtype) == is_complex(types[i].dtype),
                       "{}: expected {} {} to have dtype {}, but got {}", name, kind, i, types[i].dtype, dtype);
    values[i] = ir::convert(value_of(tensors[i]), types[i].dtype);
  }
  return values;
}

}  // namespace plait
