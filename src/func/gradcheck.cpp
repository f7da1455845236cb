#include <cmath>

#include "core/require.h"
#include "plait/func/custom.h"
#include "plait/ops/ops.h"

namespace plait {
namespace {

/// A map between float64 vectors.
using VectorFunction = std::function<Tensor(const Tensor&)>;

/// The real numbers in those of `tensors` that have derivatives, as one float64 vector.
Tensor pack(const Tensors& tensors) {
  Tensors parts{zeros({0}, float64)};
  for (const Tensor& tensor : tensors) {
    if (!is_inexact(tensor.dtype())) continue;
    parts.push_back(to(flatten(is_complex(tensor.dtype()) ? view_as_real(tensor) : tensor), float64));
  }
  return cat(parts);
}

/// Tensors like `models`, with the numbers that `pack` took replaced by `packed`.
Tensors unpack(const Tensor& packed, Tensors models) {
  Size start = 0;
  for (Tensor& tensor : models) {
    if (!is_inexact(tensor.dtype())) continue;
    Shape shape = tensor.shape();
    if (is_complex(tensor.dtype())) shape.emplace_back(2);
    const Tensor numbers = clone(reshape(narrow(packed, 0, start, numel(shape)), shape));
    tensor = is_complex(tensor.dtype()) ? view_as_complex(numbers) : numbers;
    start += numel(shape);
  }
  return models;
}

Tensor jacobian(const VectorFunction& function, const Tensor& point, bool reverse) {
  const auto wrapped = [&](const Tensors& inputs) { return flat::Outputs{{function(inputs[0])}, {}}; };
  return (reverse ? flat::jacrev(wrapped, {point}) : flat::jacfwd(wrapped, {point})).derivatives[0];
}

void check(const VectorFunction& function, const Tensor& point, const GradcheckOptions& options, int order) {
  const int64_t count = point.numel().value();
  const Tensor steps = eye(count, count, float64) * options.eps;
  Tensors columns;
  for (int64_t i = 0; i < count; ++i) {
    columns.push_back((function(point + steps[i]) - function(point - steps[i])) / (2 * options.eps));
  }
  const std::vector<double> expected = stack(columns, 1).to_vector<double>();

  for (const bool reverse : {true, false}) {
    if (!(reverse ? options.reverse : options.forward)) continue;
    const std::vector<double> actual = jacobian(function, point, reverse).to_vector<double>();
    for (int64_t i = 0; i < std::ssize(actual); ++i) {
      require<ValueError>(std::abs(actual[i] - expected[i]) <= options.atol + options.rtol * std::abs(expected[i]),
                          "gradcheck: at order {}, {} mode gives {} for the derivative of output element {} by input "
                          "element {}, but finite differences give {}",
                          order, reverse ? "reverse" : "forward", actual[i], i / count, i % count, expected[i]);
    }
    if (order < options.order) {
      check([&](const Tensor& x) { return flatten(jacobian(function, x, reverse)); }, point, options, order + 1);
    }
  }
}

}  // namespace

void gradcheck(const flat::Function& function, const Tensors& inputs, const GradcheckOptions& options) {
  require<ValueError>(options.eps > 0 && options.order > 0 && (options.reverse || options.forward),
                      "gradcheck: expected a positive eps and order and at least one mode, but got eps {} and order {}",
                      options.eps, options.order);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType dtype = inputs[i].dtype();
    require<TypeError>(!is_inexact(dtype) || real_dtype(dtype) == float64,
                       "gradcheck: finite differences need double precision, but input {} has dtype {}", i, dtype);
  }
  const Tensor point = pack(inputs);
  require<ValueError>(point.numel() > 0, "gradcheck: expected at least one floating or complex input element");
  check([&](const Tensor& x) { return pack(function(unpack(x, inputs))); }, point, options, 1);
}

}  // namespace plait
