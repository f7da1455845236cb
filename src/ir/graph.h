#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/primitive.h"
#include "ir/value.h"

namespace plait::ir {

using Nodes = std::vector<const Node*>;

/// Keyed by `Value::id()`.
template <typename T>
using ValueMap = std::unordered_map<int64_t, T>;

/// The nodes that `roots` need, in program order. Those with an id below `first_id` are left out.
Nodes nodes_behind(const Values& roots, int64_t first_id = 0);
/// The nodes that `roots` need and that depend on `sources`, in program order, without the sources' own.
Nodes nodes_between(const Values& sources, const Values& roots);

bool has_effect(const Node& node);

/// Collects the nodes with effects that this thread makes while it is the innermost scope. Making one outside any
/// scope is an error. What has not been taken when the scope ends is dropped.
class EffectScope {
 public:
  EffectScope();
  ~EffectScope();
  EffectScope(const EffectScope&) = delete;
  EffectScope& operator=(const EffectScope&) = delete;

  /// Adds an existing node, named by its first result, to the innermost scope.
  static void record(const Value& effect);
  const Values& effects() const { return effects_; }
  Values take() { return std::exchange(effects_, {}); }

 private:
  Values effects_;
  EffectScope* outer_;
};

/// A pure function plus its ordered effects. Its only leaves are its parameters and constants; those that constant
/// folding has made are captures.
class Graph {
 public:
  Graph(Values parameters, Values results, Values effects = {});

  const Values& parameters() const { return parameters_; }
  const Values& results() const { return results_; }
  const Values& effects() const { return effects_; }
  /// What the results and effects need, in program order, without the parameters.
  const Nodes& nodes() const { return nodes_; }

  /// Equal for graphs of the same structure, types and attributes.
  Hash hash() const;

 private:
  Values parameters_;
  Values results_;
  Values effects_;
  Nodes nodes_;
};

/// A graph together with the outer values that it reads, which are its trailing parameters.
struct Closure {
  GraphRef graph;
  Values captured;
};

/// The function from `parameters` to `results` and `effects`. What does not depend on the parameters is captured,
/// apart from effects and from constants, which stay inside.
Closure close_over(const Values& parameters, const Values& results, const Values& effects = {});

using Function = std::function<Values(const Values&)>;
/// Calls `function` on fresh parameters of `types`, and closes over what it made.
Closure trace(const Types& types, const Function& function);

/// Gives the values that stand for a node's results, from those that stand for its inputs.
using NodeRule = std::function<Values(const Node& node, Values inputs)>;

/// Rebuilds `graph`'s nodes on `arguments` and gives its results. Its effects join the current scope.
Values call(const Graph& graph, const Values& arguments, const NodeRule& rule = reapply);
/// The graph that `rule` makes of `graph`, node by node, over the same parameters.
Graph rebuild(const Graph& graph, const NodeRule& rule);
/// `graph` with the bound symbols replaced.
Graph substitute(const Graph& graph, const Bindings& bindings);

/// How often each value is an input or a result of `graph`.
ValueMap<int> count_uses(const Graph& graph);

/// Throws if `graph` is not valid: see verify.cpp for what that means.
void verify(const Graph& graph);
std::string to_string(const Graph& graph);

}  // namespace plait::ir
