#pragma once

#include <optional>
#include <span>
#include <string>

#include "compiler/plan.h"
#include "cpu/program/destinations.h"
#include "cpu/program/trace.h"
#include "rewrite/shortcuts.h"

namespace plait::cpu {

/// What one run brings.
struct Inputs {
  std::span<const Array> arguments;
  const std::vector<Leaf>& leaves;
  const Bindings& bindings;
  /// The memory that the last results are owed to.
  std::span<const Array> destinations = {};
  std::vector<Overwrite> overwrites = {};
};

/// How a plan takes a trace's leaves.
struct LeafUse {
  /// Those that are passed in, after the arguments.
  Ints passed;
  /// The others, with the contents that the plan was made for.
  std::vector<std::pair<int64_t, std::string>> folded;

  bool allows(const std::vector<Leaf>& leaves) const;
};

/// The plan for a structure, with every choice made. An optimized one keeps its sizes symbolic, and so serves all
/// that are within a factor of those it was tuned to.
class Blueprint {
 public:
  /// Node by node, on kernels that serve all shapes.
  static Blueprint generic(const ir::Graph& structure, const Inputs& inputs);
  /// Rewritten and fused. The leaves that are `folded` become constants.
  static Blueprint optimized(const ir::Graph& structure, const Inputs& inputs, const ir::Flags& folded,
                             rewrite::Shortcuts shortcuts);

  bool is_optimized() const { return optimized_; }
  bool is_symbolic() const { return !narrowed_.empty(); }
  const ir::Graph& graph() const { return graph_; }
  const LeafUse& leaves() const { return leaves_; }
  /// Those of its destination for a result that is laid out as that is, and otherwise none: it is row-major.
  const std::vector<Ints>& result_strides() const { return result_strides_; }
  /// What the plan assumes of the sizes.
  const std::vector<Guard>& guards() const { return guards_; }

  bool serves(const Inputs& inputs) const;
  /// For inputs that it serves.
  compiler::Plan fitted(const Inputs& inputs) const;
  /// Those of the results.
  std::vector<Ints> shapes(const Inputs& inputs) const;

 private:
  /// A stride that is free to differ from run to run.
  struct FreeStride {
    Size symbol;
    size_t argument;
    int64_t axis;
  };

  /// It is optimized if it has `shortcuts`.
  Blueprint(const ir::Graph& structure, const Inputs& inputs, const ir::Flags& folded,
            std::optional<rewrite::Shortcuts> shortcuts);
  Shape strides_of(size_t argument, const Inputs& inputs);
  /// Those of the sizes, of their narrowed symbols and of the free strides.
  Bindings bindings_for(const Inputs& inputs) const;
  void fold_leaves(const Inputs& inputs, const ir::Flags& folded);

  /// For each of the trace's symbols, one whose range is that which the plan serves.
  Bindings narrowed_;
  ir::Graph graph_;
  bool optimized_;
  /// For each of the graph's parameters.
  std::vector<Shape> strides_;
  std::vector<Ints> result_strides_;
  std::vector<FreeStride> free_strides_;
  LeafUse leaves_;
  std::vector<Guard> guards_;
  compiler::Plan plan_;
};

}  // namespace plait::cpu
