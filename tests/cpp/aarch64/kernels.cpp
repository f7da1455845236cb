// Generates every kind of kernel for AArch64, on any host. This program is the library with the two files that touch
// the host replaced: the target is an Arm server, and the loader inspects each object file instead of running it.

#include <atomic>
#include <regex>

#include <gmock/gmock.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/TargetSelect.h>

#include "compiler/harness.h"
#include "cpu/jit/loader.h"
#include "cpu/jit/symbols.h"
#include "cpu/program.h"
#include "primitives/fft.h"

namespace plait {
namespace {

std::atomic<int64_t> inspected_kernels = 0;
std::atomic<int64_t> vector_multiply_adds = 0;

/// FMLA on a 128-bit register, by a vector or by one element of it.
bool is_vector_multiply_add(uint32_t instruction) {
  return (instruction & 0xffa0fc00) == 0x4e20cc00 || (instruction & 0xff80f400) == 0x4f801000;
}

/// SLEEF has the same functions for all 128-bit instruction sets, so the host's library can vouch for a name.
bool can_be_linked(const std::string& symbol) {
  return cpu::find_symbol(symbol) || cpu::find_symbol(std::regex_replace(symbol, std::regex("advsimd$"), "sse2"));
}

}  // namespace

const cpu::Target& cpu::target() {
  static const Target server = [] {
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    return describe_target("aarch64-unknown-linux-gnu", "neoverse-n1", {{"neon", true}});
  }();
  return server;
}

std::vector<cpu::Kernel> cpu::load_kernels(const std::string& object, const std::vector<std::string>& names) {
  const auto file = llvm::cantFail(llvm::object::ObjectFile::createObjectFile({object, "kernels"}));
  EXPECT_EQ(file->getArch(), llvm::Triple::aarch64);
  std::vector<std::string> defined;
  for (const llvm::object::SymbolRef& symbol : file->symbols()) {
    const std::string name = llvm::cantFail(symbol.getName()).str();
    if ((llvm::cantFail(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) != 0) {
      EXPECT_TRUE(can_be_linked(name)) << name;
    } else {
      defined.push_back(name);
    }
  }
  EXPECT_THAT(defined, ::testing::IsSupersetOf(names));
  for (const llvm::object::SectionRef& section : file->sections()) {
    const llvm::StringRef code = section.isText() ? llvm::cantFail(section.getContents()) : "";
    for (size_t offset = 0; offset < code.size(); offset += sizeof(uint32_t)) {
      vector_multiply_adds += is_vector_multiply_add(llvm::support::endian::read32le(code.data() + offset)) ? 1 : 0;
    }
  }
  inspected_kernels += std::ssize(names);
  return std::vector<Kernel>(names.size(), {[](const void* /*words*/) {}});
}

namespace testing {
namespace {

using namespace ir;

Value input(DType dtype, const Shape& shape) {
  Random random(0);
  return capture(random_array(random, {dtype, shape}));
}

/// Both fused and node by node.
void expect_kernels(const Values& results) {
  const int64_t before = inspected_kernels;
  for (const cpu::Fusion fusion : {cpu::Fusion::always, cpu::Fusion::never}) cpu::evaluate(results, {}, fusion);
  EXPECT_GT(inspected_kernels, before);
}

TEST(AArch64, HasThirtyTwoVectorsOfSixteenBytes) {
  EXPECT_EQ(cpu::target().machine.vector_bytes, 16);
  EXPECT_EQ(cpu::target().machine.vector_registers, 32);
}

TEST(AArch64, ElementaryFunctions) {
  for (const DType dtype : {float32, float64, complex64}) {
    const Value x = input(dtype, {100});
    const Value y = input(dtype, {100});
    Values results = {x / y, pow(x, y)};
    for (const auto function :
         {ir::abs, ir::sqrt, ir::exp, ir::expm1, ir::log, ir::log1p, ir::sin, ir::cos, ir::tan, ir::asin, ir::acos,
          ir::atan, ir::sinh, ir::cosh, ir::tanh, ir::asinh, ir::acosh, ir::atanh, ir::logistic}) {
      results.push_back(function(x));
    }
    if (is_floating(dtype)) {
      results = join(results, {erf(x), erfc(x), atan2(x, y), rem(x, y), copysign(x, y), floor(x), round(x)});
    }
    expect_kernels(results);
  }
}

TEST(AArch64, IntegersAndRandomBits) {
  for (const DType dtype : {uint8, int16, int64}) {
    const Value x = input(dtype, {100});
    const Value y = input(dtype, {100});
    expect_kernels({x / y, rem(x, y), pow(x, y), shift_left(x, y) ^ shift_right(x, y), where(x < y, ~x, x * y)});
  }
  expect_kernels({philox(input(int64, {100}), input(int64, {100}))});
}

TEST(AArch64, ConversionsOfEveryDtype) {
  for (int code = 0; code <= static_cast<int>(complex128); ++code) {
    const auto dtype = static_cast<DType>(code);
    const Value x = input(dtype, {100});
    expect_kernels({convert(x + x, float64), convert(x, int32), convert(input(float64, {100}), dtype)});
  }
}

TEST(AArch64, ReductionsGathersAndScatters) {
  const Value x = input(float32, {300, 70});
  const Value index = input(int64, {300});
  expect_kernels({sum(x, {0}), sum(x, {1}), sum(x, {0, 1}), reduce(x, {1}, Combiner::max)});
  expect_kernels({gather(x, index, 0), gather(x, index, 1), scatter(x, index, x, 0, Combiner::add)});
}

TEST(AArch64, Transposes) {
  for (const DType dtype : {uint8, float16, float32, float64}) {
    expect_kernels({transpose(input(dtype, {300, 517}), {1, 0})});
  }
}

TEST(AArch64, FourierTransforms) {
  for (const int64_t length : {1024, 60, 97}) {
    expect_kernels({fourier_transform(input(complex64, {8, length}) * 2, length, Symmetry::none, /*inverse=*/false)});
  }
  expect_kernels({fourier_transform(input(float64, {8, 60}), 60, Symmetry::real_input, /*inverse=*/false)});
}

TEST(AArch64, ProductsUseVectorMultiplyAdds) {
  for (const DType dtype : {float32, float64}) {
    const int64_t before = vector_multiply_adds;
    expect_kernels({matmul(input(dtype, {70, 50}), input(dtype, {50, 67}))});
    EXPECT_GT(vector_multiply_adds, before);
  }
}

void expect_region(const Graph& graph, bool in_lanes) {
  const compiler::Plan plan = plan_for(graph, specialized(2));
  ASSERT_EQ(count_tiles(plan, in_lanes), 1);
  const int64_t before = inspected_kernels;
  Random random(0);
  std::vector<Array> arguments;
  for (const Value& each : graph.parameters()) arguments.push_back(random_array(random, each.type()));
  run(plan, graph, arguments);
  EXPECT_GT(inspected_kernels, before);
}

TEST(AArch64, Tiles) {
  const Value x = parameter({float32, {20000, 48}});
  const Value w = parameter({float32, {48, 48}});
  expect_region({{x, w}, {sum(tanh(matmul(tanh(matmul(x, w)), w)), {0})}}, /*in_lanes=*/false);
}

TEST(AArch64, Lanes) {
  const Value x = parameter({float64, {640, 3}});
  const Value spread = broadcast(sqrt(x), {640, 3, 3}, {0, 2});
  expect_region({{x}, {sum(spread * delta(3, float64), {2}), sum(spread * spread, {1})}}, /*in_lanes=*/true);
}

}  // namespace
}  // namespace testing
}  // namespace plait
