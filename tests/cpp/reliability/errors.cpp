#include <cmath>

#include "core/interrupt.h"
#include "core/limits.h"
#include "core/symbols.h"
#include "tensor/operation.h"
#include "tensor_matchers.h"

namespace plait::test {
namespace {

using Unary = std::function<Tensor(const Tensor&)>;
using testing::AllOf;

std::string here(int line) { return "errors.cpp:" + std::to_string(line); }

struct Mistake {};

/// Each makes a function of a vector, with a 0-d result, from another.
std::vector<std::function<Unary(const Unary&)>> wrappers() {
  return {
      [](const Unary& f) -> Unary { return [=](const Tensor& x) { return sum(grad(f)(x)); }; },
      [](const Unary& f) -> Unary { return [=](const Tensor& x) { return sum(jacfwd(f)(x)); }; },
      [](const Unary& f) -> Unary { return [=](const Tensor& x) { return sum(vmap(f)(unsqueeze(x, 0))); }; },
      [](const Unary& f) -> Unary { return compile(f, {{{0, "n"}}}); },
      [](const Unary& f) -> Unary { return functionalize(f); },
      [](const Unary& f) -> Unary {
        return [=](const Tensor& x) { return cond(sum(x) > 0, [&] { return f(clone(x)); }, [&] { return sum(x); }); };
      },
      [](const Unary& f) -> Unary {
        const auto step = [=](const Tensor& x, std::tuple<>) { return std::pair(x, f(clone(x))); };
        return [=](const Tensor& x) { return sum(scan(step, x, std::tuple(), {.length = 2}).second); };
      },
  };
}

void expect_no_state() {
  EXPECT_FALSE(is_recording());
  EXPECT_TRUE(is_grad_enabled());
  EXPECT_EQ(Nesting::depth(), 0);
  EXPECT_EQ(GuardScope::current(), nullptr);
  EXPECT_EQ(ErrorContext::name(), "");
  EXPECT_THAT([] { ir::EffectScope::record(value_of(1)); }, Fails<TraceError>("nothing is being traced"));
}

TEST(Exceptions, LeaveNothingBehindAtAnyDepth) {
  const Tensor x = doubles({1, 2});
  const Tensor captured = doubles({5});
  const Unary fails = [&](const Tensor& argument) -> Tensor {
    const NoGrad constants;
    zero_(argument);
    zero_(captured);
    throw Mistake();
  };
  for (const auto& outer : wrappers()) {
    for (const auto& middle : wrappers()) {
      for (const auto& inner : wrappers()) {
        EXPECT_THROW(outer(middle(inner(fails)))(x), Mistake);
        expect_no_state();
      }
    }
  }
  EXPECT_THAT(x, Holds({1, 2}));
  EXPECT_THAT(captured, Holds({5}));
}

TEST(Exceptions, OneThatIsCaughtInsideATransformUndoesOnlyItsOwnCall) {
  const Unary fails = [](const Tensor& argument) -> Tensor {
    zero_(argument);
    throw Mistake();
  };
  for (const auto& inner : wrappers()) {
    const auto recovers = [&](const Tensor& x) {
      const Tensor y = x * x;
      EXPECT_THROW(inner(functionalize(fails))(y), Mistake);
      return sum(y);
    };
    EXPECT_THAT(grad(recovers)(doubles({1, 2})), Holds({2, 4}));
  }
}

TEST(Exceptions, AnInterruptStopsARunawayLoop) {
  const auto forever = compile(vmap([](const Tensor& start) {
    return while_loop([](const Tensor& x) { return x > 0; }, [](const Tensor& x) { return x + 1; }, start);
  }));
  EXPECT_THAT(forever(doubles({-1, -2})), Holds({-1, -2}));
  const Tensor starts = doubles({-1, 1});
  set_interrupt_check([] { throw Mistake(); });
  EXPECT_THROW(forever(starts), Mistake);
  set_interrupt_check(nullptr);
  expect_no_state();
  EXPECT_THAT(forever(doubles({-3, -4})), Holds({-3, -4}));
}

TEST(Escapes, KeepTheirValueWhenTheCallFails) {
  const Tensor x = doubles({1, 2});
  Tensor escaped;
  const auto fails = [&](const Tensor& argument) -> Tensor {
    escaped = argument * 10;
    throw Mistake();
  };
  EXPECT_THROW(grad(fails)(x), Mistake);
  zero_(x);
  EXPECT_THAT(escaped, Holds({10, 20}));
}

TEST(Escapes, HaveTheirValueOrSayWhyNot) {
  const Tensor captured = doubles({1, 2});
  Tensor of_argument;
  Tensor of_captured;
  const auto leaks = [&](const Tensor& x) {
    of_argument = x * 10;
    of_captured = captured * 10;
    return sum(x);
  };
  grad(leaks)(doubles({3}));
  EXPECT_THAT(of_argument + 1, Holds({31}));
  vmap(leaks)(doubles({3, 4}));
  EXPECT_THAT([&] { return of_argument + 1; }, Fails<TraceError>("vmap"));
  compile(leaks)(doubles({3}));
  EXPECT_THAT([&] { return of_argument.item(); }, Fails<TraceError>("compile"));
  zero_(captured);
  EXPECT_THAT(of_captured, Holds({10, 20}));
}

TEST(CompiledErrors, NameTheOperatorAndTheLine) {
  constexpr int kFirstLine = __LINE__;
  const auto read = compile([](const Tensor& x, const Tensor& i) { return sum(index_select(x, 0, i)); });
  const auto solve = compile(vmap([](const Tensor& a) { return sum(linalg::inv(a)); }));
  const auto divide = compile([](const Tensor& a, const Tensor& b) { return sum(a % b); });
  EXPECT_THAT([&] { read(doubles({1}), tensor({3})); },
              AllOf(Fails<IndexError>("index_select: "), Fails<IndexError>(here(kFirstLine + 1))));
  EXPECT_THAT([&] { solve(zeros({2, 2, 2})); },
              AllOf(Fails<LinAlgError>("inv: "), Fails<LinAlgError>(here(kFirstLine + 2))));
  EXPECT_THAT([&] { divide(tensor({1}), tensor({0})); }, Fails<ZeroDivisionError>(here(kFirstLine + 3)));
}

TEST(CompiledErrors, OfAnOperatorThatNoUsersLineCallsNameTheRunningCall) {
  const auto invert = compile(vmap(linalg::inv));
  EXPECT_THAT([&] { invert(zeros({2, 2, 2})); }, Fails<LinAlgError>(here(__LINE__)));
}

TEST(CompiledErrors, NameTheLineUnderADerivativeInALoopAndInAnExpression) {
  constexpr int kFirstLine = __LINE__;
  const auto pick = [](const Tensor& x, const Tensor& i) { return take(x, i); };
  const auto step = [](const Tensor& x, const Tensor& i) { return std::pair(x + take(x, i), i); };
  const auto walk = [&](const Tensor& x, const Tensor& places) { return scan(step, x, places).first; };
  EXPECT_THAT([&] { compile(grad(pick))(doubles({1}), tensor(3)); }, Fails<IndexError>(here(kFirstLine + 1)));
  EXPECT_THAT([&] { compile(walk)(doubles({1}), tensor({0, 3})); }, Fails<IndexError>(here(kFirstLine + 2)));
}

TEST(Guards, NameTheLineThatMadeThem) {
  constexpr int kLine = __LINE__ + 1;
  const auto fixed = [](const Tensors& inputs) { return Tensors{reshape(inputs[0], {2, 2})}; };
  const Tensors inputs{ones({4})};
  EXPECT_THAT(flat::Compiled(fixed, inputs, {{{0, "n"}}}).explain(inputs), testing::HasSubstr(here(kLine)));
}

TEST(DebugNans, NamesTheFirstOperationThatMakesOne) {
  constexpr int kLine = __LINE__ + 2;
  const auto function = [](const Tensor& x) {
    const Tensor root = sqrt(x - 2);
    return sum(root * log(x - 3));
  };
  const auto compiled = compile(function);
  const Tensor x = doubles({4, 1});
  EXPECT_TRUE(std::isnan(compiled(x).item<double>()));
  {
    const DebugNans watch;
    for (const Unary& each : {Unary(function), Unary(compiled), Unary(vmap(function))}) {
      EXPECT_THAT([&] { each(x); }, AllOf(Fails<FloatingPointError>("sqrt made a NaN in sqrt(-1"),
                                          Fails<FloatingPointError>(here(kLine))));
    }
    EXPECT_THAT(compiled(doubles({4, 4})), Holds({0}));
  }
  EXPECT_TRUE(std::isnan(compiled(x).item<double>()));
}

TEST(DebugNans, NamesTheOperationWhoseDerivativeMakesOne) {
  constexpr int kLine = __LINE__ + 2;
  const auto function = [](const Tensor& x) {
    const Tensor root = sqrt(x);
    return sum(root * root);
  };
  const DebugNans watch;
  EXPECT_THAT([&] { grad(function)(doubles({1, 0})); },
              AllOf(Fails<FloatingPointError>("the derivative of sqrt"), Fails<FloatingPointError>(here(kLine))));
}

TEST(ReadOnlyArrays, RefuseWritesThroughEveryPath) {
  Array array = doubles({1, 2}).array();
  const auto clear = [](const Tensor& x) { return sum(zero_(x)); };
  const auto compiled = compile(clear);
  compiled(doubles({3, 4}));
  array.read_only = true;
  const Tensor x(array);
  const auto refused = Fails<ValueError>("read-only");
  EXPECT_THAT([&] { clear(x); }, refused);
  EXPECT_THAT([&] { clear(x[0]); }, refused);
  EXPECT_THAT([&] { copy_(x, doubles({3, 4})); }, refused);
  EXPECT_THAT([&] { compiled(x); }, refused);
  EXPECT_THAT([&] { vmap(clear)(x); }, refused);
  EXPECT_THAT([&] { grad(clear)(x); }, refused);
  EXPECT_THAT(x, Holds({1, 2}));
  EXPECT_THAT(zero_(clone(x)), Holds({0, 0}));
}

}  // namespace
}  // namespace plait::test
