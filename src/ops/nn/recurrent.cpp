#include "plait/ops/nn/recurrent.h"

#include "ops/define.h"
#include "ops/nn/packing.h"
#include "plait/ops/random.h"
#include "transforms/control_flow.h"
#include "transforms/custom_call.h"

namespace plait {
namespace {

using ir::Value;
using ir::Values;
using Bias = const std::optional<Tensor>&;

enum class Kind : uint8_t { tanh, relu, gru, lstm };

Value stack(Values entries) {
  for (Value& entry : entries) entry = ir::reshape(entry, join({1}, entry.shape()));
  return ir::concat(entries, 0);
}

/// The entries of `x` along its first axis. Their cotangents are stacked: adding each into zeros would be quadratic.
Values unstack(const Value& x) {
  const auto body = [](const Values& in) {
    Values entries;
    for (int64_t i = 0; i < in[0].shape()[0]; ++i) {
      entries.push_back(ir::reshape(ir::slice_axis(in[0], 0, i, 1), omit(in[0].shape(), {0})));
    }
    return entries;
  };
  const auto jvp = [](const Values&, const Values&, const Values& d) { return unstack(d[0]); };
  const auto backward = [](const Values&, const Values& out, Values cotangents) {
    for (Value& each : cotangents) each = each ? each : ir::zeros(out[0].type());
    return Values{stack(cotangents)};
  };
  return ir::custom_call(body, {x}, {.name = "unstack", .jvp = jvp, .backward = backward});
}

/// One layer's parameters for one direction.
class Cell {
 public:
  /// `parameters` are w_ih, w_hh, b_ih, b_hh and the projection. Those that are undefined are left out.
  Cell(Kind kind, const Tensors& parameters, Size inputs, const Values& state, DType dtype)
      : kind_(kind), hidden_(state.back().shape().back()) {
    const Size gates = hidden_ * (kind == Kind::lstm ? 4 : kind == Kind::gru ? 3 : 1);
    const Size outputs = state[0].shape().back();
    const auto parameter = [&](int64_t i, std::string_view name, const Shape& shape) {
      if (!parameters[i].defined()) return Value();
      require_dtype(parameters[i], name, dtype);
      nn::require_shape(parameters[i], name, shape);
      return widened(parameters[i]);
    };
    input_weight_ = parameter(0, "w_ih", {gates, inputs});
    state_weight_ = parameter(1, "w_hh", {gates, outputs});
    input_bias_ = parameter(2, "b_ih", {gates});
    state_bias_ = parameter(3, "b_hh", {gates});
    projection_ = parameter(4, "the projection", {outputs, hidden_});
    require<ShapeError>(projection_ || outputs == hidden_, "the hidden state has size {}, but the memory has {}",
                        outputs, hidden_);
  }

  /// What the inputs add to the gates. It does not depend on the state, so one product serves all steps.
  Value drive(const Value& inputs) const {
    // Only a GRU gates the second bias.
    const Value driven = affine(inputs, input_weight_, input_bias_);
    return kind_ != Kind::gru && state_bias_ ? driven + state_bias_ : driven;
  }

  Values step(const Value& driven, const Values& state) const {
    const Value fed = affine(state[0], state_weight_, kind_ == Kind::gru ? state_bias_ : Value());
    if (kind_ == Kind::gru) {
      const Values x = gates(driven, 3), h = gates(fed, 3);
      const Value candidate = ir::tanh(x[2] + ir::logistic(x[0] + h[0]) * h[2]);
      return {candidate + ir::logistic(x[1] + h[1]) * (state[0] - candidate)};
    }
    const Value total = driven + fed;
    if (kind_ != Kind::lstm) return {kind_ == Kind::tanh ? ir::tanh(total) : ir::select(total <= 0, 0, total)};
    const Values gate = gates(total, 4);
    const Value memory = ir::logistic(gate[1]) * state[1] + ir::logistic(gate[0]) * ir::tanh(gate[2]);
    const Value output = ir::logistic(gate[3]) * ir::tanh(memory);
    return {projection_ ? affine(output, projection_, {}) : output, memory};
  }

 private:
  static Value affine(const Value& x, const Value& weight, const Value& bias) {
    const int64_t in = x.rank() - 1;
    const Value product = ir::contract(x, range(in + 1), weight, {in + 1, in}, join(range(in), {in + 1}));
    return bias ? product + bias : product;
  }

  Values gates(const Value& x, int64_t count) const {
    return unstack(ir::move_axis(ir::reshape(x, {x.shape()[0], count, hidden_}), 1, 0));
  }

  Kind kind_;
  Size hidden_;
  Value input_weight_;
  Value state_weight_;
  Value input_bias_;
  Value state_bias_;
  Value projection_;
};

/// The checked and widened parts of a state, whose shapes begin with `leading`.
Values state_of(Kind kind, const Tensor& input, const Tensors& hx, const Shape& leading) {
  require_floating(input);
  require<ValueError>(hx.size() == (kind == Kind::lstm ? 2 : 1), "expected hx to hold two tensors, but got {}",
                      hx.size());
  Values state;
  for (const Tensor& part : hx) {
    require_same_dtype(input, "input", part, "hx");
    require_min_rank(part, "hx", 1);
    nn::require_shape(part, "hx", join(leading, {part.size(-1)}));
    state.push_back(widened(part));
  }
  return state;
}

Tensors rounded(Values values, DType dtype) {
  for (Value& value : values) value = ir::convert(value, dtype);
  return tensors_of(values);
}

Tensors run_cell(std::string_view name, Kind kind, const Tensor& input, const Tensors& hx, const Tensor& w_ih,
                 const Tensor& w_hh, Bias b_ih, Bias b_hh) {
  return operation(name, [&] {
    require_rank(input, "input", 2);
    const Values state = state_of(kind, input, hx, {input.size(0)});
    const Cell cell(kind, {w_ih, w_hh, b_ih.value_or(Tensor()), b_hh.value_or(Tensor()), {}}, input.size(1), state,
                    input.dtype());
    return rounded(cell.step(cell.drive(widened(input)), state), input.dtype());
  });
}

/// The outputs of all steps. Leaves the final state in `state`. A sequence rests where `active` [steps, batch] is
/// false; that may be null.
Value sweep(const Cell& cell, const Value& inputs, const Value& active, Values& state, bool is_backward) {
  if (const Size length = inputs.shape()[0]; length.is_symbolic() && !active) {
    const auto step = [&](const Values& in) {
      const Values next = cell.step(in.back(), Values(in.begin(), in.end() - 1));
      return join(next, {next[0]});
    };
    const Values results = ir::scan(step, state, {cell.drive(inputs)}, length, is_backward);
    state.assign(results.begin(), results.end() - 1);
    return results.back();
  }
  const Values driven = unstack(cell.drive(inputs));
  Values outputs(driven.size());
  for (int64_t i = 0; i < std::ssize(driven); ++i) {
    const int64_t step = is_backward ? std::ssize(driven) - 1 - i : i;
    const Values next = cell.step(driven[step], state);
    for (size_t j = 0; j < state.size(); ++j) {
      state[j] =
          active ? ir::select(ir::transpose(ir::slice_axis(active, 0, step, 1), {1, 0}), next[j], state[j]) : next[j];
    }
    outputs[step] = state[0];
  }
  return stack(outputs);
}

/// The outputs for `x` [steps, batch, in], the widened elements of `input`, and then the parts of the final state.
Values sweep_layers(Kind kind, const Tensor& input, Value x, const Value& active, const Tensors& hx,
                    const Tensors& params, const RecurrentOptions& options) {
  require<ValueError>(options.num_layers > 0, "expected num_layers to be positive, but got {}", options.num_layers);
  require<ShapeError>(x.shape()[0] > 0, "expected at least one step, but input has shape {}", input.shape());
  const int64_t directions = options.bidirectional ? 2 : 1;
  const int64_t cells = options.num_layers * directions;
  std::vector<Values> parts;  // Of the state, for each cell.
  for (const Value& part : state_of(kind, input, hx, {cells, x.shape()[1]})) parts.push_back(unstack(part));

  Ints slots = options.has_biases ? range(4) : range(2);
  if (hx.front().size(-1) != hx.back().size(-1)) slots.push_back(4);
  require<ValueError>(params.size() == cells * slots.size(), "expected {} params, but got {}", cells * slots.size(),
                      params.size());

  for (int64_t layer = 0; layer < options.num_layers; ++layer) {
    if (layer > 0) x = value_of(dropout(tensor_of(x), options.dropout, options.train));
    Values outputs;
    for (int64_t i = layer * directions; i < (layer + 1) * directions; ++i) {
      Tensors own(5);
      for (size_t j = 0; j < slots.size(); ++j) own[slots[j]] = params[i * slots.size() + j];
      Values state;
      for (const Values& part : parts) state.push_back(part[i]);
      const Cell cell(kind, own, x.shape()[2], state, input.dtype());
      outputs.push_back(sweep(cell, x, active, state, i % directions == 1));
      for (size_t j = 0; j < parts.size(); ++j) parts[j][i] = state[j];
    }
    x = ir::concat(outputs, 2);
  }
  Values results{x};
  for (const Values& part : parts) results.push_back(stack(part));
  return results;
}

Tensors run_layers(std::string_view name, Kind kind, const Tensor& input, const Tensors& hx, const Tensors& params,
                   const RecurrentOptions& options) {
  return operation(name, [&] {
    require_rank(input, "input", 3);
    const auto in_order = [&](const Value& x) { return ir::move_axis(x, options.batch_first ? 1 : 0, 0); };
    Values results = sweep_layers(kind, input, in_order(widened(input)), {}, hx, params, options);
    results[0] = in_order(results[0]);
    return rounded(results, input.dtype());
  });
}

TensorPair as_pair(const Tensors& both) { return {both[0], both[1]}; }

}  // namespace

Tensor rnn_tanh_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh, Bias b_ih,
                     Bias b_hh) {
  return run_cell("rnn_tanh_cell", Kind::tanh, input, {hx}, w_ih, w_hh, b_ih, b_hh)[0];
}

Tensor rnn_relu_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh, Bias b_ih,
                     Bias b_hh) {
  return run_cell("rnn_relu_cell", Kind::relu, input, {hx}, w_ih, w_hh, b_ih, b_hh)[0];
}

Tensor gru_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh, Bias b_ih, Bias b_hh) {
  return run_cell("gru_cell", Kind::gru, input, {hx}, w_ih, w_hh, b_ih, b_hh)[0];
}

TensorPair lstm_cell(const Tensor& input, const Tensors& hx, const Tensor& w_ih, const Tensor& w_hh, Bias b_ih,
                     Bias b_hh) {
  return as_pair(run_cell("lstm_cell", Kind::lstm, input, hx, w_ih, w_hh, b_ih, b_hh));
}

TensorPair rnn_tanh(const Tensor& input, const Tensor& hx, const Tensors& params, const RecurrentOptions& options) {
  return as_pair(run_layers("rnn_tanh", Kind::tanh, input, {hx}, params, options));
}

TensorPair rnn_relu(const Tensor& input, const Tensor& hx, const Tensors& params, const RecurrentOptions& options) {
  return as_pair(run_layers("rnn_relu", Kind::relu, input, {hx}, params, options));
}

TensorPair gru(const Tensor& input, const Tensor& hx, const Tensors& params, const RecurrentOptions& options) {
  return as_pair(run_layers("gru", Kind::gru, input, {hx}, params, options));
}

std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& input, const Tensors& hx, const Tensors& params,
                                        const RecurrentOptions& options) {
  const Tensors results = run_layers("lstm", Kind::lstm, input, hx, params, options);
  return {results[0], results[1], results[2]};
}

namespace {

/// PyTorch lists the options one by one.
template <auto layers, typename State>
auto spelled_out(const Tensor& input, const State& hx, const Tensors& params, bool has_biases, int64_t num_layers,
                 double dropout, bool train, bool bidirectional, bool batch_first) {
  return layers(input, hx, params, {has_biases, num_layers, dropout, train, bidirectional, batch_first});
}

/// The form for the `data` [total, in] of a `PackedSequence`.
template <Kind kind, typename State>
Tensors packed(const Tensor& data, const Tensor& batch_sizes, const State& hx, const Tensors& params, bool has_biases,
               int64_t num_layers, double dropout, bool train, bool bidirectional) {
  return operation("recurrent layers", [&] {
    const Tensors state{hx};  // NOLINT(performance-unnecessary-copy-initialization): `hx` may be one tensor.
    require_rank(data, "data", 2);
    require<ValueError>(!state.empty(), "expected hx to hold two tensors, but got none");
    const nn::Packing packing(batch_sizes, state[0].size(1), data.size(0));
    Values results = sweep_layers(kind, data, packing.pad(widened(data), 0), packing.active(), state, params,
                                  {has_biases, num_layers, dropout, train, bidirectional});
    results[0] = packing.pack(results[0]);
    return rounded(results, data.dtype());
  });
}

const registry::Family kRecurrent(
    "Recurrent layers",
    {
        {"rnn_tanh_cell(input, hx, w_ih, w_hh, b_ih=None, b_hh=None)", &rnn_tanh_cell},
        {"rnn_relu_cell(input, hx, w_ih, w_hh, b_ih=None, b_hh=None)", &rnn_relu_cell},
        {"gru_cell(input, hx, w_ih, w_hh, b_ih=None, b_hh=None)", &gru_cell},
        {"lstm_cell(input, hx, w_ih, w_hh, b_ih=None, b_hh=None)", &lstm_cell},
        {"rnn_tanh(input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first)",
         &spelled_out<&rnn_tanh, Tensor>},
        {"rnn_relu(input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first)",
         &spelled_out<&rnn_relu, Tensor>},
        {"gru(input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first)",
         &spelled_out<&gru, Tensor>},
        {"lstm(input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first)",
         &spelled_out<&lstm, Tensors>},
        {"rnn_tanh(data, batch_sizes, hx, params, has_biases, num_layers, dropout, train, bidirectional)",
         &packed<Kind::tanh, Tensor>},
        {"rnn_relu(data, batch_sizes, hx, params, has_biases, num_layers, dropout, train, bidirectional)",
         &packed<Kind::relu, Tensor>},
        {"gru(data, batch_sizes, hx, params, has_biases, num_layers, dropout, train, bidirectional)",
         &packed<Kind::gru, Tensor>},
        {"lstm(data, batch_sizes, hx, params, has_biases, num_layers, dropout, train, bidirectional)",
         &packed<Kind::lstm, Tensors>},
    });

}  // namespace
}  // namespace plait
