#include "ops/nn/packing.h"

#include <numeric>

#include "ops/define.h"
#include "plait/ops/creation.h"

namespace plait {

using ir::Value;

nn::Packing::Packing(const Tensor& batch_sizes, Size batch, Size total) : total_(total) {
  require_rank(batch_sizes, "batch_sizes", 1);
  require_dtype(batch_sizes, "batch_sizes", int64);
  const Value sizes = value_of(batch_sizes);
  const Value previous = take(sizes, ir::iota(batch_sizes.size(0)) - 1, 0);
  ir::check((sizes > 0) & (sizes <= ir::minimum(previous, ir::size_value(batch))), ir::Failure::value,
            "expected batch_sizes to be positive, at most {} and never to rise, but one is {}",
            {ir::size_value(batch), sizes});
  const Value sum = ir::sum(sizes, {0});
  ir::check(ir::equal(sum, ir::size_value(total)), ir::Failure::value,
            "batch_sizes add up to {}, but there are {} elements", {sum, ir::size_value(total)});

  const Shape shape{batch_sizes.size(0), batch};
  active_ = ir::iota(batch) < spread(sizes, shape, {1});
  places_ = spread(ir::cumulate(sizes, 0, ir::Combiner::add) - sizes, shape, {1}) + ir::iota(batch);
}

Value nn::Packing::pad(const Value& packed, Scalar fill) const {
  const Value rows = take(packed, places_, 0);
  return ir::select(ir::broadcast(active_, rows.shape(), {0, 1}), rows, fill);
}

Value nn::Packing::pack(const Value& padded) const {
  const Value rows = ir::select(ir::broadcast(active_, padded.shape(), {0, 1}), padded, 0);
  const Value zeros = ir::full(join({total_}, omit(padded.shape(), {0, 1})), 0, padded.dtype());
  return ir::scatter(zeros, places_, rows, 0, ir::Combiner::add);
}

namespace {

// The lengths set the shapes of the results, so these two read them.

TensorPair pack_padded_sequence(const Tensor& input, const Tensor& lengths, bool batch_first) {
  require_min_rank(input, "input", 2);
  nn::require_shape(lengths, "lengths", {input.size(batch_first ? 0 : 1)});
  const Ints each = lengths.to_vector<int64_t>();
  const Size steps = input.size(batch_first ? 1 : 0);
  require<ValueError>(
      !each.empty() && std::is_sorted(each.rbegin(), each.rend()) && each.back() > 0 && each[0] <= steps,
      "expected lengths from 1 to {} that never rise, but got {}", steps, each);
  Ints counts(each[0]);
  for (const int64_t length : each) std::for_each_n(counts.begin(), length, [](int64_t& count) { ++count; });
  const Tensor batch_sizes = tensor(counts);
  const Tensor data = operation("_pack_padded_sequence", [&] {
    const Value padded = ir::move_axis(value_of(input), batch_first ? 1 : 0, 0);
    const nn::Packing packing(batch_sizes, lengths.size(0), std::reduce(each.begin(), each.end()));
    return packing.pack(ir::slice_axis(padded, 0, 0, each[0]));
  });
  return {data, batch_sizes};
}

TensorPair pad_packed_sequence(const Tensor& data, const Tensor& batch_sizes, bool batch_first, Scalar padding_value,
                               int64_t total_length) {
  require_min_rank(data, "data", 1);
  require<ShapeError>(batch_sizes.numel() > 0, "expected at least one step");
  const int64_t batch = batch_sizes.to_vector<int64_t>()[0];
  return operation("_pad_packed_sequence", [&] {
    const nn::Packing packing(batch_sizes, batch, data.size(0));
    const Size steps = batch_sizes.size(0);
    require<ValueError>(total_length <= 0 || total_length >= steps, "total_length {} is below the {} steps",
                        total_length, steps);
    const Shape none(data.dim() + 1, 0);
    Shape after = none;
    after[0] = max(total_length - steps, 0);
    const Value padded = ir::pad(packing.pad(value_of(data), padding_value), none, after, padding_value);
    const Value lengths = ir::sum(ir::convert(packing.active(), int64), {0});
    return TensorPair{tensor_of(ir::move_axis(padded, 0, batch_first ? 1 : 0)), tensor_of(lengths)};
  });
}

const registry::Family kAtenPacking(
    nn::kAtenFamily, {
                         {"aten._pack_padded_sequence(input, lengths, batch_first)", &pack_padded_sequence},
                         {"aten._pad_packed_sequence(data, batch_sizes, batch_first, padding_value, total_length)",
                          &pad_packed_sequence},
                     });

}  // namespace
}  // namespace plait
