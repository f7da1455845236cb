#pragma once

#include "plait/ops/arguments.h"

// The cells and layers behind torch.nn's RNN, GRU and LSTM, with their gates in PyTorch's order.

namespace plait {

// One step: the next state, from `input` [batch, in] and the state `hx` [batch, hidden].
/// tanh(input w_ihᵀ + b_ih + hx w_hhᵀ + b_hh).
Tensor rnn_tanh_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                     const std::optional<Tensor>& b_ih = {}, const std::optional<Tensor>& b_hh = {});
/// As `rnn_tanh_cell`, with `relu`.
Tensor rnn_relu_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                     const std::optional<Tensor>& b_ih = {}, const std::optional<Tensor>& b_hh = {});
/// A gated recurrent unit.
Tensor gru_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                const std::optional<Tensor>& b_ih = {}, const std::optional<Tensor>& b_hh = {});
/// A long short-term memory. The state is the hidden vector and the cell's memory.
TensorPair lstm_cell(const Tensor& input, const Tensors& hx, const Tensor& w_ih, const Tensor& w_hh,
                     const std::optional<Tensor>& b_ih = {}, const std::optional<Tensor>& b_hh = {});

struct RecurrentOptions {
  bool has_biases = true;
  int64_t num_layers = 1;
  /// Applied between layers under `train`.
  double dropout = 0;
  bool train = false;
  bool bidirectional = false;
  /// Whether the input and the output are [batch, steps, ...].
  bool batch_first = false;
};

// Stacked layers over `input` [steps, batch, in], from the states `hx` [layers * directions, batch, hidden]. They give
// the last layer's outputs and the final states. For each layer and direction `params` holds w_ih and w_hh, then b_ih
// and b_hh if there are biases, then the projection if an LSTM's hidden vector is shorter than its memory. The steps
// are unrolled.
/// Layers of `rnn_tanh_cell`.
TensorPair rnn_tanh(const Tensor& input, const Tensor& hx, const Tensors& params, const RecurrentOptions& options = {});
/// Layers of `rnn_relu_cell`.
TensorPair rnn_relu(const Tensor& input, const Tensor& hx, const Tensors& params, const RecurrentOptions& options = {});
/// Layers of `gru_cell`.
TensorPair gru(const Tensor& input, const Tensor& hx, const Tensors& params, const RecurrentOptions& options = {});
/// Layers of `lstm_cell`.
std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& input, const Tensors& hx, const Tensors& params,
                                        const RecurrentOptions& options = {});

}  // namespace plait
