#pragma once

#include <functional>

#include "ir/graph.h"

// Branches and loops. Each function that is passed in is traced once, and may read any outer value.

namespace plait::ir {

using Branch = std::function<Values()>;

/// What `branch` gives if the 0-d bool `predicate` holds. Otherwise nothing in it runs, and the results are zeros.
/// Null results stay null. Reverse mode runs the branch again instead of saving what it computed.
Values when(const Value& predicate, const Branch& branch);
extern const Primitive kWhen;  // body. The inputs are the predicate, which the body ignores, and what the body reads.

/// `condition`, here and in `while_loop`, is a bool with one element.
Values cond(const Value& condition, const Branch& if_true, const Branch& if_false);

/// `branch()`, of which reverse mode saves nothing.
Values checkpoint(const Branch& branch);

/// Runs `step` `length` times. It maps the carries and one entry of each of `sequences` to the next carries and any
/// further results. Gives the last carries, and then the further results stacked along a new leading axis.
Values scan(const Function& step, const Values& carries, const Values& sequences, Size length, bool reverse = false);
/// body, carries, sequences, size, reverse. The inputs are the carries, the sequences and what else the body reads.
/// Each carry's history is among the results, for reverse mode, until `prune_control_flow` finds it unused.
extern const Primitive kScan;

/// Replaces `carries` by `step(carries)` for as long as `condition` holds. It has no reverse mode.
Values while_loop(const std::function<Value(const Values&)>& condition, const Function& step, const Values& carries);
/// body, carries, by_example. The inputs are the carries and what else the body reads. It runs while the first carry is
/// true. With `by_example` that says whether any element of the second is, and steps change only such examples.
extern const Primitive kWhile;

/// Whether `node` is one of the three above. The parameters of its body match its inputs, and the results its own.
bool is_control_flow(const Node& node);
/// How many of such a node's leading inputs and results are carried, and how many inputs after them are sequences.
int64_t carry_count(const Node& node);
int64_t sequence_count(const Node& node);

/// `graph` without the results, carries and inputs of branches and loops that nothing needs. No derivative may be
/// taken afterwards.
Graph prune_control_flow(const Graph& graph);

/// `graph` with `rewrite` applied to the bodies of its branches and loops, once they hold the constants they read.
/// `steps` is the length of a scan, and otherwise 1. The checks in a scan move behind it where they can.
Graph rewrite_bodies(const Graph& graph, const std::function<Graph(const Graph& body, int64_t steps)>& rewrite);

/// `graph`, in which a scan that only adds outer products to a carry gives their factors instead, for one matrix
/// product after it. No derivative may be taken afterwards.
Graph hoist_products(const Graph& graph);

namespace attr {
inline constexpr Key<int64_t> carries{"carries"};
inline constexpr Key<int64_t> sequences{"sequences"};
inline constexpr Key<bool> by_example{"by_example"};
inline constexpr Key<bool> reverse{"reverse"};
}  // namespace attr

}  // namespace plait::ir
