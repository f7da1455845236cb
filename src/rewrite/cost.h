#pragma once

#include "ir/graph.h"

// What the algebra compares graphs by. It knows no machine: the unit is one float32 multiply-add inside a matrix
// product, and the other figures are round ratios to that.

namespace plait::rewrite {

/// The number of elements, with estimates for symbols.
double elements(const Shape& shape);

/// A contraction as `batch` products of a `rows` by `depth` matrix and a `depth` by `columns` one.
struct Product {
  double batch = 1;
  double rows = 1;
  double columns = 1;
  double depth = 1;
};

double cost(const Product& product, DType dtype);
/// One operation on each of `count` elements, in a loop that it shares with its neighbours.
double streaming_cost(double count, DType dtype);
double cost(const ir::Node& node);
double cost(const ir::Graph& graph);

}  // namespace plait::rewrite
