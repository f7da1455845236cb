#include "compiler/schedule_matmul.h"

#include <bit>
#include <cstdlib>
#include <limits>

#include "compiler/cost.h"
#include "compiler/legalize.h"
#include "compiler/sizes.h"
#include "core/axes.h"
#include "primitives/contraction.h"

// Either factor can be the one that is read in vectors. Each choice, and each split of its axes into columns and outer
// loops, is scheduled and costed; the cheapest wins.

namespace plait::compiler {
namespace {

using Axis = Matmul::Axis;
using Axes = Matmul::Axes;

/// The kernel keeps a pointer to each row, of which so many fit the general registers.
constexpr int64_t kRowsInRegisters = 8;
constexpr int64_t kMostRows = 10;
constexpr int64_t kMostVectors = 4;
constexpr int64_t kDepthBlock = 256;
/// Every strip and every panel divides it.
constexpr int64_t kLongAxis = 6720;

/// The size of the fewest equal blocks of at most about `most`.
int64_t even_block(int64_t total, int64_t most, int64_t multiple) {
  return round_up(ceil_div(total, ceil_div(total, most)), multiple);
}

struct Labelled {
  View view;
  const Ints* labels;

  bool has(int64_t label) const { return contains(*labels, label); }
  Size stride(int64_t label) const { return has(label) ? view.strides[position(*labels, label)] : 0; }
  Size extent(int64_t label) const { return view.shape[position(*labels, label)]; }

  /// `some` of the labels, outermost in memory first.
  Ints sorted(Ints some) const {
    std::stable_sort(some.begin(), some.end(), [&](int64_t x, int64_t y) {
      return std::abs(estimate(stride(x))) > std::abs(estimate(stride(y)));
    });
    return some;
  }
  /// The order of axes that has `inner` innermost.
  Ints order_ending_in(const Ints& inner) const {
    Ints last;
    for (int64_t label : inner) last.push_back(position(*labels, label));
    return join(complement(last, std::ssize(*labels)), last);
  }
};

/// An estimate of how many entries `axes` have.
int64_t entries(const Axes& axes) { return estimate(extent(axes)); }

bool is_unit_stride(const Axes& axes, Size Axis::* operand) {
  Size expected = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); expected *= axis++->extent) {
    if (!provably_equal((*axis).*operand, expected)) return false;
  }
  return true;
}

/// The bytes between the first and the last of `count` consecutive entries.
int64_t span(const Axes& axes, Size Axis::* operand, int64_t count, DType dtype) {
  int64_t elements = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend() && count > 1; count = ceil_div(count, estimate(axis++->extent))) {
    elements += std::abs(estimate((*axis).*operand)) * std::min(count, estimate(axis->extent));
  }
  return elements * itemsize(dtype);
}

/// The cycles of one step in depth for `strip` rows by `columns`: bound by two multiplies or two loads a cycle, and by
/// the latency of one. The vectors often come from the second cache, so a taller strip is a little better.
double step_cycles(int64_t strip, int64_t columns, int64_t lanes) {
  const int64_t vectors = ceil_div(columns, lanes);
  return static_cast<double>(std::max({strip * vectors, strip + vectors + 2, int64_t{8}})) / 2 +
         0.2 * static_cast<double>(vectors) + 0.5 * static_cast<double>(std::max<int64_t>(strip - kRowsInRegisters, 0));
}

double kernel_cycles(const Matmul& matmul, int64_t lanes) {
  const auto depth = static_cast<double>(entries(matmul.depth));
  // Each panel is a pass over the rows, which counts once those are too many to lie near.
  constexpr double kNearElements = 1 << 17;
  const bool rows_lie_far = amount(extent(matmul.rows)) * std::min<double>(depth, kDepthBlock) > kNearElements;
  const double fetching = rows_lie_far ? 0.15 * static_cast<double>(matmul.strip) : 0;
  auto panel_cycles = [&](int64_t panel) {
    const double setup = 12 + static_cast<double>(matmul.strip * (1 + ceil_div(panel, lanes)));
    return panel == 0 ? 0 : setup + depth * (step_cycles(matmul.strip, panel, lanes) + fetching);
  };
  const auto [whole_panels, rest] = std::div(entries(matmul.columns), matmul.panel);
  const double strip_cycles = static_cast<double>(whole_panels) * panel_cycles(matmul.panel) + panel_cycles(rest);
  const auto strips = static_cast<double>(ceil_div(entries(matmul.rows), matmul.strip));
  return static_cast<double>(entries(matmul.batch)) * (cost::kStep / 4 + strips * strip_cycles);
}

void choose_register_block(Matmul& matmul, const Options& options) {
  const int64_t lanes = options.machine.lanes(matmul.c.dtype);
  // Beside the accumulators there is one register for each vector of `b`, and one for an element of `a`.
  auto most_rows = [&](int64_t vectors) {
    return std::min(kMostRows, (options.machine.vector_registers - 1) / vectors - 1);
  };
  const bool columns_vary = extent(matmul.columns).is_symbolic();
  // An odd number of lanes would take several instructions to load.
  matmul.masked =
      columns_vary || !options.specialize || !std::has_single_bit<uint64_t>(std::min(entries(matmul.columns), lanes));
  if (!options.specialize) {
    matmul.strip = std::min(most_rows(2), kRowsInRegisters);
    matmul.panel = 2 * lanes;
    return;
  }
  // A symbolic extent takes the block that suits most of its values, which is that of a long axis.
  auto typical = [](const Axes& axes) { return extent(axes).known().value_or(kLongAxis); };
  const int64_t columns = typical(matmul.columns);
  Matmul trial{.rows = {{typical(matmul.rows)}}, .columns = {{columns}}, .depth = {{entries(matmul.depth)}}};
  double least = std::numeric_limits<double>::infinity();
  for (int64_t vectors = 1; vectors <= std::min(kMostVectors, ceil_div(columns, lanes)); ++vectors) {
    trial.panel = matmul.masked ? vectors * lanes : std::min(vectors * lanes, columns);
    for (trial.strip = std::min(most_rows(vectors), entries(trial.rows)); trial.strip > 0; --trial.strip) {
      const double cycles = kernel_cycles(trial, lanes);
      if (cycles >= least) continue;
      least = cycles;
      matmul.strip = trial.strip;
      matmul.panel = trial.panel;
    }
  }
}

double packing_cycles(const Matmul& matmul) {
  if (!matmul.pack_b) return 0;
  const bool runs_along_columns = !matmul.columns.empty() && is_one(matmul.columns.back().b);
  const bool runs_along_depth =
      !matmul.depth.empty() && is_one(matmul.depth.back().b) && estimate(matmul.depth.back().extent) >= 8;
  const double per_element = is_unit_stride(matmul.columns, &Axis::b) ? 0.12
                             : runs_along_depth                       ? 0.3
                             : runs_along_columns                     ? 0.8
                                                                      : 1.5;
  const int64_t passes = entries(matmul.batch) * ceil_div(entries(matmul.rows), matmul.row_block);
  return per_element * static_cast<double>(passes * entries(matmul.columns) * entries(matmul.depth));
}

/// One way to run a contraction.
struct Choice {
  Labelled a, b, c;
  const Factor* vectorized;
  Ints columns;
  bool relayout_b;
  bool into_target;

  /// Gives `b` and `c` the strides that this choice wants, where it may choose them.
  void assume_layouts() {
    if (relayout_b) b.view.strides = strides_in_order(b.view.shape, b.order_ending_in(columns));
    if (!into_target) c.view.strides = strides_in_order(c.view.shape, c.order_ending_in(columns));
  }

  Axes axes(const Ints& labels) const {
    Axes merged;
    for (int64_t label : labels) {
      Axis axis{(a.has(label) ? a : b).extent(label), a.stride(label), b.stride(label), c.stride(label)};
      if (is_one(axis.extent)) continue;
      const Axis* outer = merged.empty() ? nullptr : &merged.back();
      if (outer && provably_equal(outer->a, axis.a * axis.extent) && provably_equal(outer->b, axis.b * axis.extent) &&
          provably_equal(outer->c, axis.c * axis.extent)) {
        axis.extent *= outer->extent;
        merged.pop_back();
      }
      merged.push_back(axis);
    }
    return merged;
  }

  /// The step and its cycles, which are infinite if the columns are not contiguous in the target.
  std::pair<Matmul, double> schedule(const Options& options) const {
    Ints batch;
    Ints rows;
    Ints depth;
    for (int64_t label : *c.labels) {
      if (!contains(columns, label)) (b.has(label) ? batch : rows).push_back(label);
    }
    for (int64_t label : *a.labels) {
      if (!c.has(label)) depth.push_back(label);
    }
    Matmul matmul{.a = a.view,
                  .b = b.view,
                  .c = c.view,
                  .batch = axes(batch),
                  .rows = axes(a.sorted(rows)),
                  .columns = axes(columns)};
    if (!is_unit_stride(matmul.columns, &Axis::c)) return {matmul, std::numeric_limits<double>::infinity()};
    matmul.depth = axes((is_unit_stride(matmul.columns, &Axis::b) ? a : b).sorted(depth));
    choose_register_block(matmul, options);
    choose_cache_blocks(matmul, options.machine);
    return {matmul, kernel_cycles(matmul, options.machine.lanes(c.view.dtype)) + packing_cycles(matmul)};
  }
};

/// The choices that read `vectorized`, which `b` describes, in vectors.
void add_choices(const Labelled& a, const Labelled& b, const Labelled& c, const Factor& vectorized, bool has_target,
                 std::vector<Choice>& choices) {
  Ints own;
  for (int64_t label : *c.labels) {
    if (!a.has(label) && !is_one(c.extent(label))) own.push_back(label);
  }
  for (const bool into_target : {true, false}) {
    for (const bool relayout : {false, true}) {
      if ((into_target && !has_target) || (relayout && !vectorized.relayout)) continue;
      std::vector<Ints> orders = {(into_target || relayout ? c : b).sorted(own)};
      for (int64_t last = 0; !into_target && last + 1 < std::ssize(own); ++last) {
        orders.push_back(join(omit(orders[0], {last}), {orders[0][last]}));
      }
      for (const Ints& order : orders) {
        for (size_t first = 0; first < std::max<size_t>(order.size(), 1); ++first) {
          choices.push_back({a, b, c, &vectorized, Ints(order.begin() + first, order.end()), relayout, into_target});
          choices.back().assume_layouts();
        }
      }
    }
  }
}

}  // namespace

// A panel of `b` stays in the nearest cache while a block of `a`, from the next one, streams past it.
void choose_cache_blocks(Matmul& matmul, const Machine& machine) {
  const DType dtype = matmul.c.dtype;
  const int64_t rows = entries(matmul.rows);
  const int64_t columns = entries(matmul.columns);
  // Each block of the depth is a pass over the result, which is dear if that has to come from far.
  matmul.prefetch_c = rows * columns * itemsize(dtype) > machine.cache_bytes * machine.cores;
  const bool goes_deep = matmul.prefetch_c && is_unit_stride(matmul.depth, &Axis::a);
  matmul.depth_block = even_block(entries(matmul.depth), goes_deep ? 2 * kDepthBlock : kDepthBlock, 1);
  auto rows_within = [&](int64_t bytes) {
    return even_block(rows, std::max<int64_t>(bytes / (matmul.depth_block * itemsize(dtype)), 1), matmul.strip);
  };
  matmul.row_block = rows_within(machine.cache_bytes / 2);
  matmul.column_block = even_block(columns, 1024, matmul.panel);

  const double cycles = kernel_cycles(matmul, machine.lanes(dtype));
  matmul.parallel = cycles > cost::kTask;
  const int64_t wanted =
      matmul.parallel ? std::min(2 * machine.cores, static_cast<int64_t>(cycles / cost::kTask) + 1) : 1;
  auto tasks = [&] {
    return entries(matmul.batch) * ceil_div(rows, matmul.row_block) * ceil_div(columns, matmul.column_block);
  };
  while (tasks() < wanted) {
    // A cut in the rows packs `b` once more, so the columns go first unless they are much the shorter.
    const bool can_cut_columns = matmul.column_block >= 4 * matmul.panel;
    if (can_cut_columns && 2 * matmul.column_block >= matmul.row_block) {
      matmul.column_block = round_up(matmul.column_block / 2, matmul.panel);
    } else if (matmul.row_block >= 2 * matmul.strip) {
      matmul.row_block = round_up(matmul.row_block / 2, matmul.strip);
    } else {
      break;
    }
  }

  // Small matrices are taken several at a time.
  const double batch_cycles = cycles / static_cast<double>(entries(matmul.batch));
  matmul.batch_block = static_cast<int64_t>(cost::kTask / 2 / batch_cycles) + 1;
  if (!matmul.parallel) matmul.batch_block = entries(matmul.batch);

  // Elements that lie far apart evict each other, which matters if they are read several times.
  auto spread_out = [&](Size Axis::* operand) {
    return span(matmul.depth, operand, matmul.depth_block, dtype) > machine.cache_bytes / 4;
  };
  matmul.pack_b = !is_unit_stride(matmul.columns, &Axis::b) || (spread_out(&Axis::b) && rows > 4 * matmul.strip);
  // Rows that lie far apart are read in longer pieces.
  matmul.packed_columns =
      is_unit_stride(matmul.columns, &Axis::b) ? std::min(4 * matmul.panel, matmul.column_block) : matmul.panel;
  matmul.pack_a = spread_out(&Axis::a) && matmul.column_block > 2 * matmul.panel;
  if (matmul.pack_a && !matmul.pack_b) {
    // The cache now holds the rows twice, and more blocks of them cost nothing.
    matmul.row_block = std::min(matmul.row_block, rows_within(machine.cache_bytes / 8));
  }
}

View schedule_matmul(const ir::Node& node, const Factor& left, const Factor& right, const std::optional<Target>& target,
                     const AxisCosts& readers, PlanBuilder& builder) {
  const DType dtype = node.types()[0].dtype;
  const Shape& shape = node.types()[0].shape;
  const Labelled a{left.view, &node[ir::attr::left]};
  const Labelled b{right.view, &node[ir::attr::right]};
  const Labelled c{target ? target->view : View::row_major(dtype, shape), &node[ir::attr::result]};
  const bool can_write_target = target && target->accumulation.value_or(ir::Combiner::add) == ir::Combiner::add;
  std::vector<Choice> choices;
  add_choices(a, b, c, right, can_write_target, choices);
  add_choices(b, a, c, left, can_write_target, choices);

  auto cycles = [&](const Choice& choice) {
    // A result that misses its target is copied there. One in an unusual order tends to slow its readers.
    const bool in_order = provably_equal(choice.c.view.strides, c.view.strides);
    const double for_readers = choice.columns.empty() ? 0 : readers[position(*c.labels, choice.columns.back())];
    const double copying = in_order ? 0.3 : 2 * cost::kTransposition;
    const double per_element = choice.into_target ? 0 : target ? copying : for_readers + (in_order ? 0 : 0.05);
    const double relayout = choice.relayout_b ? 2 * cost::kTransposition * amount(numel(choice.b.view.shape)) /
                                                    static_cast<double>(choice.vectorized->tiles)
                                              : 0;
    return choice.schedule(builder.options()).second + relayout + per_element * amount(numel(shape));
  };
  std::vector<double> costs(choices.size());
  std::transform(choices.begin(), choices.end(), costs.begin(), cycles);
  Choice best = choices[std::min_element(costs.begin(), costs.end()) - costs.begin()];

  if (best.relayout_b) best.b.view = best.vectorized->relayout(best.b.order_ending_in(best.columns));
  if (!best.into_target) best.c.view = builder.allocate(dtype, shape, best.c.order_ending_in(best.columns));
  Matmul matmul = best.schedule(builder.options()).first;
  matmul.accumulate = best.into_target && target->accumulation.has_value();
  matmul.in_pairs = node.is(kContractPairs);
  builder.add(std::move(matmul));
  if (!target) return best.c.view;
  if (!best.into_target) builder.copy(*target, best.c.view);
  return target->view;
}

}  // namespace plait::compiler
