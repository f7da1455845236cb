#include "tensor/contents.h"

#include "cpu/program.h"
#include "plait/tensor/grad_mode.h"
#include "primitives/builder.h"
#include "tensor/aliasing.h"
#include "tensor/meta.h"
#include "tensor/operation.h"
#include "tensor/overlap.h"
#include "tensor/recording.h"
#include "tensor/views.h"
#include "transforms/custom_call.h"

// Reading and writing through a chain of views.

namespace plait {
namespace {

using ir::Value;
using ir::Values;
using enum View::Kind;

Values second(const Values& inputs) { return {inputs[1]}; }

Value contents_of(Tensor::Impl& base) {
  if (base.number) return ir::literal(*base.number, base.type.dtype);
  if (Recording* recording = Recording::current()) return recording->read(base);
  if (base.memory) return ir::capture(*base.memory);
  ThreadClaim::respect(base.recording);
  return base.contents.value;
}

/// A view that outlives its recording may be shared among threads, so it caches nothing more.
bool may_cache(const Tensor::Impl& tensor) {
  const Recording* recording = Recording::current();
  return recording != nullptr && tensor.recording == recording->id();
}

/// The elements of `tensor`, given those of its base.
Value read(Tensor::Impl& tensor, const Value& base) {
  std::vector<Tensor::Impl*> stale;
  Tensor::Impl* known = &tensor;
  for (; known->view && !(known->view->cached_for == base.id() && may_cache(*known));
       known = known->view->parent.get()) {
    stale.push_back(known);
  }
  Value value = known->view ? known->view->cached : base;
  for (; !stale.empty(); stale.pop_back()) {
    View& view = *stale.back()->view;
    const Value parent = std::exchange(value, view.read(value));
    // A hook or a gradient tells a view from its parent by its value.
    if (value == parent && is_inexact(value.dtype()) && is_tracing()) value = ir::variable(value);
    if (!may_cache(*stale.back())) continue;
    if (view.kind == detachment && view.was_written) value = view.write(view.cached, value);
    view.cached = value;
    view.cached_for = base.id();
  }
  return value;
}

/// `parent`, with the elements of `part` that `written` marks put where a repeating view took them from.
Value put_back(const View& view, const Value& parent, const Value& part, const Value& written) {
  const Size count = numel(parent.shape());
  const Value origins = view.read(ir::reshape(ir::iota(count), parent.shape()));
  // The other elements land in a spare slot.
  const Value table = ir::pad(ir::reshape(parent, {count}), {0}, {1}, 0);
  const Value index = ir::select(written, origins, ir::size_value(count));
  return ir::reshape(ir::slice_axis(ir::scatter(table, index, part, 0, ir::Combiner::replace), 0, 0, count),
                     parent.shape());
}

void require_distinct_elements(const Tensor& target) {
  const Shape strides = target.strides();
  for (int64_t axis = 0; axis < target.dim(); ++axis) {
    require<ValueError>(!provably_equal(strides[axis], 0) || target.shape()[axis] <= 1 || target.numel() == 0,
                        "cannot write to a tensor of shape {} and strides {}, in which several elements share one "
                        "memory location. Clone it first",
                        target.shape(), strides);
  }
}

}  // namespace

Value keep_derivatives(const Value& before, const Value& after) {
  if (!is_inexact(after.dtype())) return after;
  ir::CustomRules rules{"keep_derivatives"};
  rules.jvp = [](const Values&, const Values&, const Values& tangents) { return Values{tangents[0]}; };
  return ir::custom_call(second, {before, ir::detach(after)}, std::move(rules))[0];
}

Value keep_gradient(const Value& before, const Value& after) {
  if (!is_inexact(after.dtype())) return after;
  ir::CustomRules rules{"keep_gradient"};
  rules.jvp = [](const Values&, const Values&, const Values& tangents) { return Values{tangents[1]}; };
  rules.backward = [](const Values&, const Values&, const Values& cotangents) { return Values{cotangents[0], {}}; };
  return ir::custom_call(second, {before, after}, std::move(rules))[0];
}

Value value_of(const Tensor& tensor) {
  Tensor::Impl& self = tensor.impl();
  return self.view ? read(self, contents_of(self.base())) : contents_of(self);
}

void rename_value(const Tensor& tensor, Value value) {
  Tensor::Impl& self = tensor.impl();
  if (self.view) {
    self.view->cached = std::move(value);
    self.view->was_written = true;
  } else {
    Recording::current()->rename(self, std::move(value));
  }
}

void write_through(const Tensor& target, const Value& value) {
  Recording& recording = *Recording::current();
  Tensor::Impl& base = target.impl().base();
  require<TypeError>(!base.number && !base.is_symbolic_number,
                     "cannot write to a bare number; make a tensor of it first");
  if (!base.memory && base.recording != recording.id()) {
    if (is_meta_value(base.contents.value)) return;
    // It outlived the `compile` or `trace` that made it, and is the caller's tensor from now on.
    require<TraceError>(!recording.is_nested(), "cannot write to a tensor of an enclosing transform here");
    base.adopt(Recording().evaluate(base.contents.value));
  }
  const Value before = recording.read(base);

  const Tensor whole(base.shared_from_this());
  const bool base_repeats = target.impl().view && !whole.is_contiguous() && may_repeat(whole.shape(), whole.strides());
  int64_t repetitions = base_repeats ? 1 : 0;
  for (const Tensor::Impl* link = &target.impl(); link->view; link = link->view->parent.get()) {
    repetitions += link->view->kind == repetition ? 1 : 0;
  }
  // Which elements changed matters only below a view that repeats some.
  Value written = repetitions > 0 ? ir::full(value.shape(), true, bool_) : Value();
  Value part = value;
  std::vector<std::pair<View*, Value>> updated;
  for (Tensor::Impl* link = &target.impl(); link->view; link = link->view->parent.get()) {
    View& view = *link->view;
    if (repetitions == 0 && may_cache(*link)) updated.emplace_back(&view, part);
    const Value parent = read(*view.parent, before);
    part = view.kind == repetition ? put_back(view, parent, part, written) : view.write(parent, part);
    if (view.kind == repetition) --repetitions;
    if (repetitions > 0 && (view.kind == repetition || view.kind == movement)) {
      const Value none = ir::full(parent.shape(), false, bool_);
      written = view.kind == repetition ? put_back(view, none, written, written) : view.write(none, written);
    }
  }

  if (base_repeats) part = after_repeating_write(whole.strides(), before, part, written);

  for (auto& [view, elements] : updated) {
    view->cached = std::move(elements);
    view->cached_for = part.id();
    view->was_written = true;
  }
  note_write(base);
  recording.write(base, std::move(part));
}

bool view::is_plain_memory(const Tensor& target) {
  const std::optional<Array>& memory = target.impl().memory;
  return !is_recording() && memory && !memory->read_only && !contains(memory->strides, 0);
}

bool view::try_store(const Tensor& target, const Tensor& source) {
  if (!is_plain_memory(target)) return false;
  const Array& to = *target.impl().memory;
  if (const std::optional<Scalar>& number = source.impl().number) {
    alignas(16) std::array<std::byte, 16> element;
    number->store(element.data(), to.dtype);
    cpu::copy(to, {{std::shared_ptr<void>(), element.data()}, to.dtype, to.shape, Ints(to.shape.size(), 0)});
    return true;
  }
  const std::optional<Array>& from = source.impl().memory;
  if (!from || to.dtype != from->dtype || to.shape != from->shape) return false;
  // Python follows `x[i] += y` with such an assignment.
  if (to.data == from->data && to.strides == from->strides) return true;
  if (may_overlap(to, *from)) return false;
  cpu::copy(to, *from);
  return true;
}

void view::write(const Tensor& target, const Value& value) {
  require_distinct_elements(target);
  write_through(target, is_grad_enabled() || !is_tracing() ? value : keep_gradient(value_of(target), value));
}

}  // namespace plait
