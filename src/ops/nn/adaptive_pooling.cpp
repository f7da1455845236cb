#include "ops/define.h"
#include "ops/nn/maxima.h"
#include "ops/pure.h"
#include "plait/ops/nn/pooling.h"

namespace plait {
namespace {

using ir::Value;

/// `count` windows that cover `size` positions as evenly as they can.
class Partition {
 public:
  Partition(Size size, Size count) : size_(size), count_(count) {}

  /// Whether the windows tile the positions.
  bool is_even() const { return provably_less(0, count_) && provably_equal(size_ % count_, 0); }

  /// Splits `axis` into the windows and their elements. A short window repeats its last element.
  Value read(const Value& x, int64_t axis) const {
    if (!is_even()) return nn::take(x, ir::minimum(positions(), each(end() - 1)), axis);
    Shape shape = x.shape();
    shape[axis] = size_ / count_;
    shape.insert(shape.begin() + axis, count_);
    return ir::reshape(x, shape);
  }

  Value average(const Value& x, int64_t axis) const {
    const Value windows = read(x, axis);
    if (is_even()) return mean_over(windows, {axis + 1});
    const Value is_own = ir::broadcast(positions() < each(end()), windows.shape(), {axis, axis + 1});
    const Value totals = ir::sum(ir::select(is_own, windows, 0), {axis + 1});
    return totals / ir::broadcast(ir::convert(end() - start(), x.dtype()), totals.shape(), {axis});
  }

 private:
  Size longest() const { return ceil_div(size_, max(count_, 1)) + 1; }
  Value start() const { return ir::iota(count_) * ir::size_value(size_) / ir::size_value(count_); }
  Value end() const { return ((ir::iota(count_) + 1) * ir::size_value(size_) - 1) / ir::size_value(count_) + 1; }
  Value each(const Value& of_window) const { return spread(of_window, {count_, longest()}, {1}); }
  Value positions() const { return each(start()) + ir::iota(longest()); }

  Size size_;
  Size count_;
};

std::vector<Partition> partitions_of(const Tensor& input, int64_t dims, const PooledSize& output_size) {
  require_floating(input);
  nn::require_poolable(input, dims);
  require<ValueError>(output_size.size() == 1 || std::ssize(output_size) == dims,
                      "expected output_size to be one size or one for each of {} dimensions, but got {} sizes", dims,
                      output_size.size());
  std::vector<Partition> partitions;
  for (int64_t i = 0; i < dims; ++i) {
    const Size size = input.size(i - dims);
    const Size count = output_size[i % output_size.size()].value_or(size);
    require<ValueError>(count >= 0, "expected output_size to be at least 0, but got {}", count);
    partitions.emplace_back(size, count);
  }
  return partitions;
}

/// The windows over the last axes of `x`, as [..., count, window, count, window, ...].
nn::Candidates candidates_in(Value x, const std::vector<Partition>& partitions) {
  Ints axes;
  int64_t axis = x.rank() - std::ssize(partitions);
  for (const Partition& partition : partitions) {
    x = partition.read(x, axis);
    axes.push_back(axis + 1);
    axis += 2;
  }
  return {x, axes};
}

Tensor adaptive_avg_pool(std::string_view name, int64_t dims, const Tensor& input, const PooledSize& output_size) {
  if (!is_recording()) return eagerly(name, &adaptive_avg_pool, name, dims, input, output_size);
  return operation(name, [&] {
    const std::vector<Partition> partitions = partitions_of(input, dims, output_size);
    Value x = widened(input);
    if (std::all_of(partitions.begin(), partitions.end(), [](const Partition& each) { return each.is_even(); })) {
      const nn::Candidates tiles = candidates_in(x, partitions);
      return ir::convert(mean_over(tiles.values, tiles.axes), input.dtype());
    }
    for (int64_t i = 0; i < dims; ++i) x = partitions[i].average(x, x.rank() - dims + i);
    return ir::convert(x, input.dtype());
  });
}

Tensor adaptive_max_pool(std::string_view name, int64_t dims, const Tensor& input, const PooledSize& output_size) {
  if (!is_recording()) return eagerly(name, &adaptive_max_pool, name, dims, input, output_size);
  return operation(name,
                   [&] { return candidates_in(value_of(input), partitions_of(input, dims, output_size)).maxima(); });
}

TensorPair adaptive_max_pool_with_indices(std::string_view name, int64_t dims, const Tensor& input,
                                          const PooledSize& output_size) {
  return operation(name, [&] {
    const std::vector<Partition> partitions = partitions_of(input, dims, output_size);
    const nn::Candidates candidates = candidates_in(value_of(input), partitions);
    const Value positions = candidates_in(nn::flat_positions(nn::last_sizes(input.shape(), dims)), partitions).values;
    return TensorPair{tensor_of(candidates.maxima()), tensor_of(candidates.at_maxima(positions))};
  });
}

}  // namespace

Tensor adaptive_avg_pool1d(const Tensor& input, const PooledSize& output_size) {
  return adaptive_avg_pool("adaptive_avg_pool1d", 1, input, output_size);
}

Tensor adaptive_avg_pool2d(const Tensor& input, const PooledSize& output_size) {
  return adaptive_avg_pool("adaptive_avg_pool2d", 2, input, output_size);
}

Tensor adaptive_avg_pool3d(const Tensor& input, const PooledSize& output_size) {
  return adaptive_avg_pool("adaptive_avg_pool3d", 3, input, output_size);
}

Tensor adaptive_max_pool1d(const Tensor& input, const PooledSize& output_size) {
  return adaptive_max_pool("adaptive_max_pool1d", 1, input, output_size);
}

Tensor adaptive_max_pool2d(const Tensor& input, const PooledSize& output_size) {
  return adaptive_max_pool("adaptive_max_pool2d", 2, input, output_size);
}

Tensor adaptive_max_pool3d(const Tensor& input, const PooledSize& output_size) {
  return adaptive_max_pool("adaptive_max_pool3d", 3, input, output_size);
}

TensorPair adaptive_max_pool1d_with_indices(const Tensor& input, const PooledSize& output_size) {
  return adaptive_max_pool_with_indices("adaptive_max_pool1d_with_indices", 1, input, output_size);
}

TensorPair adaptive_max_pool2d_with_indices(const Tensor& input, const PooledSize& output_size) {
  return adaptive_max_pool_with_indices("adaptive_max_pool2d_with_indices", 2, input, output_size);
}

TensorPair adaptive_max_pool3d_with_indices(const Tensor& input, const PooledSize& output_size) {
  return adaptive_max_pool_with_indices("adaptive_max_pool3d_with_indices", 3, input, output_size);
}

namespace {

/// torch.nn.functional's form, whose flag asks for the indices too.
template <auto plain, auto with_indices>
registry::Argument flagged(const Tensor& input, const PooledSize& output_size, bool return_indices) {
  if (return_indices) return registry::to_argument(with_indices(input, output_size));
  return registry::to_argument(plain(input, output_size));
}

template <auto with_indices>
TensorPair ignoring_flag(const Tensor& input, const PooledSize& output_size, bool /*return_indices*/) {
  return with_indices(input, output_size);
}

template <auto pool, int64_t dims>
Tensor average_backward(const Tensor& grad_output, const Tensor& input) {
  nn::require_images(grad_output, dims);
  const Shape counts = nn::last_sizes(grad_output.shape(), dims);
  return nn::backward_of<pool>(grad_output, input, PooledSize(counts.begin(), counts.end()));
}

/// The first positions [planes..., count] of windows of `kernel` that spread over `size`, shifted by each plane's
/// `sample`.
Value fractional_starts(const Value& sample, Size size, int64_t kernel, Size count) {
  require<ShapeError>(count + kernel - 1 <= size, "{} windows of size {} do not fit into size {}", count, kernel, size);
  const Value shift = ir::broadcast_to(sample, join(omit(sample.shape(), {sample.rank() - 1}), {count}));
  const Value spacing = ir::size_value(size - kernel, shift.dtype()) / ir::size_value(max(count - 1, 1), shift.dtype());
  const Value place = ir::convert(ir::iota(count), shift.dtype());
  const Value start = ir::convert((place + shift) * spacing, int64) - ir::convert(shift * spacing, int64);
  return ir::select(ir::iota(count) < ir::size_value(count - 1), start, ir::size_value(size - kernel));
}

template <int64_t dims>
TensorPair fractional_max_pool(const Tensor& input, const Ints& kernel_size, const Shape& output_size,
                               const Tensor& random_samples) {
  return operation("fractional_max_pool", [&] {
    require_floating(input);
    nn::require_poolable(input, dims);
    const Ints kernel = nn::per_axis(kernel_size, "kernel_size", dims, 1);
    const Shape counts = nn::per_axis(output_size, "output_size", dims, 1);
    const int64_t first = input.dim() - dims;
    const Shape planes = pick(input.shape(), range(first));
    // There may be samples for a larger batch.
    const Size batch = first == 2 ? planes[0] : 1;
    const Size available = random_samples.dim() == 3 ? max(random_samples.size(0), batch) : batch;
    nn::require_shape(random_samples, "random_samples", {available, planes.back(), dims});
    const Value samples =
        ir::reshape(ir::slice_axis(ir::detach(widened(random_samples)), 0, 0, batch), join(planes, {dims}));

    const Shape shape = join(planes, join(counts, to_shape(kernel)));
    Value positions = ir::literal(0, int64);
    for (int64_t i = 0; i < dims; ++i) {
      // In two dimensions the first sample is the width's.
      const Value sample = ir::slice_axis(samples, first, dims == 2 ? 1 - i : i, 1);
      const Value starts = fractional_starts(sample, input.size(first + i), kernel[i], counts[i]);
      positions = positions * ir::size_value(input.size(first + i)) +
                  ir::broadcast(starts, shape, join(range(first), {first + i})) + ir::iota(shape, first + dims + i);
    }
    const Value table = ir::reshape(value_of(input), join(planes, {numel(nn::last_sizes(input.shape(), dims))}));
    const nn::Candidates candidates{ir::gather(table, positions, first, ir::Unread::zero),
                                    nn::last_axes(positions, dims)};
    return TensorPair{tensor_of(candidates.maxima()), tensor_of(candidates.at_maxima(positions))};
  });
}

const registry::Family kAdaptivePooling(
    "Pooling", {
                   {"adaptive_avg_pool1d(input, output_size)", &adaptive_avg_pool1d},
                   {"adaptive_avg_pool2d(input, output_size)", &adaptive_avg_pool2d},
                   {"adaptive_avg_pool3d(input, output_size)", &adaptive_avg_pool3d},
                   {"adaptive_max_pool1d(input, output_size, return_indices=False)",
                    &flagged<&adaptive_max_pool1d, &adaptive_max_pool1d_with_indices>},
                   {"adaptive_max_pool2d(input, output_size, return_indices=False)",
                    &flagged<&adaptive_max_pool2d, &adaptive_max_pool2d_with_indices>},
                   {"adaptive_max_pool3d(input, output_size, return_indices=False)",
                    &flagged<&adaptive_max_pool3d, &adaptive_max_pool3d_with_indices>},
                   {"adaptive_max_pool1d_with_indices(input, output_size, return_indices=True)",
                    &ignoring_flag<&adaptive_max_pool1d_with_indices>},
                   {"adaptive_max_pool2d_with_indices(input, output_size, return_indices=True)",
                    &ignoring_flag<&adaptive_max_pool2d_with_indices>},
                   {"adaptive_max_pool3d_with_indices(input, output_size, return_indices=True)",
                    &ignoring_flag<&adaptive_max_pool3d_with_indices>},
               });

const registry::Family kAtenAdaptivePooling(
    nn::kAtenFamily,
    {
        {"aten._adaptive_avg_pool2d(input, output_size)", &adaptive_avg_pool2d},
        {"aten._adaptive_avg_pool3d(input, output_size)", &adaptive_avg_pool3d},
        {"aten._adaptive_avg_pool2d_backward(grad_output, input)", &average_backward<&adaptive_avg_pool2d, 2>},
        {"aten._adaptive_avg_pool3d_backward(grad_output, input)", &average_backward<&adaptive_avg_pool3d, 3>},
        {"aten.fractional_max_pool2d(input, kernel_size, output_size, random_samples)", &fractional_max_pool<2>},
        {"aten.fractional_max_pool3d(input, kernel_size, output_size, random_samples)", &fractional_max_pool<3>},
        {"aten.adaptive_max_pool1d(input, output_size)", &adaptive_max_pool1d_with_indices},
        {"aten.adaptive_max_pool2d(input, output_size)", &adaptive_max_pool2d_with_indices},
        {"aten.adaptive_max_pool3d(input, output_size)", &adaptive_max_pool3d_with_indices},
    });

}  // namespace
}  // namespace plait
