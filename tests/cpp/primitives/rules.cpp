#include "transforms/numerics.h"

// Each structural primitive's rules, alone and in random chains.

namespace plait::ir::testing {
namespace {

const Ints kShape{4, 4};

Value indices(const Numbers& numbers) { return convert(data(numbers), int64); }
Value spread(const Value& x, int64_t axis) { return broadcast(x, to_shape(kShape), {axis}); }

/// Linear maps from `kShape` to itself.
const std::vector<Map>& linear_maps() {
  static const Value matrix = random_data(kShape);
  static const std::vector<Map> maps{
      [](const Value& x) { return transpose(x, {1, 0}); },
      [](const Value& x) { return flip(x, {0}); },
      [](const Value& x) { return reshape(transpose(reshape(x, {2, 4, 2}), {2, 1, 0}), {4, 4}); },
      [](const Value& x) { return pad(slice(x, {1, 0}, {2, 2}, {1, 2}), {0, 1}, {2, 1}, 0); },
      [](const Value& x) { return update_slice(x, slice_axis(x, 1, 0, 2), {0, 1}, {1, 2}); },
      [](const Value& x) { return concat({slice_axis(x, 0, 3, 1), slice_axis(x, 0, 0, 3)}, 0); },
      [](const Value& x) { return embed_diagonal(diagonal(x, 0, 1), 0, 1); },
      [](const Value& x) { return spread(row(x, 2), 0); },
      [](const Value& x) { return spread(sum(x, {1}), 1); },
      [](const Value& x) { return cumulate(x, 1, Combiner::add); },
      [](const Value& x) { return reshape(windows(x, {1}, {2}, {1}, {2}), {4, 4}); },
      [](const Value& x) { return pad(fold(reshape(x, {4, 2, 2}), {4, 3}, {1}, {1}, {1}), {0, 1}, {0, 0}, 0); },
      [](const Value& x) { return gather(x, indices({3, 0, 0, 2}), 0); },
      [](const Value& x) { return take_along(x, convert(abs(matrix) * 4, int64), 1); },
      [](const Value& x) { return scatter(x, indices({1, 1}), slice_axis(x, 0, 2, 2), 0, Combiner::add); },
      [](const Value& x) { return scatter(x, indices({1, 1}), slice_axis(x, 0, 2, 2), 0, Combiner::replace); },
      [](const Value& x) { return contract(x, {0, 1}, matrix, {1, 2}, {0, 2}); },
      [](const Value& x) { return where(matrix > 0, x, flip(x, {1})); },
      [](const Value& x) { return x * matrix - flip(x, {0, 1}); },
  };
  return maps;
}

TEST(Rules, HoldForEachStructuralPrimitive) {
  for (size_t i = 0; i < linear_maps().size(); ++i) {
    SCOPED_TRACE(i);
    ASSERT_EQ(to_ints(linear_maps()[i](random_data(kShape)).shape()), kShape);
    expect_transforms_hold([&](const Value& x) { return sin(linear_maps()[i](sin(x))); }, kShape);
  }
}

// The square roots of some elements are NaN. Every result that one of them reaches is discarded, so the gradient is
// that of the same selection on clean data.
TEST(Rules, CarryMasksThroughRandomChains) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 150; ++trial) {
    Ints chain(1 + trial % 3);
    for (int64_t& link : chain) link = static_cast<int64_t>(random() % linear_maps().size());
    SCOPED_TRACE(::testing::PrintToString(chain));
    auto apply_chain = [&](Value x) {
      for (int64_t link : chain) x = linear_maps()[link](x);
      return x;
    };
    Numbers elements(product(kShape), 4);
    elements[random() % elements.size()] = -1;
    const Value x = data(elements, kShape);
    const Value kept = is_finite(apply_chain(sqrt(x)));

    const Map selected = [&](const Value& at) { return where(kept, apply_chain(sqrt(at)), 0); };
    const Numbers expected = numbers_of(gradient(selected)(abs(x)));
    EXPECT_THAT(numbers_of(gradient(selected)(x)), is_near(expected));
    EXPECT_THAT(numbers_of(row(gradient(mapped(selected))(with_batch_axis(x, false, 2)), 1)), is_near(expected));
  }
}

TEST(Rules, RejectInputsThatDoNotFit) {
  const Value x = random_data({2, 3});
  EXPECT_THROW(x + random_data({2}), ShapeError);
  EXPECT_THROW(x + convert(x, float32), TypeError);
  EXPECT_THROW(sin(convert(x, int64)), TypeError);
  EXPECT_THROW(where(x, x, x), TypeError);
  EXPECT_THROW(reshape(x, {4}), ShapeError);
  EXPECT_THROW(transpose(x, {0, 0}), ValueError);
  EXPECT_THROW(slice_axis(x, 1, 2, 2), IndexError);
  EXPECT_THROW(sum(x, {2}), IndexError);
  EXPECT_THROW(concat({x, random_data({2, 2})}, 0), ShapeError);
  EXPECT_THROW(diagonal(x, 0, 1), ShapeError);
  EXPECT_THROW(contract(x, {0, 1}, x, {1, 2}, {0, 2}), ShapeError);
  EXPECT_THROW(gather(x, x, 0), TypeError);
}

}  // namespace
}  // namespace plait::ir::testing
