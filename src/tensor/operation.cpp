#include "tensor/operation.h"

#include "plait/tensor/grad_mode.h"
#include "tensor/recording.h"
#include "transforms/custom_call.h"

namespace plait {
namespace {

thread_local bool grad_enabled = true;

}  // namespace

bool is_grad_enabled() { return grad_enabled; }
void set_grad_enabled(bool enabled) { grad_enabled = enabled; }

bool is_tracing() {
  const Recording* recording = Recording::current();
  return recording != nullptr && recording->is_tracing();
}

bool is_recording() { return Recording::current() != nullptr; }

ir::Values values_of(const Tensors& tensors) {
  ir::Values values;
  values.reserve(tensors.size());
  for (const Tensor& tensor : tensors) values.push_back(value_of(tensor));
  return values;
}

ImplRef make_base(ir::Value value) {
  auto base = std::make_shared<Tensor::Impl>();
  base->type = value.type();
  base->contents.value = std::move(value);
  if (Recording* recording = Recording::current()) recording->add(*base);
  return base;
}

Tensor tensor_of(ir::Value value) {
  const bool hides_gradient = !grad_enabled && is_tracing();
  return Tensor(make_base(hides_gradient ? ir::stop_reverse(value) : std::move(value)));
}

Tensors tensors_of(const ir::Values& values) {
  Tensors tensors;
  tensors.reserve(values.size());
  for (const ir::Value& value : values) tensors.push_back(tensor_of(value));
  return tensors;
}

std::optional<Scalar> bare_number(const Tensor& tensor) { return tensor.impl().number; }

Transaction::Transaction() {
  if (const Recording* outer = Recording::current()) {
    mark_ = outer->mark();
  } else {
    own_ = std::make_unique<Recording>();
  }
}

Transaction::~Transaction() {
  if (mark_) Recording::current()->undo(*mark_);
}

void Transaction::finish(const Tensors& results) {
  mark_.reset();
  if (own_) own_->finish(results);
}

}  // namespace plait
