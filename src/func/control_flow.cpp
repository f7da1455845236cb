#include "transforms/control_flow.h"

#include "core/axes.h"
#include "func/levels.h"
#include "plait/func/flat_control_flow.h"
#include "primitives/builder.h"
#include "tensor/operation.h"

namespace plait {
namespace {

/// While it is open, code is recorded for a branch, or for one step of a loop.
class BodyLevel : public Level {
 public:
  /// `step` counts the steps of a loop, and is null for a branch.
  BodyLevel(std::string_view name, ir::Value step) : name_(name), step_(std::move(step)) {}

  ir::Values record(const flat::Function& function, const ir::Values& arguments) const {
    const ir::Value first = ir::literal(false, bool_);
    // Variables, so that a hook on an argument lies behind `first` too.
    Tensors inputs;
    for (const ir::Value& argument : arguments) inputs.emplace_back(make_base(ir::variable(argument)));
    const ir::Values results = values_of(function(inputs));
    const ir::Values written = shared_writes();
    if (!written.empty()) {
      fail<TraceError>(
          "{}: the function writes to a tensor of shape {} that was made outside it. Return the new value instead, or "
          "write to a clone",
          name_, written[0].shape());
    }
    return with_hooks(results, first.id());
  }

  ir::Value random_key(const ir::Value& outer) override { return step_ ? ir::philox(outer, step_) : outer; }

 private:
  std::string_view name_;
  ir::Value step_;
};

/// While it is open, code is recorded for a checkpoint. That runs exactly once, so it may write to any tensor.
class CheckpointLevel : public Level {
 public:
  /// The results, and then `written`, the new values of the tensors from outside.
  ir::Values record(const flat::Branch& function, ir::Values& written) const {
    const ir::Value first = ir::literal(false, bool_);
    const ir::Values results = values_of(function());
    written = shared_writes();
    return with_hooks(join(results, written), first.id());
  }
};

ir::Branch as_branch(std::string_view name, const flat::Branch& function) {
  return [name, &function] { return BodyLevel(name, {}).record([&](const Tensors&) { return function(); }, {}); };
}

Tensors run(const ir::Branch& build) {
  Transaction transaction;
  Tensors results;
  // The function's own operators have answered to the grad mode.
  for (const ir::Value& value : build()) results.emplace_back(make_base(value));
  transaction.finish(results);
  return results;
}

ir::Values all_but_last(const ir::Values& values) { return {values.begin(), values.end() - 1}; }

Size scan_length(const Tensors& sequences, std::optional<Size> length) {
  if (length) return *length;
  require<ValueError>(!sequences.empty(), "scan: expected a sequence to scan over or a length, but got neither");
  require<ShapeError>(sequences[0].dim() > 0, "scan: cannot scan over a 0-d tensor");
  return sequences[0].size(0);
}

}  // namespace

Tensors flat::cond(const Tensor& predicate, const Branch& if_true, const Branch& if_false) {
  return run([&] { return ir::cond(value_of(predicate), as_branch("cond", if_true), as_branch("cond", if_false)); });
}

Tensors flat::checkpoint(const Branch& function) {
  return run([&] {
    Recording& recording = *Recording::current();
    const size_t mark = recording.mark();
    ir::Values written;
    const ir::Values values = ir::checkpoint([&] { return CheckpointLevel().record(function, written); });
    const auto first_written = values.end() - std::ssize(written);
    recording.rename_writes(mark, written, {first_written, values.end()});
    return ir::Values(values.begin(), first_written);
  });
}

// Both loops count their steps, for random draws. Without any, the count is pruned.

Tensors flat::scan(const Function& step, const Tensors& carries, const Tensors& sequences, const ScanOptions& options) {
  auto counted = [&](const ir::Values& in) { return BodyLevel("scan", in.back()).record(step, all_but_last(in)); };
  return run([&] {
    const Size length = scan_length(sequences, options.length);
    require<ValueError>(length >= 0, "scan: expected a length of at least 0, but got {}", length);
    return ir::scan(counted, values_of(carries), join(values_of(sequences), {ir::iota(length)}), length,
                    options.reverse);
  });
}

Tensors flat::while_loop(const Condition& condition, const Function& step, const Tensors& carries) {
  auto holds = [&](const ir::Values& in) {
    auto listed = [&](const Tensors& state) { return Tensors{condition(state)}; };
    return BodyLevel("while_loop", in.back()).record(listed, all_but_last(in))[0];
  };
  auto counted = [&](const ir::Values& in) {
    return join(BodyLevel("while_loop", in.back()).record(step, all_but_last(in)), {in.back() + 1});
  };
  return run(
      [&] { return all_but_last(ir::while_loop(holds, counted, join(values_of(carries), {ir::literal(0, int64)}))); });
}

}  // namespace plait
