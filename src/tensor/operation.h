#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/require.h"
#include "ir/graph.h"
#include "plait/tensor/tensor.h"

// What an operator is written with. Its body always records; outside a transform the outermost operator then
// evaluates its results, checks and writes as one graph.

namespace plait {

/// The tensor's current contents.
ir::Value value_of(const Tensor& tensor);
ir::Values values_of(const Tensors& tensors);
/// A tensor that aliases nothing.
Tensor tensor_of(ir::Value value);
Tensors tensors_of(const ir::Values& values);

/// The number that a tensor was made from, if it is a bare number, which promotes weakly.
std::optional<Scalar> bare_number(const Tensor& tensor);

/// Whether a transform is recording on this thread.
bool is_tracing();
/// Whether a transform or an operator is.
bool is_recording();

class Recording;

/// Work whose writes all happen or all do not. The outermost one on a thread runs what was recorded.
class Transaction {
 public:
  Transaction();
  /// Undoes the recorded writes if `finish` was not reached.
  ~Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  /// If this is the outermost, gives `results` their memory and makes the writes.
  void finish(const Tensors& results);

 private:
  std::unique_ptr<Recording> own_;
  /// Where to undo an outer recording to.
  std::optional<size_t> mark_;
};

namespace detail {
inline Tensors tensors_in(const Tensor& tensor) { return {tensor}; }
inline Tensors tensors_in(const Tensors& tensors) { return tensors; }
template <typename... Ts>
Tensors tensors_in(const std::tuple<Ts...>& tensors) {
  return std::apply([](const auto&... each) { return Tensors{each...}; }, tensors);
}
}  // namespace detail

/// Runs `body` as the operator `name`. It returns a value, a tensor, or a vector or tuple of tensors.
template <typename Body>
auto operation(std::string_view name, const Body& body) {
  const ErrorContext context(name);
  Transaction transaction;
  auto result = [&] {
    if constexpr (std::is_same_v<decltype(body()), ir::Value>) {
      return tensor_of(body());
    } else {
      return body();
    }
  }();
  transaction.finish(detail::tensors_in(result));
  return result;
}

}  // namespace plait
