// A scan whose step is an LSTM's. ONNX Runtime runs its own several times as fast as a subgraph.

#include <array>

#include "cpu/program.h"
#include "onnx/decompose.h"
#include "primitives/indexed.h"
#include "primitives/matrices.h"
#include "primitives/rules.h"
#include "transforms/control_flow.h"

namespace plait::onnx {
namespace {

using namespace ir;

constexpr int64_t kGates = 4;

/// The operands of `x` in both orders, if `primitive` made it.
std::vector<std::pair<Value, Value>> operands(const Value& x, const Primitive& primitive) {
  if (!x.is(primitive)) return {};
  return {{x.node().input(0), x.node().input(1)}, {x.node().input(1), x.node().input(0)}};
}

Value argument_of(const Value& x, const Primitive& function) { return x.is(function) ? x.node().input(0) : Value(); }

/// The gate and the other factor of logistic(gate) * factor.
std::pair<Value, Value> gated(const Value& x) {
  for (const auto& [a, b] : operands(x, kMul)) {
    if (a.is(kLogistic)) return {a.node().input(0), b};
  }
  return {};
}

/// The input, output, forget and cell gates before their activations. None unless the step is an LSTM's.
Values gates_of(const Value& memory, const Value& next_memory, const Value& next_hidden) {
  const auto [output, shown] = gated(next_hidden);
  if (!output || argument_of(shown, kTanh) != next_memory) return {};
  for (const auto& [old_part, new_part] : operands(next_memory, kAdd)) {
    const auto [forget, kept] = gated(old_part);
    const auto [input, candidate] = gated(new_part);
    if (kept == memory && input && candidate.is(kTanh)) return {input, output, forget, candidate.node().input(0)};
  }
  return {};
}

Value behind_movement(Value x) {
  while (x.is(kSlice) || x.is(kReshape) || x.is(kTranspose)) x = x.node().input(0);
  return x;
}

/// Which quarter of the columns of `total` each of `gates` is, found by moving the elements' numbers. None if one is
/// not.
Ints quarters_of(const Value& total, const Values& gates) {
  Bindings small = GuardScope::current()->bindings();
  for (auto& [symbol, value] : small) value = 2;
  const Graph probe = substitute(Graph({total}, gates), small);
  const Type& type = probe.parameters()[0].type();
  const int64_t rows = type.shape[0].value(), width = type.shape[1].value() / kGates;
  if (rows < (total.shape()[0].is_symbolic() ? 2 : 1)) return {};
  const Value numbers = reshape(iota(numel(type.shape)), type.shape);
  Ints quarters;
  for (const Array& gate : cpu::evaluate(call(probe, {numbers}), {}, cpu::Fusion::never)) {
    const auto at = [&](int64_t i, int64_t j) { return gate.as<int64_t>()[i * gate.strides[0] + j * gate.strides[1]]; };
    quarters.push_back(at(0, 0) / width);
    for (int64_t i = 0; i < rows * width; ++i) {
      if (at(i / width, i % width) != (i / width * kGates + quarters.back()) * width + i % width) return {};
    }
  }
  return quarters;
}

/// rows · weightᵀ + bias, along the last axis. The first two are null where there is only a bias.
struct Affine {
  Value rows, weight, bias;

  Affine operator+(const Affine& other) const {
    if (!rows || !other.rows) return {rows ? rows : other.rows, rows ? weight : other.weight, bias + other.bias};
    return {concat({rows, other.rows}, rows.rank() - 1), concat({weight, other.weight}, 1), bias + other.bias};
  }
};

/// The labels of `x` are the axes of the result.
std::optional<Affine> as_affine(const Indexed& x) {
  const auto [value, labels] = untransposed(x);
  const Node& node = value.node();
  const int64_t last = value.rank() - 1, axis = position(labels, last);
  const Size width = value.shape()[axis];
  if (node.is(kBroadcast) && node[attr::axes] == Ints{axis}) return Affine{{}, {}, node.input(0)};
  if (node.is(kAdd)) {
    const std::optional<Affine> a = as_affine({node.input(0), labels}), b = as_affine({node.input(1), labels});
    return a && b ? std::optional(*a + *b) : std::nullopt;
  }
  if (node.is(kSlice) && node[attr::steps] == Ints(last + 1, 1) &&
      provably_equal(omit(value.shape(), {axis}), omit(node.input(0).shape(), {axis}))) {
    const std::optional<Affine> whole = as_affine({node.input(0), labels});
    if (!whole || !whole->rows) return std::nullopt;
    const auto cut = [&](const Value& each) { return slice_axis(each, 0, node[attr::starts][axis], width); };
    return Affine{whole->rows, cut(whole->weight), cut(whole->bias)};
  }
  if (!node.is(kContract)) return std::nullopt;
  const Ints result = pick(node[attr::result], inverse_permutation(labels));
  Indexed rows{node.input(0), node[attr::left]}, weight{node.input(1), node[attr::right]};
  if (contains(rows.labels, result[last])) std::swap(rows, weight);
  const Roles roles(rows.labels, weight.labels, result);
  if (roles.columns != Ints{result[last]} || !roles.batch.empty() || roles.summed.size() != 1) return std::nullopt;
  return Affine{arranged(rows, join(roles.rows, roles.summed)), arranged(weight, join(roles.columns, roles.summed)),
                zeros({value.dtype(), {width}})};
}

/// The operands of ONNX's `LSTM`. The rows of the weights and the bias are in the order of `gates_of`.
struct Lstm {
  Value inputs, input_weight, state_weight, bias, hidden, memory;
  bool reverse;
};

/// The hidden state after each step, the last one, and the last memory.
Values run(const Lstm& lstm) {
  const Size batch = lstm.hidden.shape()[0];
  const auto single = [](const Value& x) { return reshape(x, join({1}, x.shape())); };
  // ONNX Runtime aborts on an empty batch.
  const auto nonempty = [&](const Value& x) {
    return update_slice(zeros({x.dtype(), placed(x.shape(), {1}, {max(batch, 1)})}), x, Shape(3, 0), Ints(3, 1));
  };
  Values results = apply_all(kLstm,
                             {nonempty(lstm.inputs), single(lstm.input_weight), single(lstm.state_weight),
                              single(concat({lstm.bias, zeros(lstm.bias.type())}, 0)), nonempty(single(lstm.hidden)),
                              nonempty(single(lstm.memory))},
                             {attr::reverse(lstm.reverse)});
  for (Value& x : results) {
    x = slice_axis(x, x.rank() - 2, 0, batch);
    x = reshape(x, omit(x.shape(), {x.rank() - 3}));
  }
  return results;
}

/// NaN where `x` has one along `axes`, and otherwise 0.
Value nans_in(const Value& x, const Ints& axes = {}) { return sum(minimum(maximum(x, 0), 0), axes); }

/// ONNX Runtime's `LSTM` loses NaN. One in an input or the hidden state spoils all units from that step on. One in a
/// weight or the memory spoils its own unit at once, and the others a step later.
Values with_nans(const Lstm& lstm, const Values& results) {
  const Size steps = lstm.inputs.shape()[0], width = lstm.hidden.shape()[1];
  const Value by_row = nans_in(lstm.input_weight, {1}) + nans_in(lstm.state_weight, {1}) + nans_in(lstm.bias);
  const auto by_gate = [&](int64_t gate) { return slice_axis(by_row, 0, width * gate, width); };
  const Value in_memory = nans_in(lstm.memory) + (by_gate(0) + by_gate(2) + by_gate(3));
  const Value in_hidden = in_memory + by_gate(1);

  const auto in_order = [&](const Value& x) { return lstm.reverse ? flip(x, {0}) : x; };
  const Value fed_back = select(iota({steps, 1}, 0) > 0, sum(in_hidden, {1}), 0) + nans_in(lstm.hidden, {1});
  const Value by_step = in_order(nans_in(lstm.inputs, {2})) + fed_back;
  const Value so_far = as_column(in_order(cumulate(by_step, 0, Combiner::add))), at_last = as_column(sum(by_step, {0}));
  return {results[0] + so_far + in_hidden, results[1] + at_last + in_hidden, results[2] + at_last + in_memory};
}

/// For a scan that carries its hidden state at `h`, and its memory in the other place.
Values as_lstm(const Node& scan, int64_t h) {
  const Graph& body = *scan[attr::body];
  const Values& in = body.parameters();
  const Values& out = body.results();
  const Values gates = gates_of(in[1 - h], out[1 - h], out[h]);
  if (gates.empty() || std::count(out.begin() + 2, out.end(), out[h]) != std::ssize(out) - 2) return {};
  const Value total = behind_movement(gates[0]);
  const Size batch = in[h].shape()[0], width = in[h].shape()[1];
  const auto is_from_total = [&](const Value& gate) { return behind_movement(gate) == total; };
  if (!(width.known() > 0) || !provably_equal(total.shape(), {batch, width * kGates}) ||
      !std::ranges::all_of(gates, is_from_total))
    return {};

  std::optional<Affine> fed;
  for (const auto& [driven, other] : operands(total, kAdd)) {
    if (driven == in[2] && other.is(kContract)) fed = as_affine({other, range(2)});
  }
  if (!fed) return {};
  const std::optional<Affine> drive = as_affine({scan.input(2), range(3)});
  if (!drive || !drive->rows || fed->rows != in[h] || !(drive->weight.shape()[1].known() > 0)) return {};
  const auto is_fixed = [&](const Value& x) { return std::count(in.begin() + 3, in.end(), behind_movement(x)) > 0; };
  const Ints quarters = is_fixed(fed->weight) ? quarters_of(total, gates) : Ints();
  if (quarters.empty()) return {};

  const auto reordered = [&](const Value& x) {
    Values parts;
    for (const int64_t quarter : quarters) parts.push_back(slice_axis(x, 0, width * quarter, width));
    return concat(parts, 0);
  };
  const Value state_weight = call(Graph(in, {fed->weight}), placed(scan.inputs(), {2}, {in[2]}))[0];
  const Lstm lstm{drive->rows,   reordered(drive->weight), reordered(state_weight), reordered(drive->bias),
                  scan.input(h), scan.input(1 - h),        scan[attr::reverse]};
  const Values results = with_nans(lstm, run(lstm));
  return placed(Values(out.size(), results[0]), {h, 1 - h}, part(results, 1));
}

}  // namespace

constinit const Primitive kLstm{
    .name = "lstm",
    .infer =
        [](const Values& x, const Attributes&) {
          const Type& state = x.back().type();
          return Types{{state.dtype, join({x[0].shape()[0]}, state.shape)}, state, state};
        },
};

Values find_lstm(const Node& node) {
  if (!node.is(kScan) || carry_count(node) != 2 || sequence_count(node) != 1) return {};
  const Value& state = node.input(0);
  if (state.dtype() != float32 || state.rank() != 2 || !provably_less(0, node[attr::size])) return {};
  const Values results = as_lstm(node, 0);
  return results.empty() ? as_lstm(node, 1) : results;
}

}  // namespace plait::onnx
