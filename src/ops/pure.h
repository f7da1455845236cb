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
  template <typename T>
    requires requires(T wrapper) { wrapper.value.index(); }
  void add(const T& wrapped_variant) {
    add(wrapped_variant.value);
  }
  template <typename T>
    requires std::integral<T> || std::is_enum_v<T>
  void add(T integer) {
    add_word(static_cast<int64_t>(integer));
  }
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
  template <typename... Ts>
  void add(const std::variant<Ts...>& one_of) {
    add(one_of.index());
    std::visit([this](const auto& item) { this->add(item); }, one_of);
  }
  template <typename R, typename... Args>
  void add(R (*function)(Args...)) {
    add_word(reinterpret_cast<intptr_t>(function));
  }

  /// Makes the call on what the `StandIns` give for its arguments.
  using Procedure = std::function<registry::Argument(const StandIns&)>;
  /// What `procedure` gives, by a program where this thread has one.
  registry::Argument run(const Procedure& procedure) const;
  /// As `write_result` with what `procedure` gives, which is computed in the memory of `target` where it can be.
  void run_into(const Tensor& target, const Procedure& procedure) const;

 private:
  struct Replay;
  class History;

  uint64_t hash() const;
  /// Null if this thread has none.
  std::shared_ptr<const Replay> find_replay(uint64_t hash) const;
  /// Runs `procedure`, and keeps a replay of it if it proves pure.
  registry::Argument examine(const Procedure& procedure, uint64_t hash) const;
  /// Null unless the call reads no element, writes to no argument, and gives results that alias nothing. `keys` is how
  /// many random keys it takes when it runs.
  std::shared_ptr<const Replay> record(const Procedure& procedure, int64_t keys) const;
  std::span<const int64_t> description() const { return {words_.data(), word_count_}; }
  std::span<Tensor::Impl* const> tensors() const { return {tensors_.data(), tensor_count_}; }

  void add_word(int64_t word) {
    is_described_ = is_described_ && word_count_ < words_.size();
    if (is_described_) words_[word_count_++] = word;
  }

  std::array<int64_t, 128> words_;
  size_t word_count_ = 0;
  /// Each once.
  std::array<Tensor::Impl*, 16> tensors_;
  size_t tensor_count_ = 0;
  /// False under a recording, and if the arguments are too many or are not plain memory.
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
  if constexpr (requires { std::tuple_size<R>::value; }) {
    R tensors;
    auto next = result.as<registry::Argument::List>().begin();
    std::apply([&](auto&... each) { ((each = next++->template as<Tensor>()), ...); }, tensors);
    return tensors;
  } else {
    return std::get<Tensor>(std::move(result.value));
  }
}

/// Writes what `function` gives into `target`, and returns that. It is the operator `name`, and may be recorded.
template <typename R, typename... Parameters>
Tensor eagerly_into(const Tensor& target, std::string_view name, R (*function)(Parameters...),
                    const std::remove_cvref_t<Parameters>&... args) {
  const auto procedure = [&](const StandIns& given) {
    return registry::to_argument(operation(name, [&] { return function(given(args)...); }));
  };
  const ErrorContext context(name);
  EagerCall call(reinterpret_cast<const void*>(function));
  (call.add(args), ...);
  call.run_into(target, std::cref(procedure));
  return target;
}

/// As `operation`, and `eagerly` where it can be, for a `body` that captures nothing.
template <typename Body, typename... Args>
Tensor pure_operation(std::string_view name, Body body, const Args&... args) {
  return is_recording() ? operation(name, [&] { return body(args...); }) : eagerly(name, +body, args...);
}

}  // namespace plait
