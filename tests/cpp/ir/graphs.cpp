#include <gmock/gmock.h>

#include "ir/graph.h"
#include "plait/core/error.h"
#include "primitives/builder.h"

namespace plait::ir {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const Type kVector{float32, {3}};

std::vector<std::string_view> names(const Nodes& nodes) {
  std::vector<std::string_view> all;
  for (const Node* node : nodes) all.push_back(node->primitive().name);
  return all;
}

Graph graph_of(const Types& types, const Function& function) { return *trace(types, function).graph; }

TEST(Graph, HoldsEachNeededNodeOnceInProgramOrder) {
  Value x = parameter(kVector);
  Value shared = sin(x);
  Value unused = exp(shared);
  Value first = cos(shared);
  Graph graph({x}, {shared * first});
  EXPECT_THAT(names(graph.nodes()), ElementsAre("sin", "cos", "mul"));
  EXPECT_EQ(count_uses(graph).at(shared.id()), 2);
  EXPECT_THAT(names(nodes_between({shared}, {unused, sqrt(x)})), ElementsAre("exp"));
}

TEST(Graph, CapturesOuterValuesButKeepsConstantsInside) {
  Value outer = exp(parameter(kVector));
  auto [graph, captured] = trace({kVector}, [&](const Values& x) { return Values{x[0] * sin(outer) + 1}; });
  verify(*graph);
  ASSERT_EQ(captured.size(), 1);
  EXPECT_TRUE(captured[0].is(kSin));
  EXPECT_EQ(graph->parameters().size(), 2);
  EXPECT_THAT(names(graph->nodes()), ElementsAre("literal", "broadcast", "mul", "add"));
}

TEST(Graph, KeepsEffectsThatNoResultNeeds) {
  Graph graph = graph_of({kVector}, [](const Values& x) {
    check(x[0] > 0, Failure::value, "first");
    check(x[0] < 1, Failure::value, "second");
    return x;
  });
  Graph copy = rebuild(graph, reapply);
  verify(copy);
  ASSERT_EQ(copy.effects().size(), 2);
  EXPECT_EQ(copy.effects()[1].node()[attr::message], "second");
  EXPECT_THROW(call(graph, {parameter(kVector)}), TraceError);
}

TEST(Graph, HashSeesStructureTypesAndAttributesAlone) {
  auto hash = [](const Type& type, double number, bool swapped = false) {
    return graph_of({type, type}, [&](const Values& x) { return Values{x[swapped] - x[!swapped] * number}; }).hash();
  };
  EXPECT_EQ(hash(kVector, 0.0), hash(kVector, 0.0));
  EXPECT_NE(hash(kVector, 0.0), hash(kVector, -0.0));
  EXPECT_NE(hash(kVector, 0.0), hash(kVector, 0.0, /*swapped=*/true));
  EXPECT_NE(hash(kVector, 0.0), hash({float64, {3}}, 0.0));
  EXPECT_NE(hash(kVector, 0.0), hash({float32, {Size::symbol("n")}}, 0.0));
}

TEST(Graph, BindingSymbolsEqualsTracingAtThoseSizes) {
  auto function = [](const Values& x) { return Values{reshape(x[0], {numel(x[0].shape())})}; };
  Size n = Size::symbol("n");
  Graph bound = substitute(graph_of({{float32, {n, 2}}}, function), {{n, 5}});
  verify(bound);
  EXPECT_EQ(bound.hash(), graph_of({{float32, {5, 2}}}, function).hash());
}

TEST(Graph, WalksAndReleasesALongChainWithoutRecursion) {
  constexpr int kLength = 100'000;
  Value x = parameter(kVector);
  Value y = x;
  for (int i = 0; i < kLength; ++i) y = sin(y);
  EXPECT_EQ(Graph({x}, {std::exchange(y, {})}).nodes().size(), kLength);
}

TEST(Verifier, NamesWhatIsWrong) {
  auto rejects = [](const Graph& graph, const char* reason) {
    EXPECT_THAT([&] { verify(graph); }, ThrowsMessage<Error>(HasSubstr(reason)));
  };
  Value x = parameter(kVector);
  rejects(Graph({}, {sin(x)}), "not its own");
  rejects(Graph({x, x}, {x}), "listed twice");
  rejects(Graph({x}, {{std::make_shared<Node>(kSin, Values{x}, Attributes{}, Types{{float64, {3}}}), 0}}), "infers");
  EffectScope scope;
  check(x > 0, Failure::value, "positive");
  rejects(Graph({x}, scope.effects()), "effects");
}

TEST(Printer, NumbersValuesAndQuotesText) {
  Graph graph = graph_of({{float64, {Size::symbol("n"), 2}}}, [](const Values& x) { return Values{sin(x[0])}; });
  EXPECT_EQ(to_string(graph), "graph(%0: f64[n,2]) {\n  %1: f64[n,2] = sin(%0)\n  return %1\n}");
  Graph checked = graph_of({{bool_, {}}}, [](const Values& x) {
    check(x[0], Failure::value, "a \"b\"\nc");
    return Values{};
  });
  EXPECT_THAT(to_string(checked), HasSubstr(R"(message="a \"b\"\nc")"));
}

TEST(Node, RejectsNullInputsAndTooManyDimensions) {
  EXPECT_THROW(ir::apply(kSin, {Value()}), Error);
  EXPECT_THROW(parameter({float32, Shape(kMaxRank + 1, 1)}), ShapeError);
}

}  // namespace
}  // namespace plait::ir
