#include "compiler/plan_builder.h"

#include "compiler/schedule_loop.h"
#include "core/axes.h"

namespace plait::compiler {

PlanBuilder::PlanBuilder(const Options& options) : options_(options), plan_{options.machine} {
  add_buffer({.kind = Buffer::Kind::fixed});
}

int PlanBuilder::add_buffer(Buffer buffer) {
  plan_.buffers.push_back(std::move(buffer));
  return static_cast<int>(plan_.buffers.size()) - 1;
}

void PlanBuilder::add(Step step) { plan_.steps.push_back(std::move(step)); }

View PlanBuilder::port(int64_t port, View view, Size bytes) {
  view.buffer = add_buffer({.kind = Buffer::Kind::port, .port = port, .bytes = bytes});
  view.offset = 0;
  return view;
}

View PlanBuilder::constant(const Array& array) {
  const int buffer = add_buffer({.kind = Buffer::Kind::fixed, .constant = array});
  return {.buffer = buffer, .dtype = array.dtype, .shape = to_shape(array.shape), .strides = to_shape(array.strides)};
}

View PlanBuilder::allocate(DType dtype, const Shape& shape, const Ints& order) {
  const int buffer = add_buffer({.kind = Buffer::Kind::temporary, .bytes = numel(shape) * itemsize(dtype)});
  return {.buffer = buffer, .dtype = dtype, .shape = shape, .strides = strides_in_order(shape, order)};
}

View PlanBuilder::allocate(DType dtype, const Shape& shape) { return allocate(dtype, shape, range(std::ssize(shape))); }

void PlanBuilder::copy(const Target& target, const View& source) {
  if (!target.accumulation && source.coincides_with(target.view)) return;
  LoopNest nest(source.shape);
  nest.store(nest.load(source), target);
  nest.schedule(*this);
}

View PlanBuilder::in_memory(const View& view) {
  if (view.source != View::Source::constant) return view.source == View::Source::memory ? view : contiguous(view);
  const Array element = Array::allocate(view.dtype, {});
  view.number.store(element.data.get(), view.dtype);
  return broadcast(constant(element), view.shape, {});
}

View PlanBuilder::contiguous(const View& view) {
  if (view.is_contiguous()) return view;
  View dense = allocate(view.dtype, view.shape);
  copy({dense}, view);
  return dense;
}

}  // namespace plait::compiler
