#include <gmock/gmock.h>

#include "plait/plait.h"

namespace plait {
namespace {

using ::testing::ElementsAre;

Tensor numbers(const std::vector<double>& elements) { return tensor(elements); }

struct Account {
  Tensor balance, paid;
  auto tie() { return std::tie(balance, paid); }
};

TEST(ControlFlow, ScanCarriesAStructAndStacksItsResults) {
  auto history = [](const Tensor& rate) {
    auto step = [&](const Account& account, const Tensor& payment) {
      return std::pair(Account{account.balance * rate + payment, account.paid + payment}, account.balance);
    };
    return scan(step, Account{zeros_like(rate), zeros_like(rate)}, numbers({1, 2, 3}));
  };
  const auto [last, balances] = history(numbers({2})[0]);
  EXPECT_EQ(last.balance.item<double>(), 11);
  EXPECT_EQ(last.paid.item<double>(), 6);
  EXPECT_THAT(balances.to_vector<double>(), ElementsAre(0, 1, 4));

  auto slopes = compile(vmap(grad([&](const Tensor& rate) { return history(rate).first.balance; })));
  EXPECT_THAT(slopes(numbers({1, 2})).to_vector<double>(), ElementsAre(4, 6));  // Of rate² + 2 rate + 3.
}

TEST(ControlFlow, ScanCountsStepsWithoutSequences) {
  auto step = [](const Tensor& x, std::tuple<>) { return std::pair(2 * x, std::tuple()); };
  EXPECT_THAT(scan(step, numbers({1}), std::tuple(), {.length = 5}).first.to_vector<double>(), ElementsAre(32));
}

TEST(ControlFlow, CondAndWhileLoopChooseByExample) {
  auto collatz_steps = [](const Tensor& start) {
    auto step = [](const Tensors& state) {
      const Tensor& n = state[0];
      return Tensors{cond(n % 2 == 0, [&] { return floor_divide(n, 2); }, [&] { return 3 * n + 1; }), state[1] + 1};
    };
    return while_loop([](const Tensors& state) { return state[0] != 1; }, step, Tensors{start, zeros_like(start)})[1];
  };
  const Tensor starts = tensor({1, 6, 27});
  EXPECT_THAT(vmap(collatz_steps)(starts).to_vector<int>(), ElementsAre(0, 8, 111));
  EXPECT_THAT(compile(vmap(collatz_steps))(starts).to_vector<int>(), ElementsAre(0, 8, 111));
}

TEST(ControlFlow, CheckpointKeepsTheGradient) {
  auto cubed = checkpoint([](const Tensor& x) { return sum(x * x * x); });
  EXPECT_THAT(grad(cubed)(numbers({1, 2})).to_vector<double>(), ElementsAre(3, 12));
}

TEST(ControlFlow, OnlyTensorsMayChange) {
  const Tensor x = numbers({1});
  EXPECT_THROW(cond(x > 0, [&] { return Tensors{x}; }, [&] { return Tensors{x, x}; }), ValueError);
  auto counts_in_an_int = [](const std::pair<Tensor, int>& state) {
    return std::pair(state.first - 1, state.second + 1);
  };
  EXPECT_THROW(while_loop([](const auto& state) { return state.first > 0; }, counts_in_an_int, std::pair(x, 0)),
               ValueError);
}

}  // namespace
}  // namespace plait
