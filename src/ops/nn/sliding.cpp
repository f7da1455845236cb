#include "ops/nn/sliding.h"

namespace plait::nn {

using ir::Value;

Sliding::Sliding(Shape kernel, const Ints& stride, const Ints& padding, const Ints& dilation)
    : kernel(std::move(kernel)),
      stride(per_axis(stride, "stride", rank(), 1)),
      dilation(per_axis(dilation, "dilation", rank(), 1)),
      before(to_shape(per_axis(padding, "padding", rank(), 0))),
      after(before) {
  for (Size size : this->kernel)
    require<ShapeError>(size > 0, "expected a kernel with elements, but got size {}", this->kernel);
}

Shape Sliding::counts(const Shape& sizes) const {
  Shape counts;
  for (int64_t i = 0; i < rank(); ++i) {
    const Size slack = before[i] + sizes[i] + after[i] - span(i);
    require<ShapeError>(slack >= 0, "a kernel of size {} and dilation {} does not fit into size {} with padding {}",
                        kernel, dilation, sizes, before);
    counts.push_back(slack / stride[i] + 1);
  }
  return counts;
}

Value Sliding::read(const Value& x, Scalar fill) const {
  counts(last_sizes(x.shape(), rank()));
  return ir::windows(pad_last(x, before, after, fill), last_axes(x, rank()), kernel, stride, dilation);
}

Value Sliding::add_up(const Value& windows, const Shape& sizes) const {
  const int64_t first = windows.rank() - 2 * rank();
  Shape covered = pick(windows.shape(), range(first));
  Shape front;
  Shape back;
  for (int64_t i = 0; i < rank(); ++i) {
    covered.push_back((windows.shape()[first + i] - 1) * stride[i] + span(i));
    front.push_back(-before[i]);
    back.push_back(before[i] + sizes[i] - covered.back());
  }
  return pad_last(ir::fold(windows, covered, range(first, first + rank()), stride, dilation), front, back, 0);
}

}  // namespace plait::nn
