#include "compiler/regions/lower_small_loop.h"

#include <algorithm>

#include "compiler/compile.h"
#include "compiler/cost.h"
#include "compiler/legalize.h"
#include "compiler/regions/links.h"
#include "compiler/regions/scalarize.h"
#include "primitives/builder.h"
#include "transforms/control_flow.h"

// The kernel's loops are the steps, a thread's vectors of examples, and the lanes of one vector. Going through several
// vectors in each step hides the latency of the recurrence. The carries stay in memory and are updated in place.
// In a `while` each vector goes through its own steps instead, and is made wider to the same end.

namespace plait::compiler {
namespace {

namespace attr = ir::attr;
using Op = Instruction::Op;

/// LLVM's time is superlinear in the length of a body, and a step cannot be cut into several kernels.
constexpr size_t kLongestStep = 5000;

/// The one axis of `value` that has the batch's extent, or `kWhole`.
int64_t batch_axis(const ir::Value& value, int64_t batch) {
  return batch == 1 ? kWhole : position(to_ints(value.shape()), batch);
}

/// The longest axis of what the loop carries or writes.
int64_t likely_batch(const ir::Graph& body) {
  int64_t longest = 1;
  for (const ir::Value& result : body.results()) {
    for (Size size : result.shape()) longest = std::max(longest, size.value());
  }
  return longest;
}

/// `body` without branches: both sides of one that is small enough to unroll cost less than a jump.
ir::Values call_flattened(const ir::Graph& body, const ir::Values& arguments) {
  return ir::call(body, arguments, [](const ir::Node& node, ir::Values inputs) {
    if (!node.is(ir::kWhen)) return ir::reapply(node, std::move(inputs));
    ir::Values results = call_flattened(*node[attr::body], inputs);
    for (ir::Value& result : results) result = ir::select(inputs[0], result, 0);
    return results;
  });
}

/// `body` for one example, if every axis of extent `batch` in it is that of the independent examples.
std::optional<ir::Graph> one_example(const ir::Graph& body, int64_t batch) {
  auto is_ambiguous = [&](const ir::Value& value) {
    return batch > 1 && std::ranges::count(to_ints(value.shape()), batch) > 1;
  };
  ir::ValueMap<ir::Value> values;
  auto mapped = [&](const ir::Values& originals) {
    ir::Values found;
    for (const ir::Value& original : originals) found.push_back(values.at(original.id()));
    return found;
  };
  for (const ir::Value& parameter : body.parameters()) {
    if (is_ambiguous(parameter)) return std::nullopt;
    ir::Type type = parameter.type();
    if (const int64_t axis = batch_axis(parameter, batch); axis != kWhole) type.shape[axis] = 1;
    values.emplace(parameter.id(), ir::parameter(type));
  }
  for (const ir::Node* node : body.nodes()) {
    if (!can_scalarize(*node, batch) || is_ambiguous(node->output())) return std::nullopt;
    const int64_t axis = batch_axis(node->output(), batch);
    Ints input_axes;
    for (const ir::Value& input : node->inputs()) input_axes.push_back(batch_axis(input, batch));
    if (axis == kWhole && std::ranges::count(input_axes, kWhole) == std::ssize(input_axes)) {
      values.emplace(node->id(), ir::reapply(*node, mapped(node->inputs()))[0]);
      continue;
    }
    const std::vector<Link> links = links_of(*node);
    const auto link = std::ranges::find_if(
        links, [&](const Link& each) { return !each.combiner && each.output == axis && each.inputs == input_axes; });
    if (link == links.end()) return std::nullopt;
    values.emplace(node->id(), resized(*node, *link, 1, mapped(node->inputs())));
  }
  return ir::Graph(mapped(body.parameters()), mapped(body.results()));
}

/// A loop's step on single elements.
struct ScalarStep {
  ScalarProgram program;
  int64_t batch = 1;
  int64_t width = 1;
  /// For one step of the whole batch.
  double cycles = 0;
};

std::optional<ScalarStep> scalar_step(const ir::Graph& body, int64_t batch, const Machine& machine) {
  const std::optional<ir::Graph> example = one_example(body, batch);
  std::optional<ScalarProgram> program = example ? scalarize(*example) : std::nullopt;
  if (!program || program->size() > kLongestStep) return std::nullopt;

  ScalarStep step{std::move(*program), batch, std::min(batch, machine.lanes(float32))};
  for (const Instruction& each : step.program) {
    if (is_inexact(each.dtype)) step.width = std::min(step.width, machine.lanes(each.dtype));
    step.cycles += each.op == Op::apply ? cost::operation(*each.primitive, each.dtype) : cost::access(1, 1);
  }
  const int64_t vectors = (batch + step.width - 1) / step.width;
  step.cycles *= static_cast<double>(vectors);
  return step;
}

bool is_static(const ir::Graph& body) {
  auto is_symbolic_inside = [](const ir::Node* node) {
    return depends_on_sizes(*node) || (ir::is_control_flow(*node) && !is_static(*(*node)[attr::body]));
  };
  return std::ranges::none_of(body.parameters(), is_symbolic, &ir::Value::shape) &&
         std::ranges::none_of(body.nodes(), is_symbolic_inside);
}

bool stops_by_example(const ir::Node& node) { return node.is(ir::kWhile) && node[attr::by_example]; }

/// Independent vectors side by side, where the registers can hold them and the cores have enough.
int64_t latency_hiding_width(const ScalarStep& step, const Machine& machine) {
  constexpr size_t kShortStep = 64;
  constexpr int64_t kVectors = 4;
  const bool gains = step.program.size() <= kShortStep && step.batch >= kVectors * step.width * machine.cores;
  return gains ? kVectors * step.width : step.width;
}

class SmallLoopLowering {
 public:
  SmallLoopLowering(const ir::Node& node, ScalarStep step, PlanBuilder& builder)
      : node_(node),
        body_(*node[attr::body]),
        step_(std::move(step)),
        builder_(builder),
        carries_(ir::carry_count(node)),
        vectors_((step_.batch + step_.width - 1) / step_.width) {}

  std::vector<View> lower(const std::vector<View>& inputs) {
    std::vector<View> outputs;
    for (int64_t i = 0; i < std::ssize(inputs); ++i) {
      const int64_t axis = batch_axis(body_.parameters()[i], step_.batch);
      if (i < carries_) {
        outputs.push_back(add_carry(inputs[i], axis));
      } else {
        add_input(inputs[i], axis, /*is_sequence=*/i < carries_ + ir::sequence_count(node_));
      }
    }
    for (int64_t i = carries_; i < std::ssize(body_.results()); ++i) {
      const int64_t axis = batch_axis(body_.results()[i], step_.batch);
      const ir::Type& type = node_.types()[i];
      outputs.push_back(allocate(type.dtype, type.shape, axis == kWhole ? kWhole : axis + 1));
      places_.push_back(place_of(outputs.back(), axis, /*is_sequence=*/true));
    }

    const int64_t whole_vectors = step_.batch / step_.width;
    add_kernel(0, whole_vectors, step_.width);
    if (whole_vectors < vectors_) add_kernel(whole_vectors, 1, step_.batch % step_.width);
    return outputs;
  }

 private:
  /// Where the elements of one of the body's parameters or stacked results lie.
  struct Place {
    /// Those of the first example in the first step.
    View first;
    Size step_stride = 0, vector_stride = 0, lane_stride = 0;
  };

  /// Memory with the batch innermost, in rows of an odd number of vectors, which do not compete for cache sets.
  View allocate(DType dtype, const Shape& shape, int64_t axis) {
    if (axis == kWhole) return builder_.allocate(dtype, shape);
    Shape padded = shape;
    padded[axis] = (vectors_ | 1) * step_.width;
    const Ints order = join(complement({axis}, std::ssize(shape)), {axis});
    return sliced(builder_.allocate(dtype, padded, order), axis, 0, step_.batch);
  }

  static View without_leading_axis(View view) {
    view.shape = omit(view.shape, {0});
    view.strides = omit(view.strides, {0});
    return view;
  }

  Place place_of(const View& whole, int64_t axis, bool is_sequence) const {
    Place place{whole};
    if (is_sequence) {
      const bool reverse = node_[attr::reverse];
      place.first = without_leading_axis(sliced(whole, 0, reverse ? whole.shape[0] - 1 : 0, 1));
      place.step_stride = reverse ? -whole.strides[0] : whole.strides[0];
    }
    if (axis == kWhole) return place;
    place.lane_stride = place.first.strides[axis];
    place.vector_stride = place.lane_stride * step_.width;
    place.first.shape[axis] = 1;
    return place;
  }

  /// A carry that the examples share has a copy for each vector, since each updates it.
  View add_carry(const View& initial, int64_t axis) {
    if (axis != kWhole) {
      View state = allocate(initial.dtype, initial.shape, axis);
      builder_.copy({state}, initial);
      places_.push_back(place_of(state, axis, /*is_sequence=*/false));
      return state;
    }
    const View copies = builder_.allocate(initial.dtype, join({vectors_}, initial.shape));
    builder_.copy({copies}, broadcast(initial, copies.shape, range(1, std::ssize(copies.shape))));
    places_.push_back({.first = without_leading_axis(copies), .vector_stride = copies.strides[0]});
    return places_.back().first;
  }

  void add_input(View input, int64_t axis, bool is_sequence) {
    const int64_t whole_axis = axis == kWhole ? kWhole : axis + (is_sequence ? 1 : 0);
    if (axis != kWhole && !is_zero(input.strides[whole_axis]) && !is_one(input.strides[whole_axis])) {
      const View rows = allocate(input.dtype, input.shape, whole_axis);
      builder_.copy({rows}, input);
      input = rows;
    }
    places_.push_back(place_of(input, axis, is_sequence));
  }

  /// The program on `places_`, with the carries stored last, when nothing reads them any more.
  std::vector<Instruction> kernel_body() const {
    std::vector<Ints> offsets;
    for (const Place& place : places_)
      offsets.push_back(addresses_of({.shape = place.first.shape, .strides = place.first.strides}));
    const auto first_stacked = static_cast<int>(std::ssize(body_.parameters()) - carries_);

    std::vector<Instruction> body;
    std::vector<Instruction> updates;
    std::vector<int> renumbered;
    for (Instruction each : step_.program) {
      renumbered.push_back(static_cast<int>(body.size()));
      for (int& input : each.inputs) input = input == Instruction::kNone ? input : renumbered[input];
      const bool is_update = each.op == Op::store && each.operand < carries_;
      if (each.op == Op::store && !is_update) each.operand += first_stacked;
      if (each.op == Op::load && places_[each.operand].first.source == View::Source::constant) {
        each = {.op = Op::constant, .dtype = each.dtype, .number = places_[each.operand].first.number};
      } else if (each.op == Op::load || each.op == Op::store) {
        each.offset = offsets[each.operand][each.offset];
      }
      (is_update ? updates : body).push_back(each);
    }
    return join(std::move(body), updates);
  }

  /// As many as give each core a share whose carries fit its nearest cache.
  int64_t vectors_per_chunk(int64_t vectors) const {
    double bytes = 1;
    for (int64_t i = 0; i < carries_; ++i) bytes += cost::bytes(node_.types()[i]) / static_cast<double>(vectors_);
    const Machine& machine = builder_.machine();
    const auto fitting = static_cast<int64_t>(static_cast<double>(machine.cache_bytes) / 64 / bytes);
    return std::clamp<int64_t>(fitting, 1, (vectors + machine.cores - 1) / machine.cores);
  }

  void add_kernel(int64_t first_vector, int64_t vectors, int64_t width) {
    const Size steps = node_.is(ir::kScan) ? node_[attr::size] : 1;
    Loop loop{.extents = {steps, vectors, width},
              .body = kernel_body(),
              .first_reduced = 3,
              .vector_loop = 2,
              .width = width};
    if (node_.is(ir::kWhile)) loop.condition = stops_by_example(node_) ? 1 : 0;
    loop.chunked_loop = 1;
    loop.chunk_extent = vectors_per_chunk(vectors);
    loop.chunks = ceil_div(Size(vectors), loop.chunk_extent);
    loop.parallel =
        loop.chunks > 1 && builder_.machine().cores > 1 && step_.cycles * cost::runs(node_) > 2 * cost::kTask;
    for (const Place& place : places_) {
      View view = place.first;
      view.offset += first_vector * place.vector_stride;
      view.strides = {place.step_stride, place.vector_stride, place.lane_stride};
      loop.operands.push_back({.view = view, .chunk_stride = loop.chunk_extent * place.vector_stride});
    }
    builder_.add(std::move(loop));
  }

  const ir::Node& node_;
  const ir::Graph& body_;
  ScalarStep step_;
  PlanBuilder& builder_;
  int64_t carries_;
  /// How many cover the batch; the last may be narrower.
  int64_t vectors_;
  /// The parameters', then the stacked results'.
  std::vector<Place> places_;
};

}  // namespace

std::optional<std::vector<View>> lower_small_loop(const ir::Node& node, const std::vector<View>& inputs,
                                                  PlanBuilder& builder) {
  if (ir::has_effect(node) || std::ranges::any_of(join(node.inputs(), node.outputs()), is_empty, &ir::Value::shape))
    return std::nullopt;
  if (node.is(ir::kScan) && node[attr::size] == 0) return std::nullopt;
  // One kernel runs all the steps of a scan, and cannot be interrupted.
  constexpr int64_t kMostSteps = int64_t{1} << 28;
  if (node.is(ir::kScan) && provably_less(kMostSteps, node[attr::size])) return std::nullopt;

  // The kernel depends on every size in the body. They are pinned only once it is chosen.
  const Bindings sizes = is_static(*node[attr::body]) ? Bindings{} : GuardScope::current()->bindings();
  const ir::Graph given = sizes.empty() ? *node[attr::body] : ir::substitute(*node[attr::body], sizes);

  ir::Values results = call_flattened(given, given.parameters());
  // Each vector asks its own lanes whether to go on, so nothing asks the whole batch.
  if (stops_by_example(node)) results[0] = ir::literal(false, bool_);
  const Machine& machine = builder.machine();
  const ir::Graph body = legalize({given.parameters(), results}, machine);
  const int64_t batch = stops_by_example(node) ? results[1].shape()[0].value() : likely_batch(body);

  std::optional<ScalarStep> step = scalar_step(body, batch, machine);
  if (!step && batch > 1 && !stops_by_example(node)) step = scalar_step(body, 1, machine);
  if (!step || step->cycles > unfused_cycles(given, machine)) return std::nullopt;
  for (const auto& [symbol, value] : sizes) GuardScope::current()->add({symbol, Guard::Relation::equal, value});
  if (node.is(ir::kWhile)) step->width = latency_hiding_width(*step, machine);
  std::vector<View> outputs = SmallLoopLowering(node, std::move(*step), builder).lower(inputs);
  if (node.is(ir::kWhile)) outputs[0] = View::constant(false, bool_, {});
  return outputs;
}

}  // namespace plait::compiler
