#pragma once

#include "primitives/indexed.h"

namespace plait::rewrite {

using ir::Indexed;

/// Any chain of broadcasts, transposes and reshapes of one value, held as bookkeeping until somebody needs the result.
struct View {
  static constexpr int64_t kRepeated = -1;

  struct Part {
    Size extent;
    /// An axis of `core`, or `kRepeated`.
    int64_t source;
  };
  /// A row-major run of parts; empty for an axis of size 1.
  using Axis = std::vector<Part>;

  /// It has no axis of size 1, and each of its axes is the source of one part.
  ir::Value core;
  std::vector<Axis> axes;

  static Shape extents_of(const Axis& axis);
  static View of(const ir::Value& x);
  /// The 0-d `x` at every index of `shape`.
  static View filled(const ir::Value& x, const Shape& shape);

  Shape shape() const;
  /// Whether it reads `core` once, in row-major order.
  bool is_plain() const;

  View transposed(const Ints& permutation) const { return {core, pick(axes, permutation)}; }
  View broadcasted(const Shape& shape, const Ints& positions) const;
  View reshaped(const Shape& shape) const;

  /// The nodes that this stands for.
  ir::Value value() const;
};

/// The operands of one operation, with their axes split until each is made of the same parts in all that share it.
/// The operation labels its axes coarsely; the parts get fine labels, which ascend with the coarse ones.
class Alignment {
 public:
  /// Each of the `whole` labels gets exactly one fine label, and may differ in extent between the operands.
  Alignment(std::vector<View> views, const std::vector<Ints>& labels, const Ints& whole = {});

  Ints fine(const Ints& coarse) const;
  /// Those of the fine `labels` along which some operand varies, or that may be empty if `keep_empty`.
  Ints varying(Ints labels, bool keep_empty = false) const;
  /// The extents of fine labels in operand `i`.
  Shape shape(const Ints& labels, int64_t i = 0) const { return pick(extents_[i], labels); }
  /// Operand `i` with the fine `labels` as its axes.
  ir::Value operand(int64_t i, const Ints& labels) const { return place(operands[i], labels, shape(labels, i)); }

  /// `result`, whose axes are the fine `labels`, with the `coarse` labels as its axes.
  View assemble(const View& result, const Ints& labels, const Ints& coarse) const;

  std::vector<Indexed> operands;

 private:
  std::vector<Ints> fine_;
  std::vector<Shape> extents_;
};

}  // namespace plait::rewrite
