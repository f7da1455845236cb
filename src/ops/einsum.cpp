#include "ops/contraction.h"
#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "plait/ops/products.h"
#include "tensor/views.h"

namespace plait {
namespace {

using ir::Indexed;
using ir::Value;

/// A letter's label is its code. Those of the dimensions under "..." follow, counted from the last.
constexpr int64_t kFirstEllipsisLabel = 128;

void require_equal_sizes(const Shape& shape, int64_t first, int64_t second) {
  require<ShapeError>(shape[first] == shape[second],
                      "dimensions {} and {} of shape {} share a subscript, but not a size", first, second, shape);
}

void take_diagonals(Indexed& factor) {
  for (int64_t axis = std::ssize(factor.labels) - 1; axis > 0; --axis) {
    const int64_t first = position(factor.labels, factor.labels[axis]);
    if (first == axis) continue;
    require_equal_sizes(factor.value.shape(), first, axis);
    factor = {diagonal(factor.value, first, axis), omit(factor.labels, {axis})};
  }
}

/// Removes the axes of size 1 whose label has another size elsewhere.
void drop_broadcast_axes(Indexed& factor, const std::vector<Indexed>& factors) {
  const Shape shape = factor.value.shape();
  Ints dropped;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    for (const Indexed& other : factors) {
      const int64_t twin = position(other.labels, factor.labels[axis]);
      if (twin < 0 || ir::is_one(other.value.shape()[twin])) continue;
      const Size size = other.value.shape()[twin];
      if (!ir::is_one(shape[axis]) && shape[axis] == size) continue;
      require<ShapeError>(shape[axis] == 1 || size == 1,
                          "the shapes {} and {} do not broadcast: the sizes {} and {} meet", shape, other.value.shape(),
                          shape[axis], size);
      if (shape[axis] == 1) dropped.push_back(axis);
    }
  }
  factor = {reshape(factor.value, omit(shape, dropped)), omit(factor.labels, dropped)};
}

/// One operand's subscripts, or the result's.
struct Term {
  Ints letters;
  /// How many letters come before "...".
  std::optional<int64_t> ellipsis;

  explicit Term(std::string_view source) {
    for (size_t at = 0; at < source.size(); ++at) {
      const char letter = source[at];
      if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
        letters.push_back(letter);
      } else if (letter != ' ') {
        require<ValueError>(!ellipsis && source.substr(at).starts_with("..."),
                            "expected letters and at most one '...' in the subscripts '{}'", source);
        ellipsis = std::ssize(letters);
        at += 2;
      }
    }
  }

  /// With `hidden` dimensions under "...".
  Ints labels(int64_t hidden) const {
    Ints all = letters;
    for (int64_t i = 0; ellipsis && i < hidden; ++i) all.insert(all.begin() + *ellipsis, kFirstEllipsisLabel + i);
    return all;
  }
};

std::vector<std::string_view> split_at_commas(std::string_view source) {
  std::vector<std::string_view> pieces;
  for (size_t comma = source.find(','); comma != std::string_view::npos; comma = source.find(',')) {
    pieces.push_back(source.substr(0, comma));
    source.remove_prefix(comma + 1);
  }
  pieces.push_back(source);
  return pieces;
}

/// "...", then the letters that occur once, in order.
Term implicit_result(const Ints& letters) {
  Term result("...");
  for (int64_t letter : letters) {
    if (std::ranges::count(letters, letter) == 1) result.letters.push_back(letter);
  }
  std::ranges::sort(result.letters);
  return result;
}

/// What is left of `einsum` if nothing is multiplied or summed: a view.
Tensor rearranged(Tensor x, Ints labels, const Ints& result) {
  for (const int64_t label : result) {
    while (std::ranges::count(labels, label) > 1) {
      const int64_t first = position(labels, label);
      const int64_t second = position(omit(labels, {first}), label) + 1;
      require_equal_sizes(x.shape(), first, second);
      x = view::diagonal(x, 0, first, second);
      labels = join(omit(labels, {first, second}), {label});
    }
  }
  Ints order;
  for (const int64_t label : result) order.push_back(position(labels, label));
  return view::transpose(x, order);
}

}  // namespace

Value sum_of_products(std::vector<Indexed> factors, const Ints& result) {
  for (Indexed& factor : factors) take_diagonals(factor);
  for (Indexed& factor : factors) drop_broadcast_axes(factor, factors);

  Indexed product = factors[0];
  for (size_t i = 1; i < factors.size(); ++i) {
    Ints later = result;
    for (size_t j = i + 1; j < factors.size(); ++j) later = join(later, factors[j].labels);
    const Ints kept = i + 1 == factors.size() ? result : both(either(product.labels, factors[i].labels), later);
    product = ir::multiply(product, factors[i], kept);
  }
  return arranged(sum_except(product, result), result);
}

Tensor einsum(std::string_view equation, const Tensors& operands) {
  if (!is_recording()) return eagerly("einsum", &einsum, equation, operands);
  return operation("einsum", [&] {
    const size_t arrow = equation.find("->");
    const std::vector<std::string_view> sources = split_at_commas(equation.substr(0, arrow));
    require<ValueError>(sources.size() == operands.size(), "'{}' names {} operands, but got {}", equation,
                        sources.size(), operands.size());
    const DType dtype = result_type(operands);
    // With one contraction or none, nothing is rounded in between.
    const DType working = operands.size() > 2 ? compute_dtype(dtype) : dtype;

    std::vector<Indexed> factors;
    Ints letters;
    int64_t most_hidden = 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Term term(sources[i]);
      const int64_t hidden = operands[i].dim() - std::ssize(term.letters);
      require<ShapeError>(term.ellipsis ? hidden >= 0 : hidden == 0,
                          "the subscripts '{}' do not fit operand {} of shape {}", sources[i], i, operands[i].shape());
      factors.push_back({value_as(operands[i], working), term.labels(hidden)});
      letters = join(letters, term.letters);
      most_hidden = std::max(most_hidden, hidden);
    }

    const Term result = arrow == std::string_view::npos ? implicit_result(letters) : Term(equation.substr(arrow + 2));
    for (int64_t letter : result.letters) {
      require<ValueError>(contains(letters, letter), "no operand of '{}' has the result's subscript {}", equation,
                          static_cast<char>(letter));
      require<ValueError>(std::ranges::count(result.letters, letter) == 1,
                          "the result of '{}' repeats the subscript {}", equation, static_cast<char>(letter));
    }
    const Ints kept = result.labels(most_hidden);
    const auto is_kept = [&](int64_t label) { return contains(kept, label); };
    if (factors.size() == 1 && std::ranges::all_of(factors[0].labels, is_kept)) {
      return rearranged(operands[0], factors[0].labels, kept);
    }
    if (factors.size() == 1 && !is_inexact(dtype)) {  // A plain sum, which is taken in int64.
      return tensor_of(sum_of_products({{value_as(operands[0], int64), factors[0].labels}}, kept));
    }
    return tensor_of(convert(sum_of_products(std::move(factors), kept), dtype));
  });
}

namespace {

const registry::Family kEinsum("Products", {{"einsum(equation, *operands)", &einsum}});

}  // namespace
}  // namespace plait
