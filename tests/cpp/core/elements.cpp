#include <cmath>
#include <random>
#include <thread>

#include <gmock/gmock.h>

#include "core/axes.h"
#include "core/hash.h"
#include "core/pool.h"
#include "core/require.h"
#include "plait/core/array.h"
#include "plait/core/scalar.h"

namespace plait {
namespace {

TEST(DType, PromotesAsPyTorchDoes) {
  EXPECT_EQ(promote_types(uint8, int8), int16);
  EXPECT_EQ(promote_types(int64, float16), float16);
  EXPECT_EQ(promote_types(bfloat16, float16), float32);
  EXPECT_EQ(promote_types(complex64, float64), complex128);
  EXPECT_EQ(promote_types(bool_, uint8), uint8);
}

TEST(Scalar, EveryHalfPrecisionNumberSurvivesARoundTrip) {
  for (DType dtype : {float16, bfloat16}) {
    for (int pattern = 0; pattern < 1 << 16; ++pattern) {
      auto bits = static_cast<uint16_t>(pattern);
      Scalar number = Scalar::load(&bits, dtype);
      if (std::isnan(number.to_double())) continue;
      number.store(&bits, dtype);
      ASSERT_EQ(bits, pattern);
    }
  }
}

TEST(Scalar, RoundsOnceToTheNearestEven) {
  auto half = [](double x) { return Scalar(x).rounded_to(float16).to_double(); };
  EXPECT_EQ(half(2049), 2048);
  EXPECT_EQ(half(2051), 2052);
  EXPECT_EQ(half(2049 + 1e-9), 2050);
  EXPECT_EQ(half(65519), 65504);
  EXPECT_EQ(half(65520), INFINITY);
  EXPECT_EQ(half(0x1p-25), 0);
  EXPECT_EQ(half(0x1.1p-25), 0x1p-24);
  EXPECT_TRUE(std::isnan(half(NAN)));
}

TEST(Scalar, ConvertsToIntegersWithoutUndefinedCases) {
  EXPECT_EQ(Scalar(-2.9).to_int(), -2);
  EXPECT_EQ(Scalar(NAN).to_int(), 0);
  EXPECT_EQ(Scalar(1e300).to_int(), std::numeric_limits<int64_t>::max());
  EXPECT_EQ(Scalar(300).rounded_to(uint8).to_int(), 44);
  EXPECT_EQ(Scalar((int64_t{1} << 62) + 1).rounded_to(int64).to_int(), (int64_t{1} << 62) + 1);
}

TEST(Scalar, IdentityComparesKindAndBits) {
  EXPECT_TRUE(identical(Scalar(NAN), Scalar(NAN)));
  EXPECT_FALSE(identical(Scalar(0.0), Scalar(-0.0)));
  EXPECT_FALSE(identical(Scalar(1), Scalar(1.0)));
  EXPECT_EQ(to_string(Scalar(1.0)), "1.0");
}

TEST(Array, RejectsImpossibleShapes) {
  EXPECT_THROW(Array::allocate(float32, {2, -1}), ShapeError);
  EXPECT_THROW(Array::allocate(float64, {int64_t{1} << 61}), ShapeError);
  EXPECT_THROW(Array::allocate(uint8, {int64_t{1} << 60}), MemoryError);
  EXPECT_TRUE(Array::allocate(float32, {3, 0}).is_contiguous());
}

TEST(Pool, AlignsAndReusesBuffers) {
  for (int64_t bytes : {0, 1, 2049, 100'000, 3'000'000}) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(allocate_buffer(bytes).get()) % kBufferAlignment, 0);
  }
  const std::byte* first = allocate_buffer(5'000'000).get();
  EXPECT_EQ(allocate_buffer(5'000'000).get(), first);
}

TEST(Pool, NeverLendsOneBufferTwice) {
  static constexpr int64_t kBytes = 4096;
  auto fill_and_check = [](std::byte mark) {
    for (int i = 0; i < 500; ++i) {
      std::shared_ptr<std::byte> buffer = allocate_buffer(kBytes);
      std::fill_n(buffer.get(), kBytes, mark);
      ASSERT_EQ(std::count(buffer.get(), buffer.get() + kBytes, mark), kBytes);
    }
  };
  std::jthread other(fill_and_check, std::byte{1});
  fill_and_check(std::byte{2});
}

TEST(Hash, SeesWhereOneItemEndsAndTheNextBegins) {
  auto hash = [](const auto& a, const auto& b) {
    HashBuilder builder;
    builder.add(a);
    builder.add(b);
    return builder.finish();
  };
  EXPECT_EQ(hash("ab", "c"), hash("ab", "c"));
  EXPECT_NE(hash("ab", "c"), hash("a", "bc"));
  EXPECT_NE(hash(Ints{1, 2}, Ints{3}), hash(Ints{1}, Ints{2, 3}));
}

TEST(Errors, NameTheOutermostOperatorAndKeepArgumentsAsText) {
  ErrorContext outer("outer");
  ErrorContext inner("inner");
  EXPECT_THAT([] { require<ValueError>(false, "got {} and {}", "{}", Shape{2, 3}); },
              testing::ThrowsMessage<ValueError>(testing::StrEq("outer: got {} and [2, 3]")));
}

}  // namespace
}  // namespace plait
