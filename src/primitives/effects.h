#pragma once

#include <functional>

#include "ir/primitive.h"

namespace plait::ir {

/// The exception that a failed check throws. That of a `shortcut` never reaches the user: see rewrite/shortcuts.h.
enum class Failure : uint8_t { index, value, zero_division, linalg, other, shortcut };

/// Requires every element of `ok` to hold when the graph runs. Otherwise the call throws, before any write-back,
/// for the lowest failing position, with each "{}" in `message` replaced by that element of one of `details`
/// (broadcast to `ok`'s shape). The current operator and the user's line are added to the message.
void check(const Value& ok, Failure failure, std::string_view message, const Values& details = {});
extern const Primitive kCheck;  // failure, message, location; its one result is an unused 0-d bool

/// Foreign code. It reads contiguous inputs and fills contiguous outputs, on the calling thread.
struct HostFunction : Opaque {
  Types results;
  std::function<void(const std::vector<Array>& inputs, const std::vector<Array>& outputs)> run;
};

/// Calls `function` once per run, and per example, in program order. It has no derivative of its own.
Values host_call(std::shared_ptr<const HostFunction> function, const Values& inputs);
/// function, shape. `shape` holds the leading batch axes of all inputs and results. Its last result is an unused 0-d
/// bool, so that it always has one.
extern const Primitive kHostCall;

namespace attr {
inline constexpr Key<Failure> failure{"failure"};
inline constexpr Key<std::string> message{"message"};
inline constexpr Key<std::string> location{"location"};
inline constexpr Key<OpaqueRef> function{"function"};
}  // namespace attr

}  // namespace plait::ir
