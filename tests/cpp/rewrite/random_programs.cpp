#include <array>
#include <cmath>
#include <map>

#include "primitives/rules.h"
#include "rewrite/algebra/passes.h"
#include "rewrite/cost.h"
#include "rewrite/patterns.h"
#include "rewrite/support.h"

namespace plait::testing {
namespace {

using namespace ir;

enum class Data : uint8_t { ordinary, near_duplicates, not_finite };

/// Grows a program from a few extents, so that axes often match, and favours the linear steps that rewrites pass.
/// Nothing in it turns an infinity into a finite number, since reassociation may turn that infinity into NaN.
class Generator {
 public:
  Generator(uint64_t seed, DType dtype, Data data) : random_(seed), dtype_(dtype), data_(data) {}

  Values plain() {
    Value x = input(shape(pick_int(1, 3)));
    x = grow(x, pick_int(2, 9));
    return ends({x});
  }

  Values per_example_gradients() {
    const Value weight = input({extent(), extent()});
    const Value xs = input(join(shape(pick_int(1, 2)), {weight.shape()[1]}));
    const int64_t steps = pick_int(0, 3);
    return ends(mapped(xs, [&](const Value& x) {
      const Value w = variable(weight);
      Value y = sin(apply_matrix(w, x));
      if (chance(4)) y = y + apply_matrix(w, cos(x));
      if (chance(4)) y = y * total(gather(w, index(shape(1), w.shape()[0]), 0));
      return gradients(total(grow(y, steps)), {w});
    }));
  }

  Values second_derivatives() {
    return of_hessians([&](const Value& hessian) {
      if (chance(5)) return slice(hessian, {0, 0}, {1, 1}, {1, 1}) + slice(hessian, {1, 1}, {1, 1}, {1, 1});
      return chance(3) ? diagonal(hessian, 0, 1) : total(diagonal(hessian, 0, 1));
    });
  }

  Values whole_hessians() {
    return of_hessians(
        [&](const Value& hessian) { return chance(2) ? hessian : total(hessian * input(hessian.shape())); });
  }

  /// A Jacobian by a weight that examples share, or by a matrix of which each row goes its own way: mostly zeros.
  Values sparse_jacobians() {
    const Value weight = variable(input({24, 6}));
    const Value flat = variable(input({pick_int(2, 6) * 6}));
    Value y = sin(apply_matrix(weight, reshape(flat, {flat.shape()[0] / 6, 6})));
    y = grow(select(y > 0, y, 0), pick_int(0, 3));
    y = reshape(y, {numel(y.shape())});
    if (chance(2)) return ends({columns(y, flat)});
    y = slice_axis(y, 0, 0, min(y.shape()[0], 12));
    return ends(mapped(delta(y.shape()[0], dtype_), [&](const Value& unit) { return vjp({weight}, {y}, {unit}); }));
  }

  Values recurrent_gradients() {
    const Value w = variable(input({24, 24}));
    const int64_t steps = pick_int(2, 8);
    return ends(mapped(input(join(shape(pick_int(1, 2)), {24})), [&](Value x) {
      for (int64_t step = 0; step < steps; ++step) {
        x = sin(apply_matrix(w, x) + (chance(3) ? apply_matrix(transpose(w, {1, 0}), x) : x));
      }
      return gradients(total(x), {w});
    }));
  }

  Values parameters;
  std::vector<Array> arguments;

 private:
  static constexpr int64_t kLargest = 12000;

  int64_t pick_int(int64_t low, int64_t high) { return between(random_, low, high); }
  bool chance(int64_t one_in) { return pick_int(1, one_in) == 1; }
  int64_t extent() { return std::array{1, 2, 6, 6, 24, 24, 24}[pick_int(0, 6)]; }
  int64_t axis_of(const Value& x) { return pick_int(0, x.rank() - 1); }
  static int64_t count(const Value& x) { return numel(x.shape()).value(); }

  Shape shape(int64_t rank) {
    Shape extents;
    while (std::ssize(extents) < rank) extents.push_back(extent());
    return extents;
  }

  Ints some_axes(int64_t rank) {
    Ints axes = range(rank);
    std::erase_if(axes, [&](int64_t) { return chance(2); });
    return axes;
  }

  Value argument(Array array) {
    parameters.push_back(parameter({array.dtype, to_shape(array.shape)}));
    arguments.push_back(std::move(array));
    return parameters.back();
  }

  Value input(const Shape& extents) {
    const Array array = random_array(random_, {dtype_, extents});
    if (data_ == Data::not_finite && chance(3)) {
      Scalar(chance(2) ? NAN : INFINITY).store(element(array, pick_int(0, array.numel() - 1)), dtype_);
    }
    if (data_ == Data::near_duplicates && extents.size() > 1) {
      const std::vector<double> all = numbers(array);
      const int64_t row = array.shape.back();
      for (int64_t i = 0; i < array.numel(); ++i) Scalar(all[i % row] + 1e-4 * all[i]).store(element(array, i), dtype_);
    }
    return argument(array);
  }

  Value finite_input(const Shape& extents) { return argument(random_array(random_, {dtype_, extents})); }

  Values of_hessians(const std::function<Value(const Value&)>& use) {
    return mapped(input({pick_int(2, 12), pick_int(2, 6)}), [&](const Value& example) -> Values {
      const Value x = variable(example);
      Value y = x;
      for (int64_t layer = pick_int(1, 3); layer > 0; --layer) {
        y = reshape(y, {numel(y.shape())});
        y = grow(sin(apply_matrix(input({24, y.shape()[0]}), y)), pick_int(0, 2));
      }
      y = total(y);
      return {use(columns(chance(3) ? columns(y, x) : gradients(y, {x})[0], x))};
    });
  }

  /// Some of its entries repeat, and some are out of range.
  Value index(const Shape& extents, Size rows) {
    const Array array = Array::allocate(int64, to_ints(extents));
    for (int64_t i = 0; i < array.numel(); ++i) array.as<int64_t>()[i] = pick_int(-1, rows.value());
    return argument(array);
  }

  /// A value of the shape of `like` that repeats along some axes.
  Value repeating(const Value& like, Value (Generator::*make)(const Shape&)) {
    const Ints axes = some_axes(like.rank());
    return broadcast((this->*make)(pick(like.shape(), axes)), like.shape(), axes);
  }

  /// An earlier value of the same shape, or a new one.
  Value partner(const Value& x) {
    const auto same = std::ranges::find_if(made_, [&](const Value& y) { return y.shape() == x.shape() && chance(2); });
    return same != made_.end() ? *same : repeating(x, &Generator::input);
  }

  static Value apply_matrix(const Value& matrix, const Value& x) {
    const Ints lead = range(x.rank() - 1);
    const Value product = contract(x, range(x.rank()), matrix, {x.rank(), x.rank() - 1}, join(lead, {x.rank()}));
    return product * (1 / std::sqrt(static_cast<double>(x.shape().back().value())));
  }

  /// Contracts `x` with itself or with a new operand, over any axes.
  Value contracted(const Value& x) {
    const Ints left = range(x.rank());
    const Ints shared = some_axes(x.rank());
    Ints right = shared;
    Value y = x;
    if (chance(3)) {
      right = left;
      for (int64_t axis : complement(shared, x.rank())) right[axis] += x.rank();
    } else {
      const Shape own = shape(pick_int(0, 1));
      y = input(join(pick(x.shape(), shared), own));
      right = join(right, shifted(range(std::ssize(own)), x.rank()));
    }
    const Ints summed = pick(shared, some_axes(std::ssize(shared)));
    Ints result = without(either(left, right), summed);
    std::ranges::shuffle(result, random_);
    return contract(x, left, y, right, result) / std::sqrt(rewrite::elements(pick(x.shape(), summed)));
  }

  Value moved(const Value& x) {
    const int64_t axis = axis_of(x);
    const int64_t size = x.shape()[axis].value();
    Shape extents = x.shape();
    switch (pick_int(0, 9)) {
      case 0:
        return move_axis(x, axis, axis_of(x));
      case 1:
        extents[axis] = size % 2 == 0 ? 2 : 1;
        extents.insert(extents.begin() + axis + pick_int(0, 1), size / extents[axis]);
        return reshape(x, extents);
      case 2:
        extents.resize(axis);
        return reshape(x, join(extents, {count(x) / numel(extents)}));
      case 3:
        return size < 2    ? x
               : chance(3) ? flip(x, {axis})
                           : slice_axis(x, axis, pick_int(0, size / 2), pick_int(1, size / 2));
      case 4:
        extents[axis] = 2 * size;
        return update_slice(chance(2) ? zeros({dtype_, extents}) : input(extents), x,
                            placed(Shape(x.rank(), 0), {axis}, {size * pick_int(0, 1)}), Ints(x.rank(), 1));
      case 5:
        return concat({x, partner(x)}, axis);
      case 6:
        return embed_diagonal(x, axis, pick_int(axis + 1, x.rank()));
      case 7:
        return size < 3 ? x : windows(x, {axis}, {3}, {pick_int(1, 2)}, {1});
      case 8:
        extents.insert(extents.begin() + axis, extent());
        return broadcast(x, extents, complement({axis}, x.rank() + 1));
      default:
        for (int64_t other = axis + 1; other < x.rank(); ++other) {
          if (x.shape()[other] == size) return diagonal(x, axis, other);
        }
        return cumulate(x, axis, Combiner::add) / size;
    }
  }

  Value indexed(const Value& x) {
    const int64_t axis = axis_of(x);
    Shape leading(x.shape().begin(), x.shape().begin() + axis);
    if (chance(2)) return gather(x, index(join(leading, shape(pick_int(0, 1))), x.shape()[axis]), axis);
    const Type table{dtype_, placed(x.shape(), {axis}, {48})};
    const Value base = chance(3) ? input(table.shape) : zeros(table);
    return scatter(base, index(join(leading, {x.shape()[axis]}), 48), x, axis, Combiner::add);
  }

  Value averaged(const Value& x) {
    const Ints axes = some_axes(x.rank());
    return sum(x, axes) / std::sqrt(rewrite::elements(pick(x.shape(), axes)));
  }

  Value step(const Value& x) {
    const int64_t kind = pick_int(0, 15);
    if (kind == 0) return sin(x);
    if (kind == 1) return chance(2) ? -x : x * 0.5;
    if (kind == 2) return chance(2) ? x + partner(x) : x - partner(x);
    if (kind == 3) return x * partner(x);
    if (kind == 4) return chance(2) ? x * x : x / (2 + repeating(x, &Generator::finite_input));
    if (kind == 5) {
      const Value mask = repeating(x, &Generator::finite_input) > 0;
      return chance(2) ? where(mask, x, zeros(x.type())) : select(mask, chance(2) ? partner(x) : full_like(x, 0), x);
    }
    if (kind < 9 || x.rank() == 0) return contracted(x);
    if (kind < 11) return averaged(x);
    return kind == 11 ? indexed(x) : moved(x);
  }

  Value grow(Value x, int64_t steps) {
    while (steps > 0) {
      const Value next = step(x);
      if (count(next) > std::max(kLargest, count(x)) || next.rank() > 5) continue;
      made_.push_back(std::exchange(x, next));
      --steps;
    }
    return x;
  }

  /// One or two uses of each of `values`, most of which are sums.
  Values ends(const Values& values) {
    made_.clear();
    Values results;
    for (const Value& x : values) {
      for (int64_t uses = pick_int(1, 2); uses > 0; --uses) {
        const Value y = grow(x, pick_int(0, 2));
        const Value z = averaged(chance(2) ? y * y : y);
        results.push_back(z.rank() > 1 && chance(2) ? move_axis(z, 0, 1) : z);
      }
    }
    return results;
  }

  Random random_;
  DType dtype_;
  Data data_;
  Values made_;
};

bool has_structural_zeros(const Graph& graph) {
  return std::ranges::any_of(
      graph.nodes(), [](const Node* node) { return rewrite::is_any(*node, {&kZeros, &kDelta, &kEmbedDiagonal}); });
}

::testing::AssertionResult agree(const std::vector<Array>& actual, const std::vector<Array>& expected, bool may_heal) {
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::vector<double> ours = numbers(actual[i]);
    const std::vector<double> theirs = numbers(expected[i]);
    double scale = 1;
    for (double number : theirs) scale = std::isfinite(number) ? std::max(scale, std::abs(number)) : scale;
    const double tolerance = scale * (expected[i].dtype == float32 ? 1e-4 : 1e-11);
    if (actual[i].shape != expected[i].shape) return ::testing::AssertionFailure() << "the shape of result " << i;
    for (size_t j = 0; j < theirs.size(); ++j) {
      if (std::isfinite(theirs[j]) ? std::abs(ours[j] - theirs[j]) <= tolerance : may_heal || !std::isfinite(ours[j]))
        continue;
      return ::testing::AssertionFailure()
             << "result " << i << " has " << ours[j] << " for " << theirs[j] << " at " << j;
    }
  }
  return ::testing::AssertionSuccess();
}

using Pass = void (*)(rewrite::Editor&);
constexpr std::array kPasses = {
    rewrite::narrow_to_diagonals, rewrite::narrow_to_slices, rewrite::transpose_inner_products,
    rewrite::merge_products,      rewrite::sum_early,        rewrite::split_concatenations,
    rewrite::keep_factored,       rewrite::collect_factors};

/// Compares the simplifier, each pass after it, and the whole pipeline with running a program as it is. Each of
/// `expected` has to change some of the programs.
void fuzz(Values (Generator::*build)(), uint64_t seeds, std::initializer_list<Pass> expected) {
  std::map<Pass, int> changes;
  // `--gtest_random_seed=n` moves on to the n-th block of seeds.
  const uint64_t first = seeds * GTEST_FLAG_GET(random_seed);
  for (uint64_t seed = first; seed < first + seeds; ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed, seed % 2 == 0 ? float32 : float64, static_cast<Data>(seed % 3));
    const Values results = (generator.*build)();
    const Graph graph(generator.parameters, results);
    const std::vector<Array> reference = interpret(graph, generator.arguments);
    int refusals = 0;
    auto matches = [&](const Graph& rewritten) {
      verify(rewritten);
      try {
        return agree(interpret(rewritten, generator.arguments), reference, has_structural_zeros(graph));
      } catch (const rewrite::ShortcutFailed&) {
        ++refusals;
        return ::testing::AssertionSuccess();
      }
    };

    rewrite::Simplifier simplify;
    rewrite::Editor editor(simplify(graph), simplify, rewrite::Shortcuts::sums);
    ASSERT_TRUE(matches(editor.graph())) << to_string(graph) << to_string(editor.graph());
    const double plain_cost = rewrite::cost(editor.graph());
    for (const Pass pass : kPasses) {
      const Graph before = editor.graph();
      pass(editor);
      if (!editor.commit()) continue;
      ++changes[pass];
      ASSERT_TRUE(matches(editor.graph())) << to_string(before) << to_string(editor.graph());
    }
    // As a back end would, it goes down the levels until no shortcut fails.
    for (const auto shortcuts : {rewrite::Shortcuts::sums, rewrite::Shortcuts::products, rewrite::Shortcuts::none}) {
      refusals = 0;
      const Graph best = optimized(graph, shortcuts);
      ASSERT_TRUE(matches(best)) << to_string(editor.graph()) << to_string(best);
      EXPECT_LE(rewrite::cost(best), plain_cost) << to_string(graph) << to_string(best);
      if (refusals == 0) break;
    }
    EXPECT_EQ(refusals, 0);
  }
  for (const Pass pass : expected) EXPECT_GE(changes[pass], 3) << std::ranges::find(kPasses, pass) - kPasses.begin();
}

TEST(RandomPrograms, OfAnyPrimitives) {
  fuzz(&Generator::plain, 400,
       {rewrite::narrow_to_slices, rewrite::sum_early, rewrite::split_concatenations, rewrite::keep_factored});
}

TEST(RandomPrograms, OfPerExampleGradients) { fuzz(&Generator::per_example_gradients, 150, {rewrite::keep_factored}); }

TEST(RandomPrograms, OfWholeHessians) { fuzz(&Generator::whole_hessians, 40, {rewrite::transpose_inner_products}); }

TEST(RandomPrograms, OfSparseJacobians) { fuzz(&Generator::sparse_jacobians, 40, {}); }

TEST(RandomPrograms, OfRecurrentGradients) { fuzz(&Generator::recurrent_gradients, 30, {rewrite::merge_products}); }

TEST(RandomPrograms, OfSecondDerivatives) {
  fuzz(&Generator::second_derivatives, 60,
       {rewrite::narrow_to_diagonals, rewrite::narrow_to_slices, rewrite::transpose_inner_products,
        rewrite::collect_factors});
}

}  // namespace
}  // namespace plait::testing
