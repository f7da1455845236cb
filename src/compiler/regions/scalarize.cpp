#include "compiler/regions/scalarize.h"

#include <unordered_set>

#include "compiler/cost.h"
#include "compiler/regions/scalar_algebra.h"
#include "compiler/view.h"
#include "primitives/builder.h"

namespace plait::compiler {
namespace {

using namespace ir;
using Term = ScalarAlgebra::Term;
/// A value's elements in row-major order.
using Terms = std::vector<Term>;
constexpr Term kZero = ScalarAlgebra::kZero;

/// What one node may visit, most of it structural zeros where it comes near this.
constexpr double kLargestNode = 1 << 16;
/// These bound the time that unrolling takes, and that LLVM takes afterwards.
constexpr double kMostVisits = 1 << 21;
constexpr double kLongestProgram = 48'000;
/// Where nothing folds, longer straight-line code is no faster than loops.
constexpr double kMostDenseOperations = 16'000;

/// How many elements a node visits, where its indices are constant.
double visits(const Node& node) {
  double count = cost::elements(node.types()[0]);
  if (node.is(kContract)) return count * cost::depth(node);
  if (is_view(node)) return count;
  for (const Value& input : node.inputs()) count = std::max(count, cost::elements(input.type()));
  return count;
}

/// How many operations `graph` takes on values that hold no structural zeros, where nothing is going to fold.
double dense_operations(const Graph& graph) {
  std::unordered_set<int64_t> sparse;
  double count = 0;
  for (const Node* node : graph.nodes()) {
    auto is_sparse = [&](const Value& input) { return sparse.contains(input.id()); };
    if (node->is(kZeros) || node->is(kEmbedDiagonal) || node->is(kCapture) || node->is(kIota) ||
        std::any_of(node->inputs().begin(), node->inputs().end(), is_sparse)) {
      sparse.insert(node->id());
    } else if (node->primitive().elementwise || node->is(kContract)) {
      count += visits(*node);
    }
  }
  return count;
}

/// A view of `shape` whose addresses are row-major positions.
View positions(const Shape& shape) { return View::row_major(int64, shape); }

Terms pick_at(const Terms& terms, const View& view) { return pick(terms, addresses_of(view)); }

class Scalarizer {
 public:
  explicit Scalarizer(double longest) : longest_(std::min(longest, kLongestProgram)) {}

  std::optional<ScalarProgram> run(const Graph& graph) {
    double all_visits = 0;
    for (const Node* node : graph.nodes()) {
      if (!can_scalarize(*node, 1) || depends_on_sizes(*node)) return std::nullopt;
      all_visits += visits(*node);
    }
    if (all_visits > kMostVisits || dense_operations(graph) > std::min(longest_, kMostDenseOperations))
      return std::nullopt;
    for (int input = 0; input < std::ssize(graph.parameters()); ++input) {
      const Value& parameter = graph.parameters()[input];
      if (is_symbolic(parameter.shape()) || cost::elements(parameter.type()) > kLargestNode) return std::nullopt;
      Terms& terms = values_[parameter.id()];
      for (int64_t i = 0; i < count(parameter); ++i) terms.push_back(algebra_.load(input, i, parameter.dtype()));
    }
    for (const Node* node : graph.nodes()) {
      values_[node->id()] = unroll(*node);
      if (is_exhausted()) return std::nullopt;
    }
    ScalarProgram program = linearized(graph.results());
    return static_cast<double>(program.size()) <= longest_ ? std::optional(std::move(program)) : std::nullopt;
  }

 private:
  static int64_t count(const Value& value) { return numel(value.shape()).value(); }
  /// Some terms turn out to be dead, hence the margin.
  bool is_exhausted() const { return static_cast<double>(algebra_.terms().size()) > 1.5 * longest_; }
  const Terms& input(const Node& node, size_t i) const { return values_.at(node.inputs()[i].id()); }

  Terms unroll(const Node& node) {
    const Value result = node.output();
    const View whole = positions(result.shape());
    if (is_view(node)) return pick_at(input(node, 0), *view_through(node, positions(node.input(0).shape())));
    if (node.inputs().empty()) return leaf(node);
    if (node.primitive().elementwise) return elementwise(node);
    if (node.is(kReduce)) {
      const Ints& axes = node[attr::axes];
      const View rows =
          transposed(positions(node.input(0).shape()), join(complement(axes, node.input(0).rank()), axes));
      return reduce_rows(pick_at(input(node, 0), rows), result, node[attr::combiner]);
    }
    if (node.is(kContract)) return contract(node);
    if (node.is(kGather) || node.is(kScatter)) return index(node);
    if (node.is(kCumulate)) return cumulate(node);

    Terms terms = node.is(kUpdateSlice) ? input(node, 0) : Terms(count(result), kZero);
    auto write = [&](const View& target, const Terms& source, Combiner combiner) {
      const Ints addresses = addresses_of(target);
      for (size_t i = 0; i < addresses.size(); ++i) {
        terms[addresses[i]] = combine(combiner, terms[addresses[i]], source[i], result.dtype());
      }
    };
    if (node.is(kUpdateSlice)) {
      const View part = sliced(whole, node[attr::starts], node.input(1).shape(), node[attr::steps]);
      write(part, input(node, 1), node[attr::combiner]);
    } else if (node.is(kEmbedDiagonal)) {
      write(diagonal(whole, node[attr::axes][0], node[attr::axes][1]), input(node, 0), Combiner::replace);
    } else if (node.is(kFold)) {
      write(windows(whole, node.input(0).shape(), node[attr::axes], node[attr::steps], node[attr::dilations]),
            input(node, 0), Combiner::add);
    } else {
      int64_t start = 0;
      for (size_t i = 0; i < node.inputs().size(); ++i) {
        const int64_t size = node.inputs()[i].shape()[node[attr::axis]].value();
        write(sliced(whole, node[attr::axis], start, size), input(node, i), Combiner::replace);
        start += size;
      }
    }
    return terms;
  }

  Terms leaf(const Node& node) {
    const DType dtype = node.types()[0].dtype;
    if (node.is(kLiteral)) return {algebra_.constant(node[attr::number], dtype)};
    Terms terms(count(node.output()), kZero);
    if (node.is(kIota)) {
      for (int64_t i = 0; i < std::ssize(terms); ++i) terms[i] = algebra_.constant(i, dtype);
    } else if (node.is(kCapture)) {
      const Array& array = captured_array(node);
      const Ints addresses = addresses_of({.shape = to_shape(array.shape), .strides = to_shape(array.strides)});
      for (size_t i = 0; i < terms.size(); ++i) {
        terms[i] = algebra_.constant(Scalar::load(array.data.get() + addresses[i] * itemsize(dtype), dtype), dtype);
      }
    }
    return terms;
  }

  Terms elementwise(const Node& node) {
    std::vector<const Terms*> inputs;
    for (size_t i = 0; i < node.inputs().size(); ++i) inputs.push_back(&input(node, i));
    Terms terms(inputs[0]->size());
    for (size_t i = 0; i < terms.size(); ++i) {
      std::array<Term, 3> operands{};
      for (size_t j = 0; j < inputs.size(); ++j) operands[j] = (*inputs[j])[i];
      terms[i] = algebra_.apply(node.primitive(), node.types()[0].dtype, operands, static_cast<int>(inputs.size()),
                                node.inputs().back().dtype());
    }
    return terms;
  }

  Term combine(Combiner combiner, Term before, Term next, DType dtype) {
    return combiner == Combiner::replace ? next : algebra_.apply(elementwise_of(combiner), dtype, before, next);
  }

  /// Combines each of the equal runs of `terms` that stand for one element of `result`. Short chains, in which
  /// products fuse with sums, are then combined in pairs, which keeps long sums accurate.
  Terms reduce_rows(const Terms& terms, const Value& result, Combiner combiner) {
    constexpr size_t kLongestChain = 16;
    const DType dtype = result.dtype();
    Terms totals(count(result), algebra_.constant(identity_of(combiner, dtype), dtype));
    for (size_t i = 0; i < totals.size() && !terms.empty(); ++i) {
      const auto length = static_cast<int64_t>(terms.size() / totals.size());
      Terms row(terms.begin() + length * i, terms.begin() + length * (i + 1));
      if (combiner == Combiner::add) std::erase(row, kZero);
      for (size_t chain = kLongestChain; row.size() > 1; chain = 2) {
        for (size_t j = 0; j < row.size(); ++j) {
          row[j / chain] = j % chain == 0 ? row[j] : combine(combiner, row[j / chain], row[j], dtype);
        }
        row.resize((row.size() + chain - 1) / chain);
      }
      totals[i] = row.empty() ? kZero : row[0];
    }
    return totals;
  }

  Terms contract(const Node& node) {
    const Ints& left = node[attr::left];
    Ints labels = node[attr::result];
    Shape space = node.types()[0].shape;
    for (size_t axis = 0; axis < left.size(); ++axis) {
      if (contains(labels, left[axis])) continue;
      labels.push_back(left[axis]);
      space.push_back(node.input(0).shape()[axis]);
    }
    auto spread = [&](int operand, const Ints& own) {
      Ints axes;
      for (int64_t label : own) axes.push_back(position(labels, label));
      return pick_at(input(node, operand), broadcast(positions(node.input(operand).shape()), space, axes));
    };
    Terms products = spread(0, left);
    const Terms factors = spread(1, node[attr::right]);
    for (size_t i = 0; i < products.size(); ++i)
      products[i] = algebra_.apply(kMul, node.types()[0].dtype, products[i], factors[i]);
    return reduce_rows(products, node.output(), Combiner::add);
  }

  Terms cumulate(const Node& node) {
    const View whole = positions(node.types()[0].shape);
    const int64_t axis = node[attr::axis];
    Terms terms = input(node, 0);
    for (int64_t i : addresses_of(sliced(whole, axis, 1, whole.shape[axis] - 1))) {
      terms[i] = combine(node[attr::combiner], terms[i - whole.strides[axis].value()], terms[i], node.types()[0].dtype);
    }
    return terms;
  }

  /// A gather or a scatter. An index that is not constant is compared with every row.
  Terms index(const Node& node) {
    const DType dtype = node.types()[0].dtype;
    const View layout = positions(node.input(0).shape());
    const int64_t rows = layout.shape[node[attr::axis]].value();
    const int64_t width = layout.strides[node[attr::axis]].value();
    const Terms& indices = input(node, 1);
    const int64_t indices_per_table = std::ssize(indices) / (count(node.input(0)) / (rows * width));
    Terms table = input(node, 0);
    Terms gathered(node.is(kGather) ? count(node.output()) : 0);
    for (int64_t i = 0; i < std::ssize(indices) && !is_exhausted(); ++i) {
      const std::optional<Scalar> known = algebra_.number(indices[i]);
      const int64_t first = known ? std::clamp<int64_t>(known->to_int(), 0, rows - 1) : 0;
      const int64_t last = known ? first : rows - 1;
      for (int64_t row = first; row <= last; ++row) {
        const Term hit = first == last ? algebra_.constant(true, bool_) : names_row(indices[i], row, rows);
        for (int64_t j = 0; j < width; ++j) {
          Term& entry = table[(i / indices_per_table * rows + row) * width + j];
          Term& target = node.is(kGather) ? gathered[i * width + j] : entry;
          const Term value =
              node.is(kGather) ? entry : combine(node[attr::combiner], entry, input(node, 2)[i * width + j], dtype);
          target =
              node.is(kGather) && row == first ? value : algebra_.apply(kSelect, dtype, {hit, value, target}, 3, dtype);
        }
      }
    }
    return node.is(kGather) ? gathered : table;
  }

  /// Whether `index`, once clamped, is `row`.
  Term names_row(Term index, int64_t row, int64_t rows) {
    const Term number = algebra_.constant(row, int64);
    if (row == rows - 1) return algebra_.apply(kLessEqual, bool_, {number, index}, 2, int64);
    return algebra_.apply(row == 0 ? kLessEqual : kEqual, bool_, {index, number}, 2, int64);
  }

  /// The terms that `results` need, depth first, so that each is computed just before its first use.
  ScalarProgram linearized(const Values& results) {
    constexpr int kNone = Instruction::kNone;
    ScalarProgram program;
    std::vector<int> places;
    for (int output = 0; output < std::ssize(results); ++output) {
      const DType dtype = results[output].dtype();
      int64_t position = 0;
      for (Term root : values_.at(results[output].id())) {
        root = algebra_.explicit_zero(root, dtype);
        places.resize(algebra_.terms().size(), kNone);
        for (Terms stack = {root}; !stack.empty();) {
          Instruction term = algebra_.terms()[stack.back()];
          const auto missing = std::find_if(term.inputs.begin(), term.inputs.end(),
                                            [&](int input) { return input != kNone && places[input] == kNone; });
          if (missing != term.inputs.end()) {
            stack.push_back(*missing);
            continue;
          }
          if (places[stack.back()] == kNone) {
            for (int& input : term.inputs) input = input == kNone ? kNone : places[input];
            places[stack.back()] = static_cast<int>(program.size());
            program.push_back(term);
          }
          stack.pop_back();
        }
        program.push_back({.op = Instruction::Op::store,
                           .dtype = dtype,
                           .inputs = {places[root], kNone, kNone},
                           .operand = output,
                           .offset = position++});
      }
    }
    return program;
  }

  double longest_;
  ScalarAlgebra algebra_;
  ValueMap<Terms> values_;
};

}  // namespace

bool depends_on_sizes(const Node& node) {
  return node.is(kSizeValue) || std::ranges::any_of(node.types(), is_symbolic, &Type::shape);
}

bool can_scalarize(const Node& node, Size extent) {
  const bool known = node.primitive().elementwise || is_view(node) || node.inputs().empty() || node.is(kReduce) ||
                     node.is(kContract) || node.is(kGather) || node.is(kScatter) || node.is(kCumulate) ||
                     node.is(kUpdateSlice) || node.is(kEmbedDiagonal) || node.is(kFold) || node.is(kConcat);
  return known && std::ranges::none_of(node.inputs(), is_empty, &Value::shape) &&
         visits(node) <= kLargestNode * amount(extent);
}

std::optional<ScalarProgram> scalarize(const Graph& example, double longest) {
  return Scalarizer(longest).run(example);
}

}  // namespace plait::compiler
