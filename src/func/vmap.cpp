#include <algorithm>

#include "func/levels.h"
#include "primitives/builder.h"
#include "tensor/operation.h"

namespace plait {
namespace {

constexpr std::string_view kExampleRole = "differs from one example of vmap to the next";

/// The axis of each input that holds the batch.
flat::Dims batch_axes(const Tensors& inputs, const flat::Dims& in_dims) {
  require<ValueError>(in_dims.size() == inputs.size(), "vmap: in_dims has {} entries, but there are {} input tensors",
                      in_dims.size(), inputs.size());
  flat::Dims axes = in_dims;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!axes[i]) continue;
    const int64_t rank = inputs[i].dim();
    require<ValueError>(-rank <= *axes[i] && *axes[i] < rank,
                        "vmap: in_dim {} is out of range for input {}, which has shape {}", *axes[i], i,
                        inputs[i].shape());
    if (*axes[i] < 0) *axes[i] += rank;
  }
  return axes;
}

Size batch_size(const Tensors& inputs, const flat::Dims& axes) {
  Shape sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (axes[i]) sizes.push_back(inputs[i].shape()[*axes[i]]);
  }
  require<ValueError>(!sizes.empty(), "vmap: expected at least one input tensor with an in_dim, but got none");
  require<ValueError>(std::ranges::all_of(sizes, [&](Size size) { return size == sizes[0]; }),
                      "vmap: expected all inputs to have the same size in the mapped dimension, but got sizes {}",
                      sizes);
  return sizes[0];
}

ir::Value place_batch_axis(const ir::Batched& batched, size_t i, Size size, flat::Dim out_dim) {
  if (!out_dim) {
    require<ValueError>(!batched.batched[i], "vmap: output {} differs by example, so its out_dim cannot be None", i);
    return batched.values[i];
  }
  const ir::Value output = with_leading_axis(batched, i, size);
  const int64_t rank = output.rank();
  require<IndexError>(-rank <= *out_dim && *out_dim < rank,
                      "vmap: out_dim {} is out of range for output {}; expected one in [{}, {}]", *out_dim, i, -rank,
                      rank - 1);
  return ir::move_axis(output, 0, *out_dim < 0 ? *out_dim + rank : *out_dim);
}

/// What to write to `input`, whose examples lie along `axis`, given them along the leading axis.
ir::Value written_batch(const Tensor& input, int64_t axis, const ir::Value& batch) {
  require<ValueError>(!provably_equal(input.strides()[axis], 0) || input.size(axis) <= 1,
                      "vmap: cannot write to an input of shape {} and strides {}, whose examples share their memory. "
                      "Clone it first",
                      input.shape(), input.strides());
  return ir::move_axis(batch, 0, axis);
}

ir::Values map_examples(const std::function<flat::MappedOutputs(const Tensors&)>& function, const Tensors& inputs,
                        const flat::Dims& in_dims, const flat::VmapOptions& options) {
  const flat::Dims axes = batch_axes(inputs, in_dims);
  BatchLevel level(batch_size(inputs, axes), options);
  Tensors examples = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (axes[i]) examples[i] = level.example(inputs[i], *axes[i]);
  }
  const auto [outputs, out_dims] = function(examples);
  require<ValueError>(out_dims.size() == outputs.size(),
                      "vmap: out_dims has {} entries, but there are {} output tensors", out_dims.size(),
                      outputs.size());

  const ir::Batched batched = level.close(values_of(outputs));
  ir::Values results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    results.push_back(place_batch_axis(batched, i, level.size(), out_dims[i]));
  }
  return results;
}

}  // namespace

ir::Value with_leading_axis(const ir::Batched& batched, size_t i, Size size) {
  const ir::Value& value = batched.values[i];
  return batched.batched[i] ? value : ir::broadcast(value, join({size}, value.shape()), range(1, value.rank() + 1));
}

BatchLevel::BatchLevel(Size size, const flat::VmapOptions& options) : size_(size), options_(options) {
  require<ValueError>(options.chunk_size.value_or(1) > 0, "chunk_size has to be positive, but got {}",
                      options.chunk_size.value_or(1));
  index_ = example(ir::iota(size));
  effects_.emplace();
}

std::vector<BatchLevel*> BatchLevel::running() {
  std::vector<BatchLevel*> levels;
  if (!is_tracing()) return levels;
  for (Level* level : Recording::current()->levels()) {
    if (auto* batch = dynamic_cast<BatchLevel*>(level)) levels.insert(levels.begin(), batch);
  }
  return levels;
}

ir::Value BatchLevel::batch_of(const ir::Value& parameter) const {
  const auto found = std::ranges::find(examples_, parameter);
  return found == examples_.end() ? ir::Value() : batches_[found - examples_.begin()];
}

bool BatchLevel::varies(const ir::Values& values) const {
  return std::ranges::any_of(ir::nodes_behind(values, first_id()), [&](const ir::Node* node) {
    return node->is(ir::kParameter) && batch_of(node->output());
  });
}

ir::Values BatchLevel::call_outside(const std::function<ir::Values()>& function) {
  const Lowered lowered(*this);
  ir::EffectScope scope;
  ir::Values results = function();
  outside_effects_ = join(std::move(outside_effects_), scope.take());
  return results;
}

ir::Value BatchLevel::example(const ir::Value& batch) {
  batches_.push_back(batch);
  examples_.push_back(ir::parameter({batch.dtype(), omit(batch.shape(), {0})}, std::string(kExampleRole)));
  return examples_.back();
}

Tensor BatchLevel::example(const Tensor& input, int64_t axis) {
  const auto enter = [this, axis](const ir::Value& whole) { return example(ir::move_axis(whole, axis, 0)); };
  const auto leave = [this, input, axis](const ir::Value& one) {
    return written_batch(input, axis, with_leading_axis(batched({one}), 0, size_));
  };
  Tensor one = argument({input, enter, leave}, omit(input.strides(), {axis}));
  axes_.push_back(axis);
  return one;
}

ir::Batched BatchLevel::batched(const ir::Values& values) const {
  return ir::batch(examples_, batches_, size_, with_hooks(values, first_id()), {});
}

ir::Batched BatchLevel::batched_in_chunks(const ir::Values& values, const ir::Values& effects) const {
  if (!options_.chunk_size || size_ <= *options_.chunk_size) {
    return ir::batch(examples_, batches_, size_, values, effects);
  }
  const int64_t size = size_.value();
  ir::Batched whole;
  std::vector<ir::Values> pieces(values.size());
  for (int64_t start = 0; start < size; start += *options_.chunk_size) {
    const int64_t length = std::min(*options_.chunk_size, size - start);
    ir::Values chunks;
    for (const ir::Value& batch : batches_) chunks.push_back(ir::slice_axis(batch, 0, start, length));
    whole = ir::batch(examples_, chunks, length, values, effects);
    for (size_t i = 0; i < values.size(); ++i) pieces[i].push_back(whole.values[i]);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (whole.batched[i]) whole.values[i] = ir::concat(pieces[i], 0);
  }
  return whole;
}

ir::Batched BatchLevel::close(const ir::Values& outputs) {
  const std::vector<Write> writes = release_arguments();
  ir::Values values = outputs;
  for (const Write& write : writes) values.push_back(write.value);
  const size_t shared_from = values.size();
  values = with_hooks(join(std::move(values), shared_writes()), first_id());
  const ir::Values effects = effects_->take();
  effects_.reset();
  for (const ir::Value& effect : outside_effects_) ir::EffectScope::record(effect);

  ir::Batched batched = batched_in_chunks(values, effects);
  for (size_t i = shared_from; i < values.size(); ++i) {
    require<TraceError>(!batched.batched[i],
                        "vmap: cannot write values that differ by example into a tensor of shape {} that all examples "
                        "share, since it has room for only one of them. Give that tensor a batch dimension, make it "
                        "inside the function, or use the operator's out-of-place form",
                        values[i].shape());
  }
  for (size_t i = 0; i < writes.size(); ++i) {
    const ir::Value whole = with_leading_axis(batched, outputs.size() + i, size_);
    write_through(writes[i].source, written_batch(writes[i].source, axes_[writes[i].argument], whole));
  }
  return batched;
}

ir::Value BatchLevel::random_key(const ir::Value& outer) {
  require<TraceError>(options_.randomness != flat::Randomness::error,
                      "a random operation was called under vmap, whose randomness is \"error\". Pass randomness "
                      "\"same\" for one draw that all examples share, or \"different\" for a draw for each");
  return options_.randomness == flat::Randomness::same ? outer : ir::philox(outer, index_);
}

Tensors flat::vmap(const std::function<MappedOutputs(const Tensors&)>& function, const Tensors& inputs,
                   const Dims& in_dims, const VmapOptions& options) {
  Transaction transaction;
  Tensors results;
  for (const ir::Value& value : map_examples(function, inputs, in_dims, options)) {
    // The function's own operators have answered to the grad mode.
    results.emplace_back(make_base(value));
  }
  transaction.finish(results);
  return results;
}

bool flat::in_transform() { return is_tracing(); }

}  // namespace plait
