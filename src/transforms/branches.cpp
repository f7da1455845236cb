// `when`, and what is built on it: `cond` and `checkpoint`.

#include <unordered_set>

#include "primitives/builder.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"
#include "transforms/batch.h"
#include "transforms/control_flow.h"
#include "transforms/linear_maps.h"
#include "transforms/subgraphs.h"

namespace plait::ir {
namespace {

/// The values from before `first_id`, and the leaves, that `roots` read. Constants are left to the reader.
Values outer_values(const Values& roots, int64_t first_id) {
  Values outer;
  std::unordered_set<int64_t> seen;
  auto note = [&](const Values& values) {
    for (const Value& value : values) {
      const bool is_outer = value.id() < first_id || value.is(kCapture) || value.is(kParameter);
      if (is_outer && !value.node().is_constant() && seen.insert(value.id()).second) outer.push_back(value);
    }
  };
  for (const Node* node : nodes_behind(roots, first_id)) note(node->inputs());
  note(roots);
  return outer;
}

/// The mask of a tangent that is live just if `predicate` holds.
Value mask_from(const Value& predicate, int64_t rank) {
  return uniform_value(predicate) ? Value() : reshape(predicate, Shape(rank, 1));
}

Tangents pull_back_branch(const Node& node, const Tangents& cotangents, const Flags& wanted) {
  const Ints positions = flagged(wanted);
  Tangents inner;
  const Values outer = when(node.input(0), [&] {
    const Values arguments = with_variables(node.inputs(), positions);
    inner = pull_back(pick(arguments, positions), recompute(*node[attr::body], arguments), cotangents);
    Values values_and_masks;
    for (const Tangent& each : inner) values_and_masks.insert(values_and_masks.end(), {each.value, each.live});
    return values_and_masks;
  });

  Tangents results(wanted.size());
  for (size_t i = 0; i < positions.size(); ++i) {
    const Value& value = outer[2 * i];
    const Value& live = outer[2 * i + 1];
    if (value)
      results[positions[i]] = {value, live ? live : mask_from(node.input(0), value.rank()), !live || inner[i].zeroed};
  }
  return results;
}

Tangents differentiate_branch(const Node& node, const Tangents& tangents, Mode mode) {
  if (mode == Mode::reverse) return tangents_by_pullback(node, tangents, pull_back_branch);
  const Ints positions = flagged(nonzero(tangents));
  const Values pushed = when(node.input(0), [&] {
    const Values arguments = with_variables(node.inputs(), positions);
    Values values;
    for (const Tangent& each : push_forward(pick(arguments, positions), pick(tangents, positions),
                                            recompute(*node[attr::body], arguments), mode)) {
      values.push_back(dense(each));
    }
    return values;
  });
  return as_tangents(pushed);
}

/// Where the examples choose for themselves, they all go through the branch, and it is masked for each.
Values batch_branch(const Node& node, const Values& inputs, const Flags& batched, Size size) {
  const GraphRef& body = node[attr::body];
  if (!batched[0]) return when(inputs[0], [&] { return batch_all(as_function(body), inputs, batched, size); });
  auto one_example = [&](const Values& in) {
    Values results = call_masked(*body, in, in[0]);
    for (Value& result : results) result = where(in[0], result, zeros(result.type()));
    return results;
  };
  return batch_all(one_example, inputs, batched, size);
}

}  // namespace

constinit const Primitive kWhen{
    .name = "when",
    .infer = [](const Values&, const Attributes& a) { return types_of(a[attr::body]->results()); },
    .jvp = differentiate_branch,
    .transpose = transpose_by_derivative,
    .batch = batch_branch,
};

Values when(const Value& predicate, const Branch& branch) {
  const Value ignored = parameter(predicate.type());
  Values results;
  Values effects;
  {
    EffectScope scope;
    results = branch();
    effects = scope.take();
  }
  const Ints places = present(results);
  // A node has at least one result, also where the branch has only effects.
  const Values kept = places.empty() ? Values{literal(false, bool_)} : pick(results, places);

  // All that the branch made stays in it, whether or not it depends on anything else in there.
  const Values read = outer_values(join(kept, effects), ignored.id());
  const Closure body = close_over(inserted(read, 0, ignored), kept, effects);
  const Values inputs = join(inserted(read, 0, predicate), body.captured);
  return placed(results, places, apply_all(kWhen, inputs, {attr::body(body.graph)}));
}

Values cond(const Value& condition, const Branch& if_true, const Branch& if_false) {
  const Value predicate = as_predicate("cond", condition);
  Values results = when(predicate, if_true);
  const Values others = when(~predicate, if_false);
  require_same_types(others, results, "cond: the two branches differ");
  for (size_t i = 0; i < results.size(); ++i) results[i] = where(predicate, results[i], others[i]);
  return results;
}

// No pass looks into a branch, so none merges the second run with the first.
Values checkpoint(const Branch& branch) { return when(literal(true, bool_), branch); }

}  // namespace plait::ir
