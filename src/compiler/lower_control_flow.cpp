#include "compiler/lower_control_flow.h"

#include "compiler/compile.h"
#include "compiler/lower.h"
#include "compiler/regions/lower_small_loop.h"
#include "core/axes.h"
#include "primitives/constants.h"
#include "transforms/control_flow.h"

namespace plait::compiler {
namespace {

namespace attr = ir::attr;

/// The order of axes for what a loop writes on each step. Where one axis is long and the rest small, the long one is
/// likely a batch, and lying innermost it is read and written by whole vectors.
Ints step_order(const Shape& sizes, const Machine& machine) {
  const Ints shape = estimates(sizes);
  const int64_t rank = std::ssize(shape);
  if (rank < 2) return range(rank);
  const int64_t longest = std::ranges::max_element(shape) - shape.begin();
  const bool is_batch = shape[longest] >= machine.lanes(float32) && product(omit(shape, {longest})) <= shape[longest];
  return is_batch ? join(complement({longest}, rank), {longest}) : range(rank);
}

class RepeatLowering {
 public:
  RepeatLowering(const ir::Node& node, PlanBuilder& builder) : node_(node), builder_(builder) {
    repeat_.carries = ir::carry_count(node);
    repeat_.first_result = std::ssize(node.inputs());
    repeat_.conditional = !node.is(ir::kScan);
    repeat_.count = node.is(ir::kScan) ? node[attr::size] : Size(node.is(ir::kWhen) ? 1 : Repeat::kUnbounded);
  }

  std::vector<View> lower(const std::vector<View>& inputs, const std::vector<std::optional<Target>>& targets) {
    std::vector<View> outputs;
    for (int64_t i = 0; i < std::ssize(inputs); ++i) {
      if (i < repeat_.carries) {
        outputs.push_back(add_carry(i));
        builder_.copy({outputs.back()}, inputs[i]);
      } else if (i < repeat_.carries + ir::sequence_count(node_)) {
        add_sequence(readable(inputs[i]));
      } else {
        repeat_.ports.push_back({i == 0 && repeat_.conditional ? builder_.in_memory(inputs[i]) : readable(inputs[i])});
      }
    }
    for (int64_t i = 0; i < repeat_.carries; ++i) add_carry(i);
    for (int64_t i = repeat_.carries; i < std::ssize(targets); ++i) outputs.push_back(add_result(i, targets[i]));

    if (repeat_.count == 0) return outputs;
    repeat_.body = lower_body();
    repeat_.workspace = builder_.allocate(uint8, {0});  // `fit` gives it a size.
    builder_.add(repeat_);
    return outputs;
  }

 private:
  /// A constant goes into the body's code, and all else reaches it through memory.
  View readable(const View& view) { return view.source == View::Source::constant ? view : builder_.in_memory(view); }

  View add_carry(int64_t i) {
    const ir::Type& type = node_.types()[i];
    repeat_.ports.push_back({builder_.allocate(type.dtype, type.shape, step_order(type.shape, builder_.machine()))});
    return repeat_.ports.back().view;
  }

  void add_sequence(View entry) {
    const Size stride = entry.strides[0];
    const bool reverse = node_[attr::reverse];
    if (reverse) entry.offset += (repeat_.count - 1) * stride;
    entry.shape = omit(entry.shape, {0});
    entry.strides = omit(entry.strides, {0});
    repeat_.ports.push_back({entry, reverse ? -stride : stride});
  }

  View add_result(int64_t i, const std::optional<Target>& target) {
    const DType dtype = node_.types()[i].dtype;
    const Shape& shape = node_.types()[i].shape;
    if (node_.is(ir::kScan)) {
      const Ints order = join({0}, shifted(step_order(omit(shape, {0}), builder_.machine()), 1));
      View stacked = target ? target->view : builder_.allocate(dtype, shape, order);
      add_sequence(stacked);
      return stacked;
    }
    View result = target ? target->view : builder_.allocate(dtype, shape);
    const std::optional<Scalar> predicate = ir::uniform_value(node_.input(0));
    if (!predicate || !predicate->to_bool()) builder_.copy({result}, View::constant(0, dtype, shape));
    repeat_.ports.push_back({result});
    return result;
  }

  std::shared_ptr<const Plan> lower_body() const {
    PlanBuilder inner(builder_.options());
    std::vector<View> arguments;
    std::vector<Target> results;
    for (int64_t i = 0; i < std::ssize(repeat_.ports); ++i) {
      const View& outer = repeat_.ports[i].view;
      const View view = outer.source == View::Source::constant ? outer : inner.port(i, outer);
      if (i < repeat_.first_result) {
        arguments.push_back(view);
      } else {
        results.push_back({view});
      }
    }
    compiler::lower(ready_to_lower(*node_[attr::body], builder_.options()), arguments, results, inner);
    return std::make_shared<const Plan>(std::move(inner).finish());
  }

  const ir::Node& node_;
  PlanBuilder& builder_;
  Repeat repeat_;
};

}  // namespace

std::vector<View> lower_control_flow(const ir::Node& node, const std::vector<View>& inputs,
                                     const std::vector<std::optional<Target>>& targets, PlanBuilder& builder) {
  if (!node.is(ir::kWhen) && builder.options().specialize) {
    if (std::optional<std::vector<View>> results = lower_small_loop(node, inputs, builder)) return std::move(*results);
  }
  return RepeatLowering(node, builder).lower(inputs, targets);
}

}  // namespace plait::compiler
