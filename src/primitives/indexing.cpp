#include "primitives/builder.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"

namespace plait::ir {
namespace {

Shape rows_shape(const Value& table, const Value& index, int64_t axis) {
  require_axis(axis, table.rank());
  require_dtype(index.dtype(), int64);
  require<ShapeError>(index.rank() >= axis && part(index.shape(), 0, axis) == part(table.shape(), 0, axis),
                      "an index of shape {} does not share its first {} axes with shape {}", index.shape(), axis,
                      table.shape());
  return join(index.shape(), part(table.shape(), axis + 1));
}

/// The positions that a gather or a scatter node names, and the linear maps between its table and its rows.
class Positions {
 public:
  explicit Positions(const Node& node) : table_(node.input(0).type()), index_(node.input(1)), axis_(node[attr::axis]) {}

  Tangent read(const Tangent& table, Unread unread) const {
    Value live = table.live;
    if (varies_along(live, {axis_})) {
      live = gather(widened(live, table_.shape, range(axis_ + 1)), index_, axis_);
    } else if (live) {
      live = reshape(live, join(join(part(live.shape(), 0, axis_), Shape(index_.rank() - axis_, 1)),
                                part(live.shape(), axis_ + 1)));
    }
    return {gather(table.value, index_, axis_, unread), live, table.zeroed};
  }

  /// `rows` added to `table`, or replacing its rows. `untouched` says what becomes of a zero table's other rows.
  Tangent write(const Tangent& table, const Tangent& rows, Combiner combiner, Unread untouched = Unread::dead) const {
    if (rows.is_zero() && (table.is_zero() || combiner == Combiner::add)) return table;
    Type rows_type{table_.dtype, join(index_.shape(), part(table_.shape, axis_ + 1))};
    Value base = dense(table, table_);
    Value value = scatter(base, index_, dense(rows, rows_type), axis_, combiner);
    if (table.is_zero() && untouched == Unread::zero) {
      Value live = any_live(rows.live, range(axis_, index_.rank()));
      return {value, live ? reshape(live, inserted(live.shape(), axis_, 1)) : live, true};
    }
    bool stays_live = combiner == Combiner::add || (!rows.is_zero() && !rows.live);
    if (!table.is_zero() && !table.live && stays_live) return {value};

    Value table_mask = explicit_mask(table, value.rank());
    Value rows_mask = explicit_mask(rows, std::ssize(rows_type.shape));
    Shape row = broadcast_shapes(part(table_mask.shape(), axis_ + 1), part(rows_mask.shape(), index_.rank()));
    Value live = scatter(broadcast_to(table_mask, join(part(table_.shape, 0, axis_ + 1), row)), index_,
                         broadcast_to(rows_mask, join(index_.shape(), row)), axis_,
                         combiner == Combiner::add ? Combiner::max : combiner);
    return {value, live, true};
  }

  /// The mask of the rows that no later one replaces; null if each table gets one row.
  Value last_writers() const {
    if (is_one(count())) return {};
    Value order = reshape(iota(flat_shape(), axis_), index_.shape());
    Value last = scatter(full(part(table_.shape, 0, axis_ + 1), 0, int64), index_, order, axis_, Combiner::max);
    Value wins = equal(gather(last, index_, axis_), order);
    return reshape(wins, join(index_.shape(), Shape(table_.shape.size() - axis_ - 1, 1)));
  }

  /// For each of `rows`, the product of the others that go to its position. Sorting makes them neighbours, and nothing
  /// is divided, so zeros need no care.
  Value product_of_others(const Value& rows) const {
    Value places = reshape(minimum(maximum(index_, 0), size_value(table_.shape[axis_] - 1)), flat_shape());
    Value order = argsort(places, /*descending=*/false);
    Shape shape = join(flat_shape(), part(table_.shape, axis_ + 1));
    Value sorted = gather(reshape(rows, shape), order, axis_, Unread::zero);
    places = broadcast(gather(places, order, axis_), shape, range(axis_ + 1));

    Value earlier = product_of_earlier(sorted, places);
    Value later = flip(product_of_earlier(flip(sorted, {axis_}), flip(places, {axis_})), {axis_});
    return reshape(gather(earlier * later, argsort(order, /*descending=*/false), axis_, Unread::zero), rows.shape());
  }

 private:
  Size count() const { return numel(part(index_.shape(), axis_)); }
  Shape flat_shape() const { return join(part(index_.shape(), 0, axis_), {count()}); }

  /// For each of `rows`, the product of those before it in its run of equal `places`.
  Value product_of_earlier(const Value& rows, const Value& places) const {
    auto from_behind = [&](const Value& x, Size shift) {
      Size length = count() - shift;
      Value same_run = equal(slice_axis(places, axis_, 0, length), slice_axis(places, axis_, shift, length));
      return update_slice(full_like(x, 1), select(same_run, slice_axis(x, axis_, 0, length), 1),
                          placed(Shape(x.rank(), 0), {axis_}, {shift}), Ints(x.rank(), 1));
    };
    Value product = from_behind(rows, min(1, count()));
    for (Size shift : doubling_shifts(count())) product = product * from_behind(product, shift);
    return product;
  }

  const Type& table_;
  const Value& index_;
  int64_t axis_;
};

Tangents scatter_jvp(const Node& node, const Tangents& t, Mode /*mode*/) {
  Positions positions(node);
  const Value& table = node.input(0);
  const Value& index = node.input(1);
  const Value& rows = node.input(2);
  int64_t axis = node[attr::axis];
  Combiner combiner = node[attr::combiner];
  if (combiner == Combiner::add || combiner == Combiner::replace) return {positions.write(t[0], t[2], combiner)};

  auto read = [&](const Value& x) { return gather(x, index, axis, Unread::zero); };
  Value by_table;
  Value by_rows;
  if (combiner == Combiner::mul) {
    by_table = scatter(full_like(table, 1), index, rows, axis, combiner);
    by_rows = read(table) * positions.product_of_others(rows);
  } else {  // Those that attain the extremum share it evenly.
    DType counting = compute_dtype(table.dtype());
    Value table_hits = convert(equal(table, node.output()), counting);
    Value rows_hits = convert(equal(rows, read(node.output())), counting);
    Value share = 1 / scatter(table_hits, index, rows_hits, axis, Combiner::add);
    by_table = convert(table_hits * share, table.dtype());
    by_rows = convert(rows_hits * read(share), table.dtype());
  }
  Tangent from_table = t[0] * by_table;
  return {positions.write(from_table, t[2] * by_rows, Combiner::add)};
}

}  // namespace

constinit const Primitive kGather{
    .name = "gather",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      return {{inputs[0].dtype(), rows_shape(inputs[0], inputs[1], a[attr::axis])}};
    },
    .jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents {
      return {Positions(node).read(t[0], node[attr::unread])};
    },
    .transpose = [](const Node& node, const Tangents& ct, const Flags&) -> Tangents {
      return {Positions(node).write({}, ct[0], Combiner::add, node[attr::unread]), {}};
    },
    .batch = [](const Node& node, const Values& inputs, const Flags& batched, Size size) -> Values {
      if (batched[0] && batched[1]) return batch_along_leading_axis(node, inputs, batched, size);
      // The batch becomes an axis of the rows, or of the index, so that the other operand is not repeated.
      int64_t axis = node[attr::axis];
      Value table = batched[0] ? move_axis(inputs[0], 0, axis + 1) : inputs[0];
      Value index = batched[1] ? move_axis(inputs[1], 0, axis) : inputs[1];
      return {move_axis(gather(table, index, axis, node[attr::unread]), batched[0] ? index.rank() : axis, 0)};
    },
};

Value gather(const Value& table, const Value& index, int64_t axis, Unread unread) {
  return apply(kGather, {table, index}, {attr::axis(axis), attr::unread(unread)});
}

constinit const Primitive kScatter{
    .name = "scatter",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      DType dtype = inputs[0].dtype();
      require_dtype(inputs[2].dtype(), dtype);
      require_shape(inputs[2].shape(), rows_shape(inputs[0], inputs[1], a[attr::axis]));
      require_combinable(a[attr::combiner], dtype);
      return {inputs[0].type()};
    },
    .jvp = scatter_jvp,
    .transpose =
        [](const Node& node, const Tangents& ct, const Flags& linear) {
          Positions positions(node);
          Combiner combiner = node[attr::combiner];
          require_linear(combiner == Combiner::add || combiner == Combiner::replace, node);
          Tangents cotangents(3);
          if (linear[0]) cotangents[0] = positions.write(ct[0], {}, combiner);
          if (linear[2]) {
            Tangent rows = positions.read(ct[0], Unread::dead);
            cotangents[2] = combiner == Combiner::add ? rows : restricted(rows, positions.last_writers());
          }
          return cotangents;
        },
    .batch = batch_along_leading_axis,
};

Value scatter(const Value& table, const Value& index, const Value& rows, int64_t axis, Combiner combiner) {
  return apply(kScatter, {table, index, rows}, {attr::axis(axis), attr::combiner(combiner)});
}

Value take_along(const Value& x, const Value& index, int64_t axis, Unread unread) {
  int64_t last = x.rank() - 1;
  Value table = move_axis(x, axis, last);
  return move_axis(gather(table, move_axis(index, axis, last), last, unread), last, axis);
}

Value put_along(const Value& x, const Value& index, const Value& update, int64_t axis, Combiner combiner) {
  int64_t last = x.rank() - 1;
  Values moved{move_axis(x, axis, last), move_axis(index, axis, last), move_axis(update, axis, last)};
  return move_axis(scatter(moved[0], moved[1], moved[2], last, combiner), last, axis);
}

}  // namespace plait::ir
