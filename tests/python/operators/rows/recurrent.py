import torch

from ..table import N, given, invalid, op, t


def cell(gates, inputs=3, outputs=2, hidden=2, *, biases=True):
    weights = [t(gates * hidden, inputs), t(gates * hidden, outputs)]
    return [*weights, t(gates * hidden), t(gates * hidden)] if biases else weights


def options(*, biases=True, layers=1, bidirectional=False, batch_first=False):
    return biases, layers, 0.0, False, bidirectional, batch_first


STATE = t(N, 2)
SIZES = given([2, 1, 1])
PROJECTED = [*cell(4, outputs=1, biases=False), t(1, 2)]

ROWS = [
    op("rnn_tanh_cell", t(N, 3), STATE, *cell(1), brief=True),
    op("rnn_relu_cell", t(N, 3), STATE, *cell(1, biases=False), brief=True),
    op("gru_cell", t(N, 3), STATE, *cell(3), dtypes=[torch.float32], brief=True),
    op("lstm_cell", t(N, 3), [STATE, STATE], *cell(4), dtypes=[torch.float32], brief=True),
    op("rnn_tanh", t(2, N, 3), t(1, N, 2), cell(1, biases=False), *options(biases=False)),
    op("rnn_relu", t(2, N, 3), t(2, N, 2), [*cell(1), *cell(1, inputs=2)], *options(layers=2), brief=True),
    op("gru", t(N, 2, 3), t(2, N, 2), cell(3) * 2, *options(bidirectional=True, batch_first=True), brief=True),
    op("lstm", t(2, N, 3), [t(1, N, 1), t(1, N, 2)], PROJECTED, *options(biases=False), brief=True),
    op("gru", t(4, 3), SIZES, t(2, 2, 2), cell(3) * 2, *options(bidirectional=True)[:-1], brief=True),
    op("aten._pack_padded_sequence", t(2, 4, 3), given([3, 1]), True, reads_data="the lengths set the shape"),
    op("aten._pad_packed_sequence", t(4, 3), SIZES, False, 7.0, 4, reads_data="the batch size sets the shape"),
    invalid("gru", t(5, 3), SIZES, t(1, 2, 2), cell(3), *options()[:-1], error="ValueError: add up to 4"),
    invalid("aten._pack_padded_sequence", t(2, 2), given([1, 2]), True, reads_data="lengths", error="ValueError: rise"),
    invalid("rnn_tanh_cell", t(2, 3), t(1, 2), *cell(1), error="ShapeError: hx"),
    invalid("rnn_relu_cell", t(3), t(2), *cell(1), error="ShapeError: input"),
    invalid("gru_cell", t(1, 3), t(1, 2), *cell(4), error="ShapeError: w_ih"),
    invalid("lstm_cell", t(1, 3), [t(1, 2)], *cell(4), error="ValueError: two tensors"),
    invalid("rnn_tanh", t(0, 1, 3), t(1, 1, 2), cell(1), *options(), error="ShapeError: one step"),
    invalid("rnn_relu", t(2, 1, 3), t(1, 1, 2), cell(1), *options(layers=0), error="ValueError: num_layers"),
    invalid("gru", t(2, 1, 3), t(1, 1, 2), cell(3), *options(biases=False), error="ValueError: 2 params"),
    invalid("lstm", t(2, 1, 3), [t(2, 1, 2)] * 2, cell(4), *options(), error="ShapeError: hx"),
]
