#pragma once

#include <array>
#include <functional>

#include "tensor/operation.h"

// Recording an operator costs several times what running it on a few elements does. So outside a transform, the most
// common ones find their program by their arguments' types.

namespace plait {

/// One eager call of a pure operator, described well enough to find the program of an equal one.
class EagerCall {
 public:
  /// `body` is an address that stands for the operator's code.
  explicit EagerCall(const void* body);

  void add(const Tensor& tensor);
  void add(Scalar number);
  void add(const Ints& ints);
  void add(DType dtype) { add_word(static_cast<int64_t>(dtype)); }
  void add(std::integral auto integer) { add_word(static_cast<int64_t>(integer)); }
  template <typename T>
  void add(const std::optional<T>& maybe) {
    add(maybe.has_value());
    if (maybe) add(*maybe);
  }
  template <typename R, typename... Args>
  void add(R (*function)(Args...)) {
    add_word(reinterpret_cast<intptr_t>(function));
  }

  /// False if the arguments are too many, or are not plain memory.
  bool is_described() const { return is_described_; }
  /// Calls `record` only if this thread does not remember an equal call.
  Tensor run(const std::function<ir::Value()>& record) const;

 private:
  void add_word(int64_t word);

  std::array<int64_t, 32> words_;
  size_t word_count_ = 0;
  /// Each once.
  std::array<Tensor::Impl*, 4> tensors_;
  size_t tensor_count_ = 0;
  bool is_described_ = true;
};

/// As `operation`, for a `body` that captures nothing and gives a value. That may depend on the dtypes and shapes of
/// the tensors among `args`, and on all of the others, but not on strides or elements. It writes and draws nothing.
template <typename Body, typename... Args>
  requires std::is_empty_v<Body>
Tensor pure_operation(std::string_view name, Body body, const Args&... args) {
  const auto record = [&] { return body(args...); };
  if (!is_recording()) {
    static char identity;  // Not constant, so that no linker merges those of two bodies.
    EagerCall call(&identity);
    (call.add(args), ...);
    const ErrorContext context(name);
    if (call.is_described()) return call.run(std::cref(record));
  }
  return operation(name, record);
}

}  // namespace plait
