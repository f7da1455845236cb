#include "compiler/lower.h"

#include <unordered_set>

#include "compiler/cost.h"
#include "compiler/fuse.h"
#include "compiler/legalize.h"
#include "compiler/lower_control_flow.h"
#include "compiler/regions/lower_tiles.h"
#include "compiler/regions/region.h"
#include "compiler/schedule_loop.h"
#include "compiler/schedule_matmul.h"
#include "compiler/targets.h"
#include "core/pool.h"
#include "primitives/builder.h"
#include "transforms/control_flow.h"

namespace plait::compiler {
namespace {

namespace attr = ir::attr;
using ir::Node;
using ir::Value;
using Role = LoopNest::Role;

View zeros(DType dtype, const Shape& shape) { return View::constant(0, dtype, shape); }

std::optional<ir::Combiner> accumulation_of(const Node& write) {
  const ir::Combiner combiner = write[attr::combiner];
  return combiner == ir::Combiner::replace ? std::nullopt : std::optional(combiner);
}

/// How a gather or a scatter walks its table, over the axes of the rows.
struct Indexing {
  View table;
  Loop::Lookup lookup;
  Ints index_axes;

  Indexing(const View& whole_table, int64_t index_rank, int64_t axis, const Shape& rows)
      : lookup{whole_table.shape[axis], whole_table.strides[axis]}, index_axes(range(axis, index_rank)) {
    View row = whole_table;
    row.strides = omit(row.strides, {axis});
    table = broadcast(row, rows, complement(index_axes, std::ssize(rows)));
  }
};

class Lowering {
 public:
  /// There is a target for every result, or for none.
  Lowering(const ir::Graph& graph, const std::vector<Target>& targets, const std::vector<AxisCosts>& result_costs,
           PlanBuilder& builder, const Hoister* hoister)
      : graph_(graph),
        builder_(builder),
        hoister_(hoister),
        uses_(ir::count_uses(graph)),
        layouts_(builder.options().specialize ? LayoutCosts(graph, result_costs, builder.machine()) : LayoutCosts()),
        targets_(graph, uses_, targets, layouts_, builder) {
    for (const Node* node : graph.nodes()) {
      if (node->is(ir::kUpdateSlice) || node->is(ir::kScatter)) updated_.insert(node->input(0).id());
    }
  }

  std::vector<View> run(const std::vector<View>& arguments, const std::vector<Target>& targets) {
    for (size_t i = 0; i < arguments.size(); ++i) define(graph_.parameters()[i], arguments[i]);
    if (builder_.options().specialize) {
      for (const ir::Nodes& group : fuse(graph_)) lower(group);
    } else {
      for (const Node* node : graph_.nodes()) lower({node});
    }
    std::vector<View> results;
    for (size_t i = 0; i < graph_.results().size(); ++i) {
      const bool is_there = !targets.empty() && targets_.is_in_place(i);
      results.push_back(is_there ? targets[i].view : views_.at(graph_.results()[i].id()));
      if (!targets.empty() && !is_there) builder_.copy(targets[i], results[i]);
    }
    return results;
  }

 private:
  void define(const Value& value, const View& view, int uses_inside_loop = 0) {
    views_.insert_or_assign(value.id(), view);
    pending_reads_[view.buffer] += use_count(value) - uses_inside_loop;
  }

  void lower(const ir::Nodes& group) {
    if (is_loopable(*group[0])) return lower_loop(group);
    const Node& node = *group[0];
    std::vector<View> inputs;
    inputs.reserve(node.inputs().size());
    for (const Value& input : node.inputs()) inputs.push_back(read(input));
    const std::vector<View> outputs = lower_node(node, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) deliver(node.output(static_cast<int>(i)), outputs[i]);
  }

  int use_count(const Value& value) const {
    const auto found = uses_.find(value.id());
    return found == uses_.end() ? 0 : found->second;
  }

  /// Accounts for one use of `value`.
  const View& read(const Value& value) {
    const View& view = views_.at(value.id());
    --pending_reads_[view.buffer];
    return view;
  }

  /// Defines `value`, and moves it to its target unless it was computed there.
  void deliver(const Value& value, const View& view) {
    const std::optional<Target> target = targets_.of(value);
    if (target && !view.coincides_with(target->view)) builder_.copy(*target, view);
    define(value, target ? target->view : view);
  }

  /// Memory for `value`: its target, or a temporary with its axes in `order`.
  View place(const Value& value, const Ints& order) {
    const std::optional<Target> target = targets_.of(value);
    return target ? target->view : builder_.allocate(value.dtype(), value.shape(), order);
  }

  View place_like(const Value& value, const View& model) {
    const bool has_layout = model.source == View::Source::memory && std::ranges::none_of(model.strides, is_zero);
    return place(value, has_layout ? memory_order({&model.strides}, value.rank()) : layouts_.cheapest_order(value));
  }

  void lower_loop(const ir::Nodes& group) {
    LoopNest nest(loop_shape(*group[0]));
    ir::ValueMap<int> uses_inside;
    for (const Node* node : group) {
      if (node->is(ir::kReduce)) nest.set_role((*node)[attr::axes], Role::reduced);
      for (const Value& input : node->inputs()) ++uses_inside[input.id()];
    }

    ir::ValueMap<int> registers;
    std::unordered_set<int64_t> computed;
    auto operand = [&](const Value& value) {
      if (computed.contains(value.id())) return registers.at(value.id());
      const View& view = read(value);
      if (!registers.contains(value.id())) registers.emplace(value.id(), nest.load(view));
      return registers.at(value.id());
    };
    std::vector<std::pair<Value, int>> stored;
    for (const Node* node : group) {
      const Value result = node->output();
      if (targets_.is_done_by_inputs(*node)) continue;
      if (node->is(ir::kReduce)) {
        stored.emplace_back(result, nest.store(operand(node->input(0)), targets_.of(result), (*node)[attr::combiner]));
        continue;
      }
      Instruction instruction{.op = Instruction::Op::apply, .dtype = result.dtype(), .primitive = &node->primitive()};
      if (!node->is(ir::kGather))
        std::transform(node->inputs().begin(), node->inputs().end(), instruction.inputs.begin(), operand);
      const int value = node->is(ir::kGather) ? gather(*node, nest, operand) : nest.add(instruction);
      registers.emplace(result.id(), value);
      computed.insert(result.id());
      const std::optional<Target> target = targets_.of(result);
      if (target || use_count(result) > uses_inside[result.id()])
        stored.emplace_back(result, nest.store(value, target));
    }
    if (stored.empty()) return;
    for (const auto& [value, output] : stored) nest.expect_readers(output, layouts_.of(value));
    const std::vector<View> views = nest.schedule(builder_);
    for (const auto& [value, output] : stored) define(value, views[output], uses_inside[value.id()]);
  }

  int gather(const Node& node, LoopNest& nest, const std::function<int(const Value&)>& operand) {
    const Shape& shape = node.types()[0].shape;
    const Value& index = node.input(1);
    const Indexing indexing(builder_.in_memory(read(node.input(0))), index.rank(), node[attr::axis], shape);
    const int row = index.rank() == std::ssize(shape) ? operand(index)
                                                      : nest.load(broadcast(read(index), shape, range(index.rank())));
    return indexing.lookup.rows == 0 ? nest.load(zeros(indexing.table.dtype, shape))
                                     : nest.gather(indexing.table, indexing.lookup, row);
  }

  std::vector<View> lower_node(const Node& node, const std::vector<View>& inputs) {
    const Value result = node.output();
    if (node.is(kTiles)) return lower_tiles(node, inputs, output_targets(node), layouts_, builder_);
    if (ir::is_control_flow(node)) return lower_control_flow(node, inputs, output_targets(node), builder_);
    if (node.is(ir::kLiteral)) return {View::constant(node[attr::number], result.dtype(), {})};
    if (node.is(ir::kZeros)) return {zeros(result.dtype(), result.shape())};
    if (node.is(ir::kIota))
      return {{.source = View::Source::position, .dtype = int64, .shape = result.shape(), .strides = {1}}};
    if (node.is(ir::kSizeValue))
      return {{.source = View::Source::position, .offset = node[attr::size], .dtype = int64}};
    if (node.is(ir::kCapture)) return {builder_.constant(ir::captured_array(node))};
    if (reads_little_of_an_updated_base(node)) return {set_aside(view(node, inputs[0]))};
    if (is_view(node)) return {view(node, inputs[0])};
    if (node.is(ir::kContract) || node.is(kContractPairs)) return {contract(node, inputs)};
    if (node.is(ir::kConcat)) return {concat(node, inputs)};
    if (node.is(ir::kUpdateSlice)) return {update_slice(node, inputs)};
    if (node.is(ir::kScatter)) return {scatter(node, inputs)};
    if (node.is(ir::kEmbedDiagonal)) return {embed_diagonal(node, inputs[0])};
    if (node.is(ir::kFold)) return {fold(node, inputs[0])};
    return call(node, inputs);
  }

  std::vector<std::optional<Target>> output_targets(const Node& node) const {
    std::vector<std::optional<Target>> targets;
    for (const Value& output : node.outputs()) targets.push_back(targets_.of(output));
    return targets;
  }

  View view(const Node& node, const View& input) {
    if (const std::optional<View> result = view_through(node, input)) return *result;
    const std::optional<Target> target = targets_.of(node.output());
    const std::optional<View> unshaped = target ? reshaped(target->view, input.shape) : std::nullopt;
    if (!unshaped) return *view_through(node, builder_.contiguous(input));
    builder_.copy({*unshaped}, input);
    return target->view;
  }

  /// As a view, such a slice would keep the update from being made in place.
  bool reads_little_of_an_updated_base(const Node& node) const {
    constexpr double kLeastRatio = 16;
    return node.is(ir::kSlice) && updated_.contains(node.input(0).id()) &&
           kLeastRatio * cost::elements(node.types()[0]) <= cost::elements(node.input(0).type());
  }

  /// `part`, apart from the temporary that it lies in.
  View set_aside(const View& part) {
    if (part.source != View::Source::memory || builder_.buffer(part).kind != Buffer::Kind::temporary) return part;
    const View aside = builder_.allocate(part.dtype, part.shape, memory_order({&part.strides}, std::ssize(part.shape)));
    builder_.copy({aside}, part);
    return aside;
  }

  /// A factor whose matrices are interleaved yields one element for each cache line, so a large one is first parted.
  View with_batch_outermost(const Node& node, const Ints& labels, const View& factor) {
    Ints batch = range(std::ssize(labels));
    std::erase_if(batch, [&](int64_t axis) {
      auto has_label = [&](const ir::Key<Ints>& side) { return contains(node[side], labels[axis]); };
      return is_one(factor.shape[axis]) || !has_label(attr::left) || !has_label(attr::right) ||
             !has_label(attr::result);
    });
    const bool is_interleaved = std::ranges::any_of(pick(factor.strides, batch), is_one);
    const int64_t lines = estimate(numel(omit(factor.shape, batch)));
    if (!is_interleaved || lines * kBufferAlignment <= builder_.machine().cache_bytes / 32) return factor;
    Ints order = memory_order({&factor.strides}, std::ssize(labels));
    std::ranges::stable_partition(order, [&](int64_t axis) { return contains(batch, axis); });
    View parted = builder_.allocate(factor.dtype, factor.shape, order);
    builder_.copy({parted}, factor);
    return parted;
  }

  View contract(const Node& node, const std::vector<View>& inputs) {
    const Value result = node.output();

    auto factor = [&](const View& given, const Ints& labels) {
      const View view = with_batch_outermost(node, labels, builder_.in_memory(given));
      Factor factor{view};
      if (hoister_ && hoister_->is_shared(factor.view)) {
        factor.relayout = [this, view](const Ints& order) { return hoister_->relayout(view, order); };
        factor.tiles = hoister_->tiles;
      }
      return factor;
    };
    return schedule_matmul(node, factor(inputs[0], node[attr::left]), factor(inputs[1], node[attr::right]),
                           targets_.of(result), layouts_.of(result), builder_);
  }

  View concat(const Node& node, const std::vector<View>& parts) {
    const View whole = targets_.of(node.output())->view;
    const int64_t axis = node[attr::axis];
    Size start = 0;
    for (const View& part : parts) {
      builder_.copy({sliced(whole, axis, start, part.shape[axis])}, part);
      start += part.shape[axis];
    }
    return whole;
  }

  /// Memory that holds the node's first input and may be changed: the input's own, if nothing will read that again.
  View writable_base(const Node& node, const std::vector<View>& inputs, const View& model) {
    const View& base = inputs[0];
    const Buffer& buffer = builder_.buffer(base);
    const bool dense = base.source == View::Source::memory && buffer.kind == Buffer::Kind::temporary &&
                       transposed(base, memory_order({&base.strides}, std::ssize(base.shape))).is_contiguous();
    // A base that fills only part of its buffer shares that with writers that have yet to run.
    const bool whole = provably_equal(buffer.bytes, numel(base.shape) * itemsize(base.dtype));
    const bool aliased =
        std::any_of(inputs.begin() + 1, inputs.end(), [&](const View& view) { return view.buffer == base.buffer; });
    if (dense && whole && !aliased && pending_reads_[base.buffer] == 0 && !targets_.of(node.output())) return base;
    View copy = place_like(node.output(), model);
    builder_.copy({copy}, base);
    return copy;
  }

  View update_slice(const Node& node, std::vector<View> inputs) {
    View& update = inputs[1];
    if (update.source == View::Source::memory && update.buffer == inputs[0].buffer) {
      // Moving the update aside costs its own size; copying the base instead could make a loop of updates quadratic.
      const View aside = builder_.allocate(update.dtype, update.shape);
      builder_.copy({aside}, update);
      update = aside;
    }
    const Shape& starts = node[attr::starts];
    const Ints& steps = node[attr::steps];
    // Padding writes the border alone, where that saves more than the further steps cost.
    const std::optional<ir::Combiner> accumulation = accumulation_of(node);
    const bool pads = !accumulation && inputs[0].source == View::Source::constant && steps == Ints(steps.size(), 1) &&
                      amount(numel(update.shape)) > 64 * cost::kStep;
    const View whole = pads
                           ? place_like(node.output(), update)
                           : writable_base(node, inputs, inputs[0].source == View::Source::memory ? inputs[0] : update);
    if (pads) fill_around(whole, starts, update.shape, inputs[0].number);
    builder_.copy({sliced(whole, starts, update.shape, steps), accumulation}, update);
    return whole;
  }

  /// Fills all of `whole` but the box of `shape` at `starts`.
  void fill_around(View whole, const Shape& starts, const Shape& shape, Scalar number) {
    for (int64_t axis : memory_order({&whole.strides}, std::ssize(shape))) {
      const Size end = starts[axis] + shape[axis];
      for (const View& side :
           {sliced(whole, axis, 0, starts[axis]), sliced(whole, axis, end, whole.shape[axis] - end)}) {
        builder_.copy({side}, View::constant(number, side.dtype, side.shape));
      }
      whole = sliced(whole, axis, starts[axis], shape[axis]);
    }
  }

  /// The axis of a scatter's table along which whole vectors can be written, because the index stays the same.
  std::optional<int64_t> vector_axis(const Node& node, const View& table, const View& index) const {
    const int64_t indexed = node[attr::axis];
    std::optional<int64_t> best;
    auto worth = [&](int64_t axis) {
      return std::min(estimate(table.shape[axis]), builder_.machine().lanes(table.dtype));
    };
    for (int64_t axis = 0; axis < std::ssize(table.shape); ++axis) {
      if (axis == indexed || (axis < indexed && !is_zero(index.strides[axis])) || worth(axis) < 4) continue;
      if (is_one(table.strides[axis])) return axis;
      if (!best || worth(axis) >= worth(*best)) best = axis;
    }
    return best;
  }

  /// Memory that holds a scatter's table, and may be changed.
  View scatter_table(const Node& node, const std::vector<View>& inputs) {
    const std::optional<Target> target = targets_.of(node.output());
    if (target && target->accumulation) return target->view;
    const View& base = inputs[0];
    const View& present = target ? target->view : base;
    const std::optional<int64_t> axis = vector_axis(node, present, inputs[1]);
    // Two transpositions of the table cost less than writing half as many elements one by one.
    const bool is_worth_moving = 2 * cost::elements(node.input(2).type()) >= cost::elements(node.input(0).type());
    if (!axis || (present.source == View::Source::memory && (!is_worth_moving || is_one(present.strides[*axis])))) {
      return writable_base(node, inputs, base);
    }
    View table = builder_.allocate(base.dtype, base.shape, join(complement({*axis}, std::ssize(base.shape)), {*axis}));
    builder_.copy({table}, base);
    return table;
  }

  View scatter(const Node& node, const std::vector<View>& inputs) {
    const View table = scatter_table(node, inputs);
    const View& rows = inputs[2];
    const int64_t index_rank = node.input(1).rank();
    const Indexing indexing(table, index_rank, node[attr::axis], rows.shape);
    if (indexing.lookup.rows == 0) return table;

    LoopNest nest(rows.shape);
    nest.set_role(indexing.index_axes, Role::serial);
    const Target target{indexing.table, accumulation_of(node)};
    const int value = nest.load(rows);
    nest.scatter(value, target, indexing.lookup, nest.load(broadcast(inputs[1], rows.shape, range(index_rank))));
    nest.schedule(builder_);
    return table;
  }

  View embed_diagonal(const Node& node, const View& input) {
    const View whole = place(node.output(), range(node.output().rank()));
    builder_.copy({whole}, zeros(whole.dtype, whole.shape));
    builder_.copy({diagonal(whole, node[attr::axes][0], node[attr::axes][1])}, input);
    return whole;
  }

  View fold(const Node& node, const View& input) {
    const Ints& axes = node[attr::axes];
    const Ints& steps = node[attr::steps];
    const Ints& dilations = node[attr::dilations];
    const int64_t rank = node.output().rank();
    const View whole = place_like(node.output(), input);
    bool overlap = false;
    for (size_t i = 0; i < axes.size(); ++i)
      overlap |= !provably_less((input.shape[rank + i] - 1) * dilations[i], steps[i]);
    if (overlap || !provably_equal(numel(input.shape), numel(whole.shape)))
      builder_.copy({whole}, zeros(whole.dtype, whole.shape));

    LoopNest nest(input.shape);
    if (overlap) nest.set_role(join(axes, range(rank, std::ssize(input.shape))), Role::serial);
    const View target = windows(whole, input.shape, axes, steps, dilations);
    nest.store(nest.load(input), Target{target, overlap ? std::optional(ir::Combiner::add) : std::nullopt});
    nest.schedule(builder_);
    return whole;
  }

  std::vector<View> call(const Node& node, const std::vector<View>& inputs) {
    Call call{&node.primitive(), node.attributes()};
    // A report reads one element of each input at most, and only when the check has failed.
    for (const View& input : inputs) {
      call.inputs.push_back(node.is(kReport) ? builder_.in_memory(input) : builder_.contiguous(input));
    }
    for (const Value& output : node.outputs()) {
      const std::optional<Target> target = targets_.of(output);
      const bool direct = target && target->view.is_contiguous();
      call.outputs.push_back(direct ? target->view : builder_.allocate(output.dtype(), output.shape()));
    }
    builder_.add(call);
    return call.outputs;
  }

  const ir::Graph& graph_;
  PlanBuilder& builder_;
  const Hoister* hoister_;
  ir::ValueMap<int> uses_;
  LayoutCosts layouts_;
  Targets targets_;
  ir::ValueMap<View> views_;
  /// For each buffer, how many uses of the values in it have not been lowered yet.
  std::unordered_map<int, int> pending_reads_;
  /// The values that an update or a scatter starts from.
  std::unordered_set<int64_t> updated_;
};

}  // namespace

void lower(const ir::Graph& graph, const std::vector<View>& arguments, const std::vector<Target>& results,
           PlanBuilder& builder, const Hoister* hoister) {
  std::vector<AxisCosts> costs;
  costs.reserve(results.size());
  for (const Target& result : results) costs.push_back(costs_of_reaching(result.view));
  Lowering(graph, results, costs, builder, hoister).run(arguments, results);
}

std::vector<View> lower_freely(const ir::Graph& graph, const std::vector<View>& arguments,
                               const std::vector<AxisCosts>& results, PlanBuilder& builder, const Hoister* hoister) {
  return Lowering(graph, {}, results, builder, hoister).run(arguments, {});
}

}  // namespace plait::compiler
