// What only C++ callers reach. The values of the operators are tested from Python, against PyTorch.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ops/define.h"
#include "plait/core/error.h"
#include "plait/ops/ops.h"

namespace plait {
namespace {

using registry::Argument;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Assignment, RebindsAVariableAndWritesThroughATemporary) {
  const Tensor x = zeros({2, 2});
  Tensor row = x[0];
  row = ones({2});
  x[1] = 5;
  index(x, {Slice{}, 0}) = 2 * row;
  EXPECT_EQ(x.to_vector<float>(), (std::vector<float>{2, 0, 2, 5}));
}

TEST(Operators, SymbolsMixTensorsAndNumbers) {
  const Tensor x = tensor({1, 2, 3});
  EXPECT_THAT((-(2 * x - 1) / 2 + x % 2).to_vector<double>(), ElementsAre(0.5, -1.5, -1.5));
  EXPECT_THAT((((x > 1) & ~(x >= 3)) | (x == 1)).to_vector<bool>(), ElementsAre(true, true, false));
  EXPECT_THAT((((x < 2) ^ (x <= 2)) != false).to_vector<bool>(), ElementsAre(false, true, false));
}

TEST(Operators, CompoundAssignmentWritesThroughViews) {
  const Tensor x = ones({2, 2});
  x[0] += 3;
  x[0] -= 1;
  x[1] *= 8;
  t(x)[0] /= 2;
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(1.5, 3, 4, 8));
}

TEST(Operators, IndexTakesEveryKindOfItem) {
  const Tensor x = reshape(arange(24), {2, 3, 4});
  const Tensor picked = index(x, {-1, Slice{1}, new_axis, ellipsis, tensor({3, 0})});
  EXPECT_EQ(to_string(picked.shape()), "[2, 1, 2]");
  EXPECT_THAT(picked.to_vector<int64_t>(), ElementsAre(19, 16, 23, 20));
}

TEST(Operators, TheDefaultDtypeSetsThePrecisionOfNumbers) {
  set_default_dtype(float64);
  const std::vector<DType> dtypes{zeros({1}).dtype(), (arange(2) / 2).dtype(), (arange(2) * 0.5).dtype(),
                                  tensor(std::complex<double>(0, 1)).dtype()};
  set_default_dtype(float32);
  EXPECT_THAT(dtypes, ElementsAre(float64, float64, float64, complex128));
  EXPECT_THROW(set_default_dtype(int32), TypeError);
}

TEST(Registry, SpreadsAVariadicListAndFillsDefaults) {
  const Argument result = registry::find("zeros")->call({{Scalar(2)}, {Size(3)}});
  EXPECT_EQ(to_string(result.as<Tensor>().shape()), "[2, 3]");
  EXPECT_EQ(result.as<Tensor>().dtype(), float32);
  EXPECT_EQ(registry::find("no_such_operator"), nullptr);
}

TEST(Registry, GivesTheReasonForEachOverload) {
  auto call = [] { registry::find("max")->call({{ones({2})}, {std::string("{}")}}); };
  EXPECT_THAT(call, ThrowsMessage<TypeError>(HasSubstr("expected dim to be int, but got '{}' in max(input, dim")));
  EXPECT_THAT(call, ThrowsMessage<TypeError>(HasSubstr("expected other to be Tensor")));
}

TEST(Registry, RejectsASignatureThatDoesNotFitItsFunction) {
  for (const char* signature : {"f(input, other)", "f()", "f(input='text')", "f(input=nothing)"}) {
    auto define = [&] { registry::Family("Tests", {{signature, &neg}}); };
    EXPECT_THAT(define, ThrowsMessage<ValueError>(HasSubstr(signature)));
  }
}

}  // namespace
}  // namespace plait
