#include "rewrite/simplify/view.h"

#include <optional>
#include <span>

namespace plait::rewrite {
namespace {

using namespace ir;
using Axis = View::Axis;
constexpr int64_t kRepeated = View::kRepeated;

Shape squeezed(Shape shape) {
  std::erase_if(shape, [](Size size) { return provably_equal(size, 1); });
  return shape;
}

Value reshape_once(const Value& x, const Shape& shape) {
  if (provably_equal(x.shape(), shape)) return x;
  return reshape(x.is(kReshape) ? x.node().input(0) : x, shape);
}

Axis repeated(Size extent) { return provably_equal(extent, 1) ? Axis{} : Axis{{extent, kRepeated}}; }

/// Adjacent repeats become one, which can be split in any way.
void append(Axis& axis, const Axis& parts) {
  for (const View::Part& part : parts) {
    if (part.source == kRepeated && !axis.empty() && axis.back().source == kRepeated) {
      axis.back().extent *= part.extent;
    } else {
      axis.push_back(part);
    }
  }
}

/// How many of the leading `extents` multiply to `total`; 0 if none do.
size_t run_length(std::span<const Size> extents, Size total) {
  Size product = 1;
  for (size_t i = 0; i < extents.size(); ++i) {
    product *= extents[i];
    if (provably_equal(product, total)) return i + 1;
  }
  return 0;
}

/// The coarsest extents of which both `a` and `b` are made by merging neighbours, if there are any.
std::optional<Shape> common_refinement(Shape a, Shape b) {
  auto divides = [](Size x, Size y) { return x.known() > 0 && y.known() > 0 && y.value() % x.value() == 0; };
  Shape common;
  while (!a.empty() && !b.empty()) {
    if (run_length(a, b[0]) == 0 && (run_length(b, a[0]) > 0 || divides(b[0], a[0]))) std::swap(a, b);
    const auto length = static_cast<int64_t>(run_length(a, b[0]));
    if (length == 0 && !divides(a[0], b[0])) return std::nullopt;
    const auto end = a.begin() + std::max<int64_t>(length, 1);
    common.insert(common.end(), a.begin(), end);
    if (length == 0) b[0] = b[0] / a[0];
    if (length > 0) b.erase(b.begin());
    a.erase(a.begin(), end);
  }
  return a.empty() && b.empty() ? std::optional(common) : std::nullopt;
}

/// Splits the parts of `view`, all of them in order, to `extents`, which refine them.
View split(View view, std::span<const Size> extents) {
  std::vector<Shape> pieces(view.core.rank());
  std::vector<Shape> runs;
  for (const Axis& axis : view.axes) {
    for (const View::Part& part : axis) {
      const size_t length = run_length(extents, part.extent);
      runs.emplace_back(extents.begin(), extents.begin() + static_cast<int64_t>(length));
      extents = extents.subspan(length);
      if (part.source != kRepeated) pieces[part.source] = runs.back();
    }
  }
  Shape core_shape;
  Ints first_piece;
  for (const Shape& piece : pieces) {
    first_piece.push_back(std::ssize(core_shape));
    core_shape.insert(core_shape.end(), piece.begin(), piece.end());
  }
  auto run = runs.begin();
  for (Axis& axis : view.axes) {
    for (const View::Part& part : std::exchange(axis, {})) {
      int64_t source = part.source == kRepeated ? kRepeated : first_piece[part.source];
      for (Size extent : *run++) axis.push_back({extent, source == kRepeated ? kRepeated : source++});
    }
  }
  view.core = reshape_once(view.core, core_shape);
  return view;
}

/// `core` with one axis for each of `parts`, which hold all its sources.
Value spread(const Value& core, const Axis& parts) {
  Indexed x{core, Ints(core.rank())};
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    if (parts[i].source != kRepeated) x.labels[parts[i].source] = i;
  }
  return place(x, range(std::ssize(parts)), View::extents_of(parts));
}

/// `view` with one part at most along axis `which`.
View merged(View view, int64_t which) {
  if (view.axes[which].size() <= 1) return view;
  const Size extent = numel(View::extents_of(view.axes[which]));
  Axis parts;
  Shape core_shape;
  for (int64_t i = 0; i < std::ssize(view.axes); ++i) {
    if (i == which) {
      parts = join(std::move(parts), view.axes[i]);
      view.axes[i] = {{extent, std::ssize(core_shape)}};
      core_shape.push_back(extent);
      continue;
    }
    for (View::Part& part : view.axes[i]) {
      if (part.source == kRepeated) continue;
      parts.push_back(part);
      part.source = std::ssize(core_shape);
      core_shape.push_back(part.extent);
    }
  }
  view.core = reshape_once(spread(view.core, parts), core_shape);
  return view;
}

/// The parts that `label` can have in all of `views` at once, if there are any.
std::optional<Shape> shared_parts(const std::vector<View>& views, const std::vector<Ints>& labels, int64_t label) {
  std::optional<Shape> common;
  for (size_t i = 0; i < views.size(); ++i) {
    const int64_t axis = position(labels[i], label);
    if (axis < 0) continue;
    Shape own = View::extents_of(views[i].axes[axis]);
    if (common && provably_equal(*common, own)) continue;
    common = common ? common_refinement(*common, own) : own;
    if (!common) break;
  }
  return common;
}

}  // namespace

Shape View::extents_of(const Axis& axis) {
  Shape extents;
  extents.reserve(axis.size());
  for (const View::Part& part : axis) extents.push_back(part.extent);
  return extents;
}

View View::of(const Value& x) {
  View view{reshape_once(x, squeezed(x.shape())), {}};
  int64_t source = 0;
  for (Size extent : x.shape()) view.axes.push_back(provably_equal(extent, 1) ? Axis{} : Axis{{extent, source++}});
  return view;
}

View View::filled(const Value& x, const Shape& shape) { return View{x, {}}.broadcasted(shape, {}); }

Shape View::shape() const {
  Shape shape;
  shape.reserve(axes.size());
  for (const Axis& axis : axes) shape.push_back(numel(extents_of(axis)));
  return shape;
}

bool View::is_plain() const {
  int64_t next = 0;
  return std::ranges::all_of(axes, [&](const Axis& axis) {
    return std::ranges::all_of(axis, [&](const Part& part) { return part.source == next++; });
  });
}

View View::broadcasted(const Shape& shape, const Ints& positions) const {
  View view{core, {}};
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    view.axes.push_back(contains(positions, i) ? axes[position(positions, i)] : repeated(shape[i]));
  }
  return view;
}

View View::reshaped(const Shape& shape) const {
  if (core.rank() == 0) return filled(core, shape);
  Axis flat;
  for (const Axis& axis : axes) append(flat, axis);
  const std::optional<Shape> extents = common_refinement(extents_of(flat), squeezed(shape));
  if (!extents) return of(reshape_once(spread(core, flat), shape));

  View view = split({core, {flat}}, *extents);
  flat = std::exchange(view.axes, {})[0];
  int64_t next = 0;
  for (Size extent : shape) {
    Axis& axis = view.axes.emplace_back();
    if (provably_equal(extent, 1)) continue;
    const auto length = static_cast<int64_t>(run_length(std::span(*extents).subspan(next), extent));
    append(axis, {flat.begin() + next, flat.begin() + next + length});
    next += length;
  }
  return view;
}

Value View::value() const {
  if (core.rank() == 0) return place({core, {}}, range(std::ssize(axes)), shape());
  Axis flat;
  for (const Axis& axis : axes) flat.insert(flat.end(), axis.begin(), axis.end());
  return reshape_once(spread(core, flat), shape());
}

Alignment::Alignment(std::vector<View> views, const std::vector<Ints>& labels, const Ints& whole) {
  int64_t count = 0;
  for (int64_t label : whole) count = std::max(count, label + 1);
  for (const Ints& own : labels) {
    for (int64_t label : own) count = std::max(count, label + 1);
  }

  Shape extents;
  for (int64_t label = 0; label < count; ++label) {
    std::optional<Shape> parts = contains(whole, label) ? std::nullopt : shared_parts(views, labels, label);
    if (!parts) {
      for (size_t i = 0; i < views.size(); ++i) {
        if (contains(labels[i], label)) views[i] = merged(std::move(views[i]), position(labels[i], label));
      }
      parts = contains(whole, label) ? Shape{1} : shared_parts(views, labels, label).value_or(Shape{});
    }
    fine_.push_back(range(std::ssize(extents), std::ssize(extents) + std::ssize(*parts)));
    extents.insert(extents.end(), parts->begin(), parts->end());
  }

  for (size_t i = 0; i < views.size(); ++i) {
    Shape& own = extents_.emplace_back(extents);
    Ints part_labels;
    size_t part_count = 0;
    for (size_t axis = 0; axis < labels[i].size(); ++axis) {
      const Axis& parts = views[i].axes[axis];
      if (parts.empty()) continue;
      const Ints& fine = fine_[labels[i][axis]];
      if (contains(whole, labels[i][axis])) own[fine[0]] = parts[0].extent;
      part_labels.insert(part_labels.end(), fine.begin(), fine.end());
      part_count += parts.size();
    }
    if (part_labels.size() > part_count) views[i] = split(std::move(views[i]), pick(own, part_labels));

    Indexed& operand = operands.emplace_back(Indexed{views[i].core, Ints(views[i].core.rank())});
    auto label = part_labels.begin();
    for (const Axis& axis : views[i].axes) {
      for (const View::Part& part : axis) {
        if (part.source != kRepeated) operand.labels[part.source] = *label;
        ++label;
      }
    }
  }
}

Ints Alignment::fine(const Ints& coarse) const {
  Ints labels;
  for (int64_t label : coarse) labels.insert(labels.end(), fine_[label].begin(), fine_[label].end());
  return labels;
}

Ints Alignment::varying(Ints labels, bool keep_empty) const {
  std::erase_if(labels, [&](int64_t label) {
    if (keep_empty && !is_nonempty(extents_[0][label])) return false;
    return std::ranges::none_of(operands, [&](const Indexed& operand) { return operand.has(label); });
  });
  return labels;
}

View Alignment::assemble(const View& result, const Ints& labels, const Ints& coarse) const {
  View view{result.core, {}};
  for (int64_t each : coarse) {
    Axis& axis = view.axes.emplace_back();
    for (int64_t label : fine_[each]) {
      append(axis, contains(labels, label) ? result.axes[position(labels, label)] : repeated(extents_[0][label]));
    }
  }
  return view;
}

}  // namespace plait::rewrite
