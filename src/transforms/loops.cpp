// `scan` and `while_loop`.

#include <algorithm>

#include "primitives/builder.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"
#include "transforms/batch.h"
#include "transforms/control_flow.h"
#include "transforms/linear_maps.h"
#include "transforms/subgraphs.h"

namespace plait::ir {
namespace {

/// A list with one item for each input of a loop, in its three parts.
template <typename T>
struct Parts {
  Parts(const Node& loop, const std::vector<T>& items)
      : carries(part(items, 0, carry_count(loop))),
        sequences(part(items, carry_count(loop), carry_count(loop) + sequence_count(loop))),
        constants(part(items, carry_count(loop) + sequence_count(loop))) {}

  std::vector<T> carries, sequences, constants;
};

/// Which of some outputs the given inputs reach.
using Reach = std::function<Flags(const Values& inputs, const Values& outputs)>;

Flags reached_by_data(const Values& inputs, const Values& outputs) {
  const Nodes nodes = nodes_between(inputs, outputs);
  Flags flags;
  for (const Value& output : outputs) {
    flags.push_back(std::ranges::binary_search(nodes, output.node().id(), {}, &Node::id) ||
                    std::ranges::find(inputs, output) != inputs.end());
  }
  return flags;
}

/// `flags`, one for each input of `loop`, with those carries added that the flagged inputs reach after some steps.
Flags spread_over_carries(const Node& loop, Flags flags, const Reach& reach) {
  const Graph& body = *loop[attr::body];
  for (Flags before; before != flags;) {
    before = flags;
    const Flags reached = reach(pick(body.parameters(), flagged(flags)), part(body.results(), 0, carry_count(loop)));
    for (int64_t i : flagged(reached)) flags[i] = true;
  }
  return flags;
}

Flags differentiated_inputs(const Node& loop, const Flags& seeded, Mode mode) {
  return spread_over_carries(loop, seeded, [&](const Values& inputs, const Values& outputs) {
    return reached_by_derivative(inputs, outputs, mode);
  });
}

/// Runs `step` while the first carry is true.
Values iterate(const Function& step, const Values& carries, bool by_example) {
  const Closure body = trace(types_of(carries), step);
  return apply_all(kWhile, join(carries, body.captured),
                   {attr::body(body.graph), attr::carries(std::ssize(carries)), attr::by_example(by_example)});
}

/// A loop that runs as often as `loop` does.
Values loop_like(const Node& loop, const Function& step, const Values& carries, const Values& sequences) {
  return loop.is(kWhile) ? iterate(step, carries, loop[attr::by_example])
                         : scan(step, carries, sequences, loop[attr::size], loop[attr::reverse]);
}

/// The flagged tangents, with zeros where they are symbolic.
Values dense_where(const Flags& flags, const Tangents& tangents, const Values& primals) {
  Values values;
  for (int64_t i : flagged(flags)) values.push_back(dense(tangents[i], primals[i].type()));
  return values;
}

/// A second loop, which carries the tangents behind the primals.
Tangents push_forward_loop(const Node& loop, const Tangents& seeds) {
  const Flags flags = differentiated_inputs(loop, nonzero(seeds), Mode::forward);
  const Parts active(loop, flags);
  const Parts primals(loop, loop.inputs());
  const Parts tangents(loop, seeds);
  const Values carries = join(primals.carries, dense_where(active.carries, tangents.carries, primals.carries));
  const Values sequences =
      join(primals.sequences, dense_where(active.sequences, tangents.sequences, primals.sequences));
  const int64_t count = carry_count(loop);
  const int64_t first_entry = std::ssize(carries);
  const int64_t first_entry_tangent = first_entry + sequence_count(loop);

  Flags has_tangent;
  auto step = [&](const Values& in) {
    const Values entries = part(in, first_entry, first_entry_tangent);
    const Values arguments = with_variables(join(join(part(in, 0, count), entries), primals.constants), flagged(flags));
    const Tangents incoming = join(as_tangents(join(part(in, count, first_entry), part(in, first_entry_tangent))),
                                   pick(tangents.constants, flagged(active.constants)));
    const Values results = recompute(*loop[attr::body], arguments);
    const Tangents outgoing = push_forward(pick(arguments, flagged(flags)), incoming, results, Mode::forward);
    has_tangent = join(active.carries, part(nonzero(outgoing), count));
    return join(part(results, 0, count), dense_where(has_tangent, outgoing, results));
  };
  const Tangents results = as_tangents(part(loop_like(loop, step, carries, sequences), count));
  return placed(Tangents(has_tangent.size()), flagged(has_tangent), results);
}

/// The carries that each step of `loop` began with.
Values history_of(const Node& loop) {
  const Graph& body = *loop[attr::body];
  const Values& results = body.results();
  Values history;
  for (const Value& carry : part(body.parameters(), 0, carry_count(loop))) {
    const auto stacked = std::find(results.begin() + carry_count(loop), results.end(), carry);
    history.push_back(loop.output(static_cast<int>(stacked - results.begin())));
  }
  return history;
}

/// Which of the `candidates` among the carries have a cotangent after some steps, given the results that have one.
Flags carries_with_cotangents(const Node& loop, const Flags& candidates, Flags seeded) {
  const Graph& body = *loop[attr::body];
  for (Flags before; before != seeded;) {
    before = seeded;
    const Values outputs = pick(body.results(), flagged(seeded));
    for (int64_t i : flagged(candidates)) {
      if (!seeded[i])
        seeded[i] = !flagged(reached_by_derivative({body.parameters()[i]}, outputs, Mode::reverse)).empty();
    }
  }
  Flags flags = candidates;
  for (size_t i = 0; i < flags.size(); ++i) flags[i] = flags[i] && seeded[i];
  return flags;
}

/// A scan the other way, which computes each step again from its saved carries. It carries their cotangents, and
/// the sums that become those of the constants.
Tangents pull_back_scan(const Node& loop, const Tangents& cotangents, const Flags& wanted) {
  const int64_t count = carry_count(loop);
  const Parts primals(loop, loop.inputs());
  Parts active(loop, differentiated_inputs(loop, wanted, Mode::reverse));
  active.carries = carries_with_cotangents(loop, active.carries, nonzero(cotangents));
  const Ints variables = flagged(join(join(active.carries, active.sequences), active.constants));
  const Flags stacked_seeds = join(Flags(count), part(nonzero(cotangents), count));
  const Ints seeded = join(flagged(active.carries), flagged(stacked_seeds));

  const Values carried = dense_where(active.carries, cotangents, loop.outputs());
  const Values sums = dense_where(active.constants, Tangents(primals.constants.size()), primals.constants);
  const Values saved = join(history_of(loop), primals.sequences);
  const int64_t first_sum = std::ssize(carried);
  const int64_t first_saved = first_sum + std::ssize(sums);
  const int64_t first_seed = first_saved + std::ssize(saved);
  // Where the results of the backward scan belong among the inputs of this one.
  const Ints destinations = join(join(flagged(active.carries), shifted(flagged(active.constants), std::ssize(saved))),
                                 shifted(flagged(active.sequences), count));

  auto step = [&](const Values& in) {
    const Values arguments = with_variables(join(part(in, first_saved, first_seed), primals.constants), variables);
    const Tangents incoming = as_tangents(join(part(in, 0, first_sum), part(in, first_seed)));
    const Values outputs = pick(recompute(*loop[attr::body], arguments), seeded);
    const Tangents pulled = pull_back(pick(arguments, variables), outputs, incoming);

    Tangents outgoing = pick(placed(Tangents(arguments.size()), variables, pulled), destinations);
    for (int64_t i = first_sum; i < first_saved; ++i) outgoing[i] = Tangent{in[i]} + outgoing[i];
    return dense_where(Flags(outgoing.size(), true), outgoing, pick(arguments, destinations));
  };
  const Values sequences = join(saved, dense_where(stacked_seeds, cotangents, loop.outputs()));
  const Values results = scan(step, join(carried, sums), sequences, loop[attr::size], !loop[attr::reverse]);
  return placed(Tangents(wanted.size()), destinations, as_tangents(results));
}

Tangents pull_back_while(const Node& /*loop*/, const Tangents& /*cotangents*/, const Flags& /*wanted*/) {
  fail<NotImplementedError>(
      "while_loop has no reverse mode, because its number of steps is not known. Use scan with a bound on the steps, "
      "or forward mode, or detach the loop's results");
}

Tangents differentiate_loop(const Node& loop, const Tangents& tangents, Mode mode) {
  if (mode == Mode::forward) return push_forward_loop(loop, tangents);
  Tangents results = tangents_by_pullback(loop, tangents, loop.is(kScan) ? pull_back_scan : pull_back_while);
  const Graph& body = *loop[attr::body];
  const Flags active = differentiated_inputs(loop, nonzero(tangents), mode);
  const Flags reached = reached_by_derivative(pick(body.parameters(), flagged(active)), body.results(), mode);
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    if (!(i < carry_count(loop) ? active[i] : reached[i])) results[i] = {};
  }
  return results;
}

/// One loop that goes on while any example's does. An example that has finished keeps its carries.
Values batch_trip_counts(const Node& loop, const Values& inputs, const Flags& batched, Size size) {
  const Parts given(loop, inputs);
  const Parts flags(loop, batched);
  auto one_example = [&](const Values& in) {
    Values next = call_masked(*loop[attr::body], in, in[0]);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(in[0], next[i], in[i]);
    return next;
  };
  auto led_by_any = [](const Values& carries) { return inserted(carries, 0, reduce(carries[0], {0}, Combiner::max)); };
  auto step = [&](const Values& in) {
    const Flags all = join(Flags(given.carries.size(), true), flags.constants);
    return led_by_any(batch_all(one_example, join(part(in, 1), given.constants), all, size));
  };
  return part(iterate(step, led_by_any(with_batch_axis(given.carries, flags.carries, size)), /*by_example=*/true), 1);
}

Values batch_loop(const Node& loop, const Values& inputs, const Flags& given_batched, Size size) {
  const Flags batched = spread_over_carries(loop, given_batched, reached_by_data);
  if (loop.is(kWhile) && batched[0]) return batch_trip_counts(loop, inputs, given_batched, size);

  const int64_t count = carry_count(loop);
  Values arranged = inputs;
  for (int64_t i : flagged(part(batched, 0, count + sequence_count(loop)))) {
    arranged[i] = i < count ? with_batch_axis(inputs[i], given_batched[i], size) : move_axis(inputs[i], 0, 1);
  }
  const Parts given(loop, arranged);
  Flags has_axis;
  auto step = [&](const Values& in) {
    Batched next = batch(as_function(loop[attr::body]), join(in, given.constants), batched, size);
    for (int64_t i : flagged(part(batched, 0, count)))
      next.values[i] = with_batch_axis(next.values[i], next.batched[i], size);
    has_axis = join(part(batched, 0, count), part(next.batched, count));
    return next.values;
  };
  Values results = loop_like(loop, step, given.carries, given.sequences);
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    results[i] =
        i >= count && has_axis[i] ? move_axis(results[i], 0, 1) : with_batch_axis(results[i], has_axis[i], size);
  }
  return results;
}

}  // namespace

constinit const Primitive kScan{
    .name = "scan",
    .infer =
        [](const Values&, const Attributes& a) {
          Types types = types_of(a[attr::body]->results());
          for (size_t i = a[attr::carries]; i < types.size(); ++i)
            types[i].shape = inserted(types[i].shape, 0, a[attr::size]);
          return types;
        },
    .jvp = differentiate_loop,
    .transpose = transpose_by_derivative,
    .batch = batch_loop,
};

constinit const Primitive kWhile{
    .name = "while",
    .infer = [](const Values&, const Attributes& a) { return types_of(a[attr::body]->results()); },
    .jvp = differentiate_loop,
    .transpose = transpose_by_derivative,
    .batch = batch_loop,
};

Values scan(const Function& step, const Values& carries, const Values& sequences, Size length, bool reverse) {
  Types types = types_of(carries);
  for (const Value& sequence : sequences) {
    require<ShapeError>(sequence.rank() > 0 && sequence.shape()[0] == length,
                        "scan: expected each sequence to have a leading size of {}, but one has shape {}", length,
                        sequence.shape());
    types.push_back({sequence.dtype(), part(sequence.shape(), 1)});
  }

  const int64_t count = std::ssize(carries);
  int64_t visible = 0;
  const Closure body = trace(types, [&](const Values& in) {
    Values results = step(in);
    visible = std::ssize(results);
    require_same_types(part(results, 0, std::min(count, visible)), carries,
                       "scan: the initial carry and the next one differ");
    for (const Value& carry : part(in, 0, count)) {
      if (std::find(results.begin() + count, results.end(), carry) == results.end()) results.push_back(carry);
    }
    // A node has at least one result, also where the step has only effects.
    return results.empty() ? Values{literal(false, bool_)} : results;
  });
  const Attributes attributes{attr::body(body.graph), attr::carries(count), attr::sequences(std::ssize(sequences)),
                              attr::size(length), attr::reverse(reverse)};
  return part(apply_all(kScan, join(join(carries, sequences), body.captured), attributes), 0, visible);
}

Values while_loop(const std::function<Value(const Values&)>& condition, const Function& step, const Values& carries) {
  // The condition is needed before the loop and in it, and is traced once for both.
  const Closure test =
      trace(types_of(carries), [&](const Values& in) { return Values{as_predicate("while_loop", condition(in))}; });
  auto led_by_test = [&](const Values& values) { return join(call(*test.graph, join(values, test.captured)), values); };
  auto tested_step = [&](const Values& in) {
    const Values next = step(part(in, 1));
    require_same_types(next, carries, "while_loop: the initial carry and the next one differ");
    return led_by_test(next);
  };
  return part(iterate(tested_step, led_by_test(carries), /*by_example=*/false), 1);
}

bool is_control_flow(const Node& node) { return node.is(kWhen) || node.is(kScan) || node.is(kWhile); }
int64_t carry_count(const Node& node) { return node.is(kWhen) ? 0 : node[attr::carries]; }
int64_t sequence_count(const Node& node) { return node.is(kScan) ? node[attr::sequences] : 0; }

}  // namespace plait::ir
