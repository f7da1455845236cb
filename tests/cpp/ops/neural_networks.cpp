// The values are in the operator table. These check what only C++ has: its defaults and its argument types.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "plait/core/error.h"
#include "plait/ops/ops.h"

namespace plait {
namespace {

using testing::ElementsAre;

TEST(NeuralNetworks, ConvolutionsTakeEveryKindOfPadding) {
  const Tensor image = ones({1, 2, 3});
  const Tensor kernel = ones({1, 1, 2, 2});
  EXPECT_THAT(conv2d(image, kernel).to_vector<float>(), ElementsAre(4, 4));
  EXPECT_THAT(conv2d(image, kernel, {}, 2, 0).to_vector<float>(), ElementsAre(4));
  EXPECT_THAT(conv2d(image, kernel, {}, 1, {0, 1}).to_vector<float>(), ElementsAre(2, 4, 4, 2));
  EXPECT_THAT(conv2d(image, kernel, {}, 1, "same").to_vector<float>(), ElementsAre(4, 4, 2, 2, 2, 1));
  EXPECT_THROW(conv2d(image, kernel, {}, 1, "full"), ValueError);
}

TEST(NeuralNetworks, PoolingTakesMissingStridesAndSizes) {
  const Tensor image = reshape(arange(8, float32), {1, 2, 4});
  EXPECT_THAT(max_pool2d(image, 2).to_vector<float>(), ElementsAre(5, 7));
  EXPECT_THAT(adaptive_avg_pool2d(image, {std::nullopt, 1}).to_vector<float>(), ElementsAre(1.5, 5.5));
}

TEST(NeuralNetworks, RecurrentLayersTakeNamedOptions) {
  const Tensor one = ones({1, 1});
  const auto [outputs, state] =
      rnn_relu(ones({1, 3, 1}), zeros({1, 1, 1}), {one, one}, {.has_biases = false, .batch_first = true});
  EXPECT_THAT(outputs.to_vector<float>(), ElementsAre(1, 2, 3));
  EXPECT_EQ(state.item<float>(), 3);
}

}  // namespace
}  // namespace plait
