#include "func/signature.h"

#include "core/size_expression.h"
#include "primitives/elementwise.h"
#include "tensor/impl.h"
#include "tensor/operation.h"

namespace plait {

bool match(const ir::Types& types, const Tensors& inputs, Bindings& bindings) {
  if (inputs.size() != types.size()) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ir::Type& type = inputs[i].impl().type;
    if (type.dtype != types[i].dtype || type.shape.size() != types[i].shape.size()) return false;
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      const int64_t extent = type.shape[axis].value();
      const Size wanted = types[i].shape[axis];
      const std::optional<int64_t> known = wanted.is_symbolic() ? substitute(wanted, bindings).known() : wanted.known();
      if (!known) {
        if (extent < bounds_of(wanted).low || extent > bounds_of(wanted).high) return false;
        bindings.emplace_back(wanted, extent);
      }
      if (known.value_or(extent) != extent) return false;
    }
  }
  return true;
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
