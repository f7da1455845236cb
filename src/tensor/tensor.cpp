#include "plait/tensor/tensor.h"

#include "core/axes.h"
#include "cpu/program.h"
#include "primitives/elementwise.h"
#include "tensor/layout.h"
#include "tensor/operation.h"
#include "tensor/overlap.h"
#include "tensor/recording.h"
#include "tensor/views.h"

namespace plait {

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis) {
    strides[axis - 1] = provably_equal(shape[axis], 0) ? strides[axis] : strides[axis] * shape[axis];
  }
  return strides;
}

Array memory_of(Tensor::Impl& tensor) {
  if (tensor.memory) return *tensor.memory;
  const Tensor::Impl& base = tensor.base();
  const Size bytes = tensor.offset * itemsize(tensor.type.dtype) - base.offset * itemsize(base.type.dtype);
  const std::shared_ptr<std::byte>& data = base.memory->data;
  return {{data, data.get() + bytes.value()},
          tensor.type.dtype,
          to_ints(tensor.type.shape),
          to_ints(tensor.strides),
          base.memory->read_only};
}

Tensor::Impl::~Impl() {
  while (view && view->parent.use_count() == 1 && view->parent->view) view = std::move(view->parent->view);
}

void Tensor::Impl::adopt(Array elements) {
  if (strides.empty() || to_ints(strides) == elements.strides) {
    memory = std::move(elements);
  } else {
    memory = allocate_strided(elements.dtype, elements.shape, to_ints(strides));
    cpu::copy(*memory, elements);
  }
  contents = {};
}

Tensor::Tensor(Scalar number) : impl_(std::make_shared<Impl>()) {
  impl_->type.dtype = number.dtype();
  impl_->number = number;
}

Tensor::Tensor(Array array) : impl_(std::make_shared<Impl>()) {
  require_addressable(array);
  impl_->type = {array.dtype, to_shape(array.shape)};
  impl_->memory = std::move(array);
}

Tensor::Impl& Tensor::impl() const {
  require<ValueError>(defined(), "expected a tensor, but got an undefined one");
  return *impl_;
}

DType Tensor::dtype() const { return impl().type.dtype; }
const Shape& Tensor::shape() const { return impl().type.shape; }
Size Tensor::storage_offset() const { return impl().offset; }

Size Tensor::size(int64_t dim) const {
  const int64_t rank = this->dim();
  require<IndexError>(-rank <= dim && dim < rank, "size: dimension {} is out of range for a tensor of shape {}", dim,
                      shape());
  return shape()[dim < 0 ? dim + rank : dim];
}

Shape Tensor::strides() const {
  const Impl& self = impl();
  if (!self.strides.empty()) return self.strides;
  return self.memory ? to_shape(self.memory->strides) : row_major_strides(self.type.shape);
}

bool Tensor::is_contiguous() const {
  const Impl& self = impl();
  if (self.strides.empty()) return !self.memory || self.memory->is_contiguous();
  if (provably_equal(numel(), 0)) return true;
  Size expected = 1;
  for (int64_t axis = dim() - 1; axis >= 0; --axis) {
    const Size extent = self.type.shape[axis];
    if (!provably_equal(self.strides[axis], expected) && extent != 1 && self.strides[axis] != expected) return false;
    expected *= extent;
  }
  return true;
}

Array Tensor::array() const {
  Impl& self = impl();
  if (self.number) {
    Array element = Array::allocate(dtype(), {});
    self.number->store(element.data.get(), dtype());
    return element;
  }
  Impl& base = self.base();
  if (Recording* recording = Recording::current()) {
    return self.is_addressable() && recording->is_in_memory(base) ? memory_of(self)
                                                                  : recording->evaluate(value_of(*this));
  }
  if (!self.is_addressable()) return Recording().evaluate(value_of(*this));
  if (!base.memory) {
    ThreadClaim::respect(base.recording);
    base.adopt(Recording().evaluate(base.contents.value));
  }
  return memory_of(self);
}

Scalar Tensor::item() const {
  if (const std::optional<Scalar>& number = impl().number) return *number;
  require<ValueError>(numel() == 1, "item: expected a tensor with one element, but got one of shape {}", shape());
  return Scalar::load(array().data.get(), dtype());
}

Array Tensor::contiguous_array(DType dtype) const {
  Array elements = array();
  if (elements.dtype == dtype && elements.is_contiguous()) return elements;
  const Recording::Pause pause;
  return cpu::evaluate({ir::convert(ir::capture(std::move(elements)), dtype)})[0];
}

Tensor Tensor::operator[](int64_t index) const {
  require<IndexError>(dim() > 0, "select: cannot index a 0-d tensor; item() gives its value");
  const Size extent = shape()[0];
  require<IndexError>(index < 0 ? -extent <= index : index < extent,
                      "select: index {} is out of bounds for dimension 0 with size {}", index, extent);
  return view::select(*this, 0, index < 0 ? extent + index : Size(index));
}

}  // namespace plait
