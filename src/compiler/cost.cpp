#include "compiler/cost.h"

#include <cmath>

#include "compiler/view.h"
#include "primitives/builder.h"
#include "rewrite/cost.h"
#include "transforms/control_flow.h"

namespace plait::compiler::cost {
namespace {

bool is_one_of(const ir::Primitive& primitive, std::initializer_list<const ir::Primitive*> primitives) {
  return std::find(primitives.begin(), primitives.end(), &primitive) != primitives.end();
}

}  // namespace

double elements(const ir::Type& type) { return rewrite::elements(type.shape); }

double bytes(const ir::Type& type) { return elements(type) * static_cast<double>(itemsize(type.dtype)); }

double depth(const ir::Node& contraction) {
  double count = 1;
  const Ints& left = contraction[ir::attr::left];
  for (size_t axis = 0; axis < left.size(); ++axis) {
    if (contains(contraction[ir::attr::result], left[axis])) continue;
    count *= amount(contraction.input(0).shape()[axis]);
  }
  return count;
}

Product::Product(const ir::Node& contraction) : depth(cost::depth(contraction)) {
  const Ints& labels = contraction[ir::attr::result];
  for (size_t axis = 0; axis < labels.size(); ++axis) {
    const double extent = amount(contraction.types()[0].shape[axis]);
    if (!contains(contraction[ir::attr::right], labels[axis])) rows *= extent;
    if (!contains(contraction[ir::attr::left], labels[axis])) columns *= extent;
  }
}

double Product::slowdown(double lanes) const {
  // Each vector is loaded for a few rows only, and eight sums have to be under way to hide their latency.
  auto multiplies = [&](double across, double along) {
    return std::max(std::ceil(along / lanes) * (across < 8 ? across + 2 : across), 8.0);
  };
  return std::min(multiplies(rows, columns), multiplies(columns, rows)) / (rows * columns / lanes) * (depth + 4) /
         depth;
}

double runs(const ir::Node& control_flow) {
  if (control_flow.is(ir::kScan)) return amount(control_flow[ir::attr::size]);
  return control_flow.is(ir::kWhile) ? 100 : 1;
}

bool is_inlined_function(const ir::Primitive& primitive) {
  using namespace ir;
  return is_one_of(primitive, {&kExp, &kExpm1, &kLog, &kLog1p, &kLogistic, &kErf, &kSin, &kCos, &kSinh, &kCosh, &kTanh,
                               &kAsinh, &kAcosh});
}

double operation(const ir::Primitive& primitive, DType dtype) {
  using namespace ir;
  const double parts = is_complex(dtype) ? 4 : 1;
  if (is_one_of(primitive, {&kDiv, &kSqrt})) return 4 * parts;
  if (is_inlined_function(primitive)) return 8 * parts * parts;
  if (is_one_of(primitive, {&kPow, &kRem, &kTan, &kAsin, &kAcos, &kAtan, &kAtanh, &kErfc, &kAtan2, &kPhilox})) {
    return 40 * parts;
  }
  return 0.4 * parts;
}

double access(int64_t stride, int64_t width) {
  return stride == 0 || stride == 1 ? 0.6 : kStrided * static_cast<double>(width);
}

double byte(double working_set, const Machine& machine) {
  // Each level is a ramp, not a step: a cache keeps part of what does not fit.
  auto beyond = [&](double bytes) { return std::clamp(std::log2(working_set / bytes) / 2, 0.0, 1.0); };
  const auto cache = static_cast<double>(machine.cache_bytes);
  return 0.015 + 0.012 * beyond(cache / 32) + 0.05 * beyond(cache / 2) + 0.25 * beyond(cache * 8);
}

double node(const ir::Node& node, const Machine& machine) {
  if (is_view(node) || node.inputs().empty()) return 0;
  const ir::Type& result = node.types()[0];
  const ir::Type& input = node.inputs().back().type();
  const auto lanes = static_cast<double>(machine.lanes(input.dtype));
  if (node.primitive().elementwise) return operation(node.primitive(), input.dtype) * elements(result) / lanes;
  if (node.is(ir::kContract)) return elements(result) * (depth(node) + 4) / (2 * lanes);
  return std::max(elements(result), elements(input)) / lanes;
}

}  // namespace plait::compiler::cost
