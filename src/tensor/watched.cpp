#include "tensor/watched.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/call_site.h"
#include "core/interrupt.h"
#include "core/require.h"
#include "cpu/program.h"
#include "plait/core/debug.h"
#include "primitives/builder.h"
#include "transforms/control_flow.h"
#include "transforms/subgraphs.h"

// An interpreter whose values are captures. One that holds a NaN which was made here also has a blame: an int64 for
// each element, which is 0 or names the element of the node that made it. The earlier of two has the larger blame.

namespace plait {
namespace {

using namespace ir;

constexpr int64_t kEarliest = std::numeric_limits<int64_t>::max();

Values computed(const Values& values, const Values& effects = {}) {
  Values captures;
  for (Array& array : cpu::evaluate(values, effects, cpu::Fusion::never)) captures.push_back(capture(std::move(array)));
  return captures;
}

Scalar read(const Value& x) { return Scalar::load(captured_array(computed({x})[0].node()).data.get(), x.dtype()); }

Value largest(const Value& x) { return reduce(x, range(x.rank()), Combiner::max); }
Value nans_in(const Value& x) { return not_equal(x, x); }

Value entry(const Value& x, int64_t index) { return reshape(slice_axis(x, 0, index, 1), omit(x.shape(), {0})); }

/// Whether each element of the result is one of the inputs', or a zero.
bool only_moves(const Node& node) {
  static constexpr std::array kMovers{&kBroadcast, &kTranspose,     &kReshape, &kSlice,  &kUpdateSlice, &kConcat,
                                      &kDiagonal,  &kEmbedDiagonal, &kWindows, &kGather, &kWhere,       &kSelect};
  return std::ranges::count(kMovers, &node.primitive()) > 0 ||
         (node.is(kScatter) && node[attr::combiner] == Combiner::replace);
}

/// A node that may have made NaNs.
struct Suspect {
  /// That of its first element; the others' count down from it.
  int64_t blame;
  OriginRef origin;
  std::string_view primitive;
  /// Only those of an elementwise node.
  Values operands;

  [[noreturn]] void accuse(int64_t element_blame) const {
    std::string numbers;
    for (const Value& operand : operands) {
      const Value element = entry(reshape(operand, {numel(operand.shape())}), blame - element_blame);
      numbers += text("{}{}", numbers.empty() ? "" : ", ", read(element));
    }
    throw FloatingPointError(text("{}{} made a NaN in {}({}){}{}", origin->is_derivative ? "the derivative of " : "",
                                  origin->name, primitive, operands.empty() ? "..." : numbers,
                                  origin->location.empty() ? "" : "\n  at ", readable_location(origin->location)));
  }
};

class Interpreter {
 public:
  Values run(const Graph& graph, const Values& arguments = {}) {
    return call(graph, arguments, [this](const Node& node, const Values& inputs) { return step(node, inputs); });
  }

  void require_blameless(const Values& results) const {
    int64_t blame = 0;
    for (const Value& result : results) {
      if (is_blamed(result)) blame = std::max(blame, read(largest(blame_of(result))).to_int());
    }
    if (blame == 0) return;
    std::find_if(suspects_.rbegin(), suspects_.rend(), [&](const Suspect& each) {
      return each.blame >= blame;
    })->accuse(blame);
  }

 private:
  Values step(const Node& node, const Values& inputs) {
    poll_interrupt();
    if (node.is(kCapture) || node.is(kLiteral)) return node.outputs();
    if (node.is(kWhen)) return read(inputs[0]).to_bool() ? run(*node[attr::body], inputs) : zero_results(node);
    if (node.is(kWhile)) return iterate(node, inputs);
    if (node.is(kScan))
      return node[attr::size] == 0 ? with_carries(zero_results(node), node, inputs) : scan(node, inputs);

    EffectScope scope;
    const Values recorded = reapply(node, inputs);
    const Values outputs = computed(recorded, scope.take());
    for (const Value& output : outputs) {
      if (!is_inexact(output.dtype()) || node.inputs().empty()) continue;
      if (const Value blame = only_moves(node) ? moved_blame(node, inputs) : new_blame(node, inputs, output)) {
        blames_[output.id()] = computed({blame})[0];
      }
    }
    return outputs;
  }

  static Values zero_results(const Node& node) {
    Values results;
    for (const Type& type : node.types()) results.push_back(zeros(type));
    return computed(results);
  }

  /// `items`, which begin with the carries of `loop`, with those taken from `source`.
  static Values with_carries(Values items, const Node& loop, const Values& source) {
    std::copy_n(source.begin(), carry_count(loop), items.begin());
    return items;
  }

  Values iterate(const Node& loop, Values inputs) {
    while (read(inputs[0]).to_bool()) inputs = with_carries(inputs, loop, run(*loop[attr::body], inputs));
    return part(inputs, 0, carry_count(loop));
  }

  Values scan(const Node& loop, Values inputs) {
    const int64_t length = loop[attr::size].value();
    const int64_t carries = carry_count(loop);
    std::vector<Values> rows(loop.types().size() - carries, Values(length));
    for (int64_t done = 0; done < length; ++done) {
      const int64_t index = loop[attr::reverse] ? length - 1 - done : done;
      Values arguments = inputs;
      for (int64_t i = carries; i < carries + sequence_count(loop); ++i) arguments[i] = entry(inputs[i], index);
      const Values results = run(*loop[attr::body], run(Graph({}, arguments)));
      inputs = with_carries(inputs, loop, results);
      for (size_t i = 0; i < rows.size(); ++i) {
        rows[i][index] = reshape(results[carries + i], join({1}, results[carries + i].shape()));
      }
    }
    Values results = part(inputs, 0, carries);
    for (const Values& stack : rows) results.push_back(concat(stack, 0));
    return run(Graph({}, results));
  }

  bool is_blamed(const Value& x) const { return blames_.contains(x.id()); }
  Value blame_of(const Value& x) const { return is_blamed(x) ? blames_.at(x.id()) : full(x.shape(), 0, int64); }

  /// Null if there is none.
  Value moved_blame(const Node& node, Values inputs) const {
    if (std::ranges::none_of(inputs, [this](const Value& x) { return is_blamed(x); })) return {};
    for (Value& input : inputs) {
      if (is_inexact(input.dtype())) input = blame_of(input);
    }
    return reapply(node, std::move(inputs))[0];
  }

  /// Null if there is none. Unless `node` is elementwise, each of its NaNs is taken to come from any of its inputs'.
  Value new_blame(const Node& node, const Values& inputs, const Value& output) {
    if (!read(largest(nans_in(output))).to_bool()) return {};
    const bool is_elementwise = node.primitive().elementwise;
    const auto reaching = [&](const Value& x) { return is_elementwise ? x : largest(x); };
    const Shape& shape = output.shape();
    Value inherited = full(shape, 0, int64);
    Value is_inherited = full(shape, false, bool_);
    for (const Value& input : inputs) {
      if (!is_inexact(input.dtype())) continue;
      inherited = maximum(inherited, reaching(blame_of(input)));
      is_inherited = is_inherited | reaching(nans_in(input));
    }
    Value own = full(shape, 0, int64);
    if (node.origin() && read(largest(nans_in(output) & ~is_inherited)).to_bool()) {
      suspects_.push_back({next_blame_, node.origin(), node.primitive().name, is_elementwise ? inputs : Values{}});
      own = next_blame_ - reshape(iota(numel(shape)), shape);
      next_blame_ -= numel(shape).value();
    }
    return select(nans_in(output), select(is_inherited, inherited, own), 0);
  }

  ValueMap<Value> blames_;
  std::vector<Suspect> suspects_;
  int64_t next_blame_ = kEarliest;
};

}  // namespace

std::vector<Array> run_watched(const Graph& graph, std::span<const Array> arguments) {
  const DebugNans unwatched(false);
  Values captures;
  for (const Array& argument : arguments) captures.push_back(capture(argument));
  Interpreter interpreter;
  const Values results = interpreter.run(inline_calls(graph), captures);
  interpreter.require_blameless(results);
  return cpu::evaluate(results, {}, cpu::Fusion::never);
}

}  // namespace plait
