#include <thread>

#include "core/axes.h"
#include "tensor_matchers.h"

namespace plait::test {
namespace {

Tensor counting(const Shape& shape) { return reshape(arange(numel(shape), float64), shape); }

/// Runs `body` eagerly and under a transform, where views and writes take another path.
void both_ways(const std::function<void()>& body) {
  body();
  functionalize([&] {
    body();
    return Tensors();
  })();
}

TEST(Tensor, SharesAnArraysMemory) {
  const Array array = Array::allocate(float64, {2});
  fill_(Tensor(array), 3);
  EXPECT_EQ(array.as<double>()[1], 3);
  EXPECT_EQ(Tensor(array)[1].array().as<double>(), array.as<double>() + 1);
}

TEST(Tensor, ReportsPyTorchsLayout) {
  const Tensor whole = counting({2, 3, 4});  // In memory: `view` takes a computed tensor in any order of axes.
  both_ways([&] {
    const Tensor part = slice(transpose(whole, 0, 2), 0, 1, 4, 2);
    EXPECT_EQ(to_ints(part.shape()), (Ints{2, 3, 2}));
    EXPECT_EQ(to_ints(part.strides()), (Ints{2, 4, 12}));
    EXPECT_EQ(part.storage_offset().value(), 1);
    EXPECT_FALSE(part.is_contiguous());
    EXPECT_THAT([&] { reshape_view(part, {12}); }, testing::Throws<Error>());
    EXPECT_EQ(to_ints(reshape_view(narrow(counting({2, 3, 4}), 2, 0, 2), {6, 2}).strides()), (Ints{4, 1}));
  });
}

TEST(Tensor, RejectsBadReads) {
  EXPECT_THAT([] { counting({2}).item(); }, Fails<ValueError>("one element"));
  EXPECT_THAT([] { counting({2})[2]; }, Fails<IndexError>("index 2 is out of bounds"));
  EXPECT_THAT([] { counting({2}).size(1); }, Fails<IndexError>("dimension 1"));
  EXPECT_THAT([] { sin(Tensor()); }, Fails<ValueError>("an undefined one"));
}

TEST(Tensor, PrintsAsPyTorchDoes) {
  EXPECT_EQ(to_string(tensor({{1.5, -2.0}, {3.0, 40.0}})), "tensor([[ 1.5000, -2.0000],\n        [ 3.0000, 40.0000]])");
  EXPECT_EQ(to_string(arange(2000)), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])");
  EXPECT_EQ(to_string(doubles(2.0)), "tensor(2., dtype=float64)");
  EXPECT_EQ(to_string(zeros({0, 3})), "tensor([], size=[0, 3])");
  vmap([](const Tensor& x) {
    EXPECT_EQ(to_string(x), "tensor(traced f64[3])");
    return x;
  })(counting({2, 3}));
}

TEST(Writes, ReachEveryAlias) {
  both_ways([] {
    const Tensor base = counting({2, 3});
    const Tensor row = base[1];
    mT(base)[2] *= 10;
    fill_(diagonal(base), -1);
    EXPECT_THAT(base, Holds({-1, 1, 20, 3, -1, 50}));
    EXPECT_THAT(row, Holds({3, -1, 50}));
  });
}

TEST(Writes, PassThroughViewsThatRepeatElements) {
  both_ways([] {
    const Tensor base = counting({4});
    fill_(unfold(base, 0, 2, 1)[1], 9);
    expand(base, {3, 4})[0][3] += 1;
    EXPECT_THAT(base, Holds({0, 9, 9, 4}));
    EXPECT_THAT([&] { expand(base, {2, 4}) += 1; }, Fails<ValueError>("share one memory location"));
  });
}

TEST(Writes, ReachThePartsOfComplexNumbers) {
  both_ways([] {
    const Tensor z = complex(counting({2}), counting({2}));
    imag(z)[0] += 5;
    EXPECT_THAT(view_as_real(z), Holds({0, 5, 1, 1}));
  });
}

TEST(Writes, ReadTheOldElementsOfAnOverlappingSource) {
  both_ways([] {
    const Tensor x = counting({4});
    copy_(slice(x, 0, 1), slice(x, 0, 0, 3));
    EXPECT_THAT(x, Holds({0, 0, 1, 2}));
  });
}

TEST(Writes, FillStridedMemoryOfAnySize) {
  for (const int64_t rows : {2, 700}) {
    const Tensor target = zeros({3, rows}, float64);
    copy_(mT(target), counting({rows, 3}));
    EXPECT_THAT(target, Equals(mT(counting({rows, 3}))));
  }
}

TEST(Writes, DoNotHappenIfACheckFails) {
  const Tensor x = tensor({4, 6});
  EXPECT_THAT([&] { index_put_(x, {tensor({0, 7})}, 1); }, Fails<IndexError>("7"));
  EXPECT_THAT(x, Holds({4, 6}));
}

TEST(Writes, NeedATensor) {
  EXPECT_THAT([] { Tensor(1.0) += 1; }, Fails<TypeError>("bare number"));
}

TEST(Writes, RecordAConstantNumberOfNodesEach) {
  const auto length_for = [](int count) {
    const std::string graph = trace(
        [&](const Tensor& x) {
          Tensor out = zeros_like(x);
          for (int i = 0; i < count; ++i) copy_(out[i], x[i] * 2);
          return out;
        },
        counting({count}));
    return std::ranges::count(graph, '\n');
  };
  EXPECT_EQ(length_for(300) - length_for(200), length_for(200) - length_for(100));
}

TEST(EagerOperators, TellApartCallsThatLookAlike) {
  const Tensor a = counting({2, 2});
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_THAT(a - a, Holds({0, 0, 0, 0}));
    EXPECT_THAT(a - mT(a), Holds({0, -1, 1, 0}));
    EXPECT_THAT(a - clone(a * 2), Holds({0, -1, -2, -3}));
    EXPECT_THAT(sub(a, a, 2), Holds({0, -1, -2, -3}));
    EXPECT_THAT(a * 3, Holds({0, 3, 6, 9}));
    EXPECT_THAT(sign(1 / (a[1] * -0.0)) + sign(1 / (a[1] * 0.0)), Holds({0, 0}));
    EXPECT_THAT(sum(a, 0) * sum(a, 1), Holds({2, 20}));
    EXPECT_EQ((arange(2) * 1).dtype(), int64);
    EXPECT_EQ((arange(2) + 1.0).dtype(), float32);
    set_default_dtype(float64);
    EXPECT_EQ((arange(2) + 1.0).dtype(), float64);
    set_default_dtype(float32);
  }
}

TEST(Views, MayFormALongChain) {
  const auto last = [](Tensor x) {
    while (x.size(0) > 1) x = narrow(x, 0, 1, x.size(0) - 1);
    return x.storage_offset().value();
  };
  both_ways([&] { EXPECT_EQ(last(zeros({50001})), 50000); });
}

TEST(Tensor, MayBeCapturedByTransformsOnManyThreads) {
  const Tensor weights = doubles({1, 2});
  const auto gradient = grad([&](const Tensor& x) { return sum(weights * x * x); });
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      for (int turn = 0; turn < 20; ++turn) EXPECT_THAT(gradient(full({2}, i, float64)), Holds({2.0 * i, 4.0 * i}));
    });
  }
}

}  // namespace
}  // namespace plait::test
