#include <array>
#include <limits>

#include <dlpack/dlpack.h>

#include "tensor_matchers.h"

namespace plait::test {
namespace {

TEST(FromMemory, EachSideSeesTheOthersWrites) {
  std::array<double, 4> numbers{1, 2, 3, 4};
  const Tensor x = from_memory(numbers.data(), {2, 2});
  numbers[0] = 10;
  EXPECT_THAT(sum(x, 1), Holds({12, 7}));
  copy_(x[1], x[1] * 2);
  EXPECT_THAT(numbers, testing::ElementsAre(10, 2, 6, 8));
}

TEST(FromMemory, StridesMayBeTransposedNegativeOrZero) {
  std::array<float, 6> numbers{0, 1, 2, 3, 4, 5};
  EXPECT_THAT(from_memory(numbers.data(), {3, 2}, {.strides = Ints{1, 3}}) + 1, Holds({1, 4, 2, 5, 3, 6}));
  EXPECT_THAT(from_memory(&numbers.back(), {3}, {.strides = Ints{-2}}) + 1, Holds({6, 4, 2}));
  EXPECT_THAT(from_memory(&numbers[2], {2, 2}, {.strides = Ints{0, 1}}) + 1, Holds({3, 4, 3, 4}));
  EXPECT_THAT(from_memory(&numbers[4], {}) + 1, Holds({5}));
  EXPECT_THAT(sum(from_memory(nullptr, float32, {0, 3}), 0), Holds({0, 0, 0}));
}

TEST(FromMemory, ReleasesOnceAfterTheLastView) {
  std::array<double, 4> numbers{};
  int releases = 0;
  Tensor view;
  {
    const Tensor x = from_memory(numbers.data(), {2, 2}, {.release = [&] { ++releases; }});
    view = x[1];
    EXPECT_THAT(grad([](const Tensor& y) { return sum(exp(y)); })(x), Holds({1, 1, 1, 1}));
  }
  EXPECT_EQ(releases, 0);
  view = Tensor();
  EXPECT_EQ(releases, 1);
}

TEST(FromMemory, RefusesALayoutThatCannotBeAndStillReleases) {
  std::array<double, 4> numbers{};
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  int releases = 0;
  const auto wrap = [&](void* data, const Ints& shape, const std::optional<Ints>& strides = {}) {
    return [=, &releases] { from_memory(data, float64, shape, {strides, [&] { ++releases; }}); };
  };
  EXPECT_THAT(wrap(numbers.data(), {-1}), Fails<ShapeError>("from_memory: the shape [-1] has a negative size"));
  EXPECT_THAT(wrap(numbers.data(), {kHuge, 2}), Fails<ShapeError>("too large"));
  EXPECT_THAT(wrap(numbers.data(), Ints(65, 1)), Fails<ShapeError>("at most 64 dimensions"));
  EXPECT_THAT(wrap(numbers.data(), {2, 2}, Ints{1}), Fails<ShapeError>("cannot have the strides [1]"));
  EXPECT_THAT(wrap(numbers.data(), {2}, Ints{kHuge}), Fails<ShapeError>("beyond any memory"));
  EXPECT_THAT(wrap(nullptr, {2}), Fails<TypeError>("no memory"));
  EXPECT_THAT(wrap(reinterpret_cast<char*>(numbers.data()) + 4, {2}), Fails<ValueError>("not aligned"));
  EXPECT_EQ(releases, 7);
}

TEST(FromMemory, NothingWritesToConstMemory) {
  static constexpr std::array<double, 4> kNumbers{1, 2, 3, 4};  // A write would fault.
  const Tensor x = from_memory(kNumbers.data(), {2, 2});
  const auto doubled = [](const Tensor& y) { return copy_(y, y * 2); };
  const auto compiled = compile(doubled);
  compiled(clone(x));
  const auto refuses = Fails<ValueError>("read-only");
  EXPECT_THAT([&] { doubled(x); }, refuses);
  EXPECT_THAT([&] { doubled(transpose(x, 0, 1)[0]); }, refuses);
  EXPECT_THAT([&] { copy_(x, clone(x)); }, refuses);
  EXPECT_THAT([&] { vmap(doubled)(x); }, refuses);
  EXPECT_THAT([&] { compiled(x); }, refuses);
  EXPECT_THAT(doubled(clone(x)), Holds({2, 4, 6, 8}));
}

TEST(DLPack, DescribesAViewAndKeepsItAlive) {
  DLManagedTensor* const managed = to_unversioned_dlpack(transpose(reshape(arange(6, int16), {2, 3}), 0, 1)[1]);
  const DLTensor& described = managed->dl_tensor;
  EXPECT_EQ(described.device.device_type, kDLCPU);
  EXPECT_EQ(described.dtype.code, kDLInt);
  EXPECT_EQ(described.dtype.bits, 16);
  ASSERT_EQ(described.ndim, 1);
  EXPECT_EQ(described.shape[0], 2);
  EXPECT_EQ(static_cast<int16_t*>(described.data)[described.strides[0]], 4);
  managed->deleter(managed);
}

struct Foreign {
  std::array<float, 5> numbers{0, 1, 2, 3, 4};
  std::array<int64_t, 2> shape{2, 2};
  int deletions = 0;
  DLManagedTensor managed{{numbers.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, sizeof(float)},
                          this,
                          [](DLManagedTensor* self) { ++static_cast<Foreign*>(self->manager_ctx)->deletions; }};
};

TEST(DLPack, TakesAnOffsetAndAbsentStrides) {
  Foreign foreign;
  {
    const Tensor x = from_dlpack(&foreign.managed);
    EXPECT_THAT(x[1], Holds({3, 4}));
    EXPECT_EQ(foreign.deletions, 0);
  }
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, DeletesWhatItRefuses) {
  const auto expect_refusal = [](void (*spoil)(DLTensor&), const std::string& cause) {
    Foreign foreign;
    spoil(foreign.managed.dl_tensor);
    EXPECT_THAT([&] { from_dlpack(&foreign.managed); }, Fails<Error>(cause));
    EXPECT_EQ(foreign.deletions, 1);
  };
  expect_refusal([](DLTensor& tensor) { tensor.device.device_type = kDLCUDA; }, "device type 2");
  expect_refusal([](DLTensor& tensor) { tensor.dtype.code = kDLUInt; }, "uint32");
  expect_refusal([](DLTensor& tensor) { tensor.dtype.lanes = 4; }, "4 lanes");
  expect_refusal([](DLTensor& tensor) { tensor.ndim = -1; }, "but got -1");
  expect_refusal([](DLTensor& tensor) { tensor.byte_offset = 1; }, "not aligned");
}

TEST(DLPack, ARoundTripSharesMemoryInEveryDtype) {
  for (int code = 0; code <= static_cast<int>(complex128); ++code) {
    const Tensor x = zeros({3, 2}, static_cast<DType>(code));
    for (const Tensor& y : {from_dlpack(to_dlpack(x)), from_dlpack(to_unversioned_dlpack(x))}) {
      EXPECT_EQ(y.dtype(), x.dtype());
      EXPECT_EQ(y.array().data, x.array().data);
    }
  }
}

TEST(DLPack, ReadOnlyMemoryStaysSo) {
  const double number = 1;
  const Tensor x = from_memory(&number, {});
  EXPECT_THAT([&] { copy_(from_dlpack(to_dlpack(x)), 2); }, Fails<ValueError>("read-only"));
  EXPECT_THAT([&] { to_unversioned_dlpack(x); }, Fails<ValueError>("read-only"));
}

}  // namespace
}  // namespace plait::test
