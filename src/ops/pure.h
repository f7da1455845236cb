#pragma once

#include <array>
#include <functional>
#include <span>

#include "ops/converters.h"
#include "tensor/operation.h"

// Recording an operator costs several times what running it on a few elements does. So an eager call that comes again
// is recorded once more, on stand-ins for its tensors. If it proves pure, later ones go straight to its program.

namespace plait {

/// Gives an argument with parameters in place of its tensors, or as it is if there are no stand-ins.
class StandIns {
 public:
  StandIns() = default;
  /// Call it inside a recording.
  explicit StandIns(std::span<Tensor::Impl* const> originals);

  Tensor operator()(const Tensor& tensor) const;
  std::optional<Tensor> operator()(const std::optional<Tensor>& maybe) const;
  Tensors operator()(Tensors tensors) const;
  registry::Argument operator()(registry::Argument argument) const;
  template <typename T>
  T operator()(const T& other) const {
    return other;
  }

  const Tensors& tensors() const { return tensors_; }

 private:
  std::span<Tensor::Impl* const> originals_;
  Tensors tensors_;
};

/// One eager call, described by all that it may depend on but the elements of its tensors.
class EagerCall {
 public:
  /// `code` is an address that stands for what is called.
  explicit EagerCall(const void* code);

  void add(const Tensor& tensor);
  void add(const registry::Argument& argument);
  void add(Scalar number);
  void add(Size size);
  void add(std::string_view letters);
  void add(DType dtype) { add_word(static_cast<int64_t>(dtype)); }
  void add(std::integral auto integer) { add_word(static_cast<int64_t>(integer)); }
  void add(double number) { add(Scalar(number)); }
  template <typename T>
  void add(const std::optional<T>& maybe) {
    add(maybe.has_value());
    if (maybe) add(*maybe);
  }
  template <typename T>
  void add(const std::vector<T>& items) {
    add(items.size());
    for (size_t i = 0; i < items.size() && is_described_; ++i) add(items[i]);
  }
  template <typename R, typename... Args>
  void add(R (*function)(Args...)) {
    add_word(reinterpret_cast<intptr_t>(function));
  }

  /// Makes the call on what the `StandIns` give for its arguments.
  using Procedure = std::function<registry::Argument(const StandIns&)>;
  /// What `procedure` gives, by a program where this thread has one.
  registry::Argument run(const Procedure& procedure) const;

 private:
  void add_word(int64_t word) {
    is_described_ = is_described_ && word_count_ < words_.size();
    if (is_described_) words_[word_count_++] = word;
  }

  std::array<int64_t, 128> words_;
  size_t word_count_ = 0;
  /// Each once.
  std::array<Tensor::Impl*, 16> tensors_;
  size_t tensor_count_ = 0;
  /// False if the arguments are too many, or are not plain memory.
  bool is_described_;
};

/// Calls `function` as the operator `name`, while nothing records. Every call through the registry is an `EagerCall`;
/// common operators begin with this to give callers in C++ the same.
template <typename R, typename... Parameters>
auto eagerly(std::string_view name, R (*function)(Parameters...), const std::remove_cvref_t<Parameters>&... args) {
  const auto procedure = [&](const StandIns& given) {
    return registry::to_argument(operation(name, [&] { return function(given(args)...); }));
  };
  const ErrorContext context(name);
  EagerCall call(reinterpret_cast<const void*>(function));
  (call.add(args), ...);
  registry::Argument result = call.run(std::cref(procedure));
  if constexpr (std::is_same_v<R, TensorPair>) {
    const auto& both = result.as<registry::Argument::List>();
    return TensorPair{both[0].as<Tensor>(), both[1].as<Tensor>()};
  } else {
    return std::get<Tensor>(std::move(result.value));
  }
}

/// As `operation`, and `eagerly` where it can be, for a `body` that captures nothing.
template <typename Body, typename... Args>
Tensor pure_operation(std::string_view name, Body body, const Args&... args) {
  return is_recording() ? operation(name, [&] { return body(args...); }) : eagerly(name, +body, args...);
}

}  // namespace plait
