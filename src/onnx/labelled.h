#pragma once

#include <algorithm>

#include "primitives/builder.h"
#include "primitives/rules.h"

// The operands of a contraction, for the operators of ONNX that want their axes in fixed places.

namespace plait::onnx {

/// A value with a label for each axis.
struct Labelled {
  ir::Value value;
  Ints labels;

  /// The same, with the axes in the order in which they lie.
  Labelled untransposed() const {
    if (!value.is(ir::kTranspose)) return *this;
    return Labelled{value.node().input(0), pick(labels, inverse_permutation(value.node()[ir::attr::axes]))}
        .untransposed();
  }

  Ints axes_of(const Ints& wanted) const {
    Ints axes;
    for (const int64_t label : wanted) axes.push_back(position(labels, label));
    return axes;
  }
  Shape shape_of(const Ints& wanted) const { return pick(value.shape(), axes_of(wanted)); }

  /// Those of `some` that it has, in its own order.
  Ints in_own_order(const Ints& some) const {
    Ints own = labels;
    std::erase_if(own, [&](int64_t label) { return !contains(some, label); });
    return own;
  }

  ir::Value arranged(const Ints& order) const { return transpose(value, axes_of(order)); }

  /// With one axis for each of `groups`, and then one for each of `rest`.
  ir::Value grouped(const std::vector<Ints>& groups, const Ints& rest = {}) const {
    Ints order;
    Shape shape;
    for (const Ints& group : groups) {
      order = join(std::move(order), group);
      shape.push_back(numel(shape_of(group)));
    }
    return reshape(arranged(join(order, rest)), join(shape, shape_of(rest)));
  }
};

/// The labels of a contraction by their roles.
struct Roles {
  Roles(const Ints& left, const Ints& right, const Ints& result) {
    for (const int64_t label : result) {
      (!contains(right, label) ? rows : !contains(left, label) ? columns : batch).push_back(label);
    }
    std::ranges::copy_if(left, std::back_inserter(summed), [&](int64_t label) { return !contains(result, label); });
  }

  Ints batch, rows, columns, summed;
};

}  // namespace plait::onnx
