#pragma once

#include <algorithm>
#include <complex>
#include <functional>

#include "core/axes.h"
#include "cpu/parallel.h"
#include "plait/core/array.h"

// How a library kernel walks the independent problems that its leading axes hold.

namespace plait::cpu {

/// Calls `body.operator()<T>()` with the C++ type of `dtype`, which is float32, float64 or complex.
template <typename Body>
void with_element_type(DType dtype, const Body& body) {
  if (dtype == float32) return body.template operator()<float>();
  if (dtype == float64) return body.template operator()<double>();
  if (dtype == complex64) return body.template operator()<std::complex<float>>();
  return body.template operator()<std::complex<double>>();
}

/// Calls `body` with a value of the C++ type that holds `dtype`.
template <typename Body>
void with_real_type(DType dtype, const Body& body) {
  switch (dtype) {
    case int8:
      return body(int8_t{});
    case int16:
      return body(int16_t{});
    case int32:
      return body(int32_t{});
    case int64:
      return body(int64_t{});
    case float32:
      return body(float{});
    case float64:
      return body(double{});
    default:
      return body(uint8_t{});
  }
}

/// A contiguous array seen as a list of items that each take its last `item_rank` axes.
template <typename T>
class Items {
 public:
  Items(const Array& array, int64_t item_rank) : data_(array.as<T>()) {
    int64_t batch_rank = std::ssize(array.shape) - item_rank;
    for (int64_t axis = 0; axis < std::ssize(array.shape); ++axis) {
      (axis < batch_rank ? count_ : size_) *= array.shape[axis];
    }
  }

  T* operator[](int64_t i) const { return data_ + i * size_; }
  int64_t count() const { return count_; }
  /// Elements in each item.
  int64_t size() const { return size_; }

 private:
  T* data_;
  int64_t count_ = 1;
  int64_t size_ = 1;
};

/// Shares `count` items of about `work` operations each among the threads, as ranges [begin, end) that are long
/// enough to pay for a task and its scratch memory.
inline void for_ranges(int64_t count, double work, const std::function<void(int64_t begin, int64_t end)>& body) {
  constexpr double kWorkPerTask = 50'000;
  constexpr int64_t kTasksPerThread = 4;
  if (count == 0) return;
  auto worthwhile = static_cast<int64_t>(std::min(count * work / kWorkPerTask, 1.0 * count));
  int64_t tasks = std::min(worthwhile, kTasksPerThread * available_threads());
  if (tasks <= 1 || available_threads() == 1) return body(0, count);
  parallel_for(tasks, [&](int64_t task) { body(count * task / tasks, count * (task + 1) / tasks); });
}

}  // namespace plait::cpu
