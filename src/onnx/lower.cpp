#include "onnx/lower.h"

#include <algorithm>
#include <array>

#include "core/require.h"
#include "onnx/decompose.h"
#include "primitives/builder.h"
#include "primitives/rules.h"
#include "transforms/control_flow.h"

namespace plait::onnx {
namespace {

namespace attr = ir::attr;
using ir::Combiner;
using ir::Flags;
using ir::Value;

/// From this many elements on, the time for each outweighs that for an operator's call.
constexpr int64_t kManyElements = 1024;

/// A value whose broadcast is put off, since ONNX's elementwise operators do without it.
struct Compact {
  Name name;
  /// For each axis, whether `name` has extent 1 there in place of the value's. If all are set, `name` is 0-d.
  Flags repeats;

  bool is_scalar() const { return std::ranges::all_of(repeats, std::identity()); }
};

Compact scalar(Name name, int64_t rank) { return {std::move(name), Flags(rank, true)}; }

/// The operator that does what `primitive` does to elements of `dtype`.
std::string_view elementwise_operator(const ir::Primitive& primitive, DType dtype) {
  using namespace ir;
  static const std::unordered_map<const Primitive*, std::string_view> kOperators{
      {&kNeg, "Neg"},        {&kAdd, "Add"},        {&kSub, "Sub"},
      {&kMul, "Mul"},        {&kDiv, "Div"},        {&kPow, "Pow"},
      {&kMaximum, "Max"},    {&kMinimum, "Min"},    {&kAbs, "Abs"},
      {&kSqrt, "Sqrt"},      {&kExp, "Exp"},        {&kLog, "Log"},
      {&kSin, "Sin"},        {&kCos, "Cos"},        {&kTan, "Tan"},
      {&kAsin, "Asin"},      {&kAcos, "Acos"},      {&kAtan, "Atan"},
      {&kSinh, "Sinh"},      {&kCosh, "Cosh"},      {&kTanh, "Tanh"},
      {&kAsinh, "Asinh"},    {&kAcosh, "Acosh"},    {&kAtanh, "Atanh"},
      {&kErf, "Erf"},        {&kFloor, "Floor"},    {&kRound, "Round"},
      {&kEqual, "Equal"},    {&kLess, "Less"},      {&kLessEqual, "LessOrEqual"},
      {&kNot, "BitwiseNot"}, {&kAnd, "BitwiseAnd"}, {&kOr, "BitwiseOr"},
      {&kXor, "BitwiseXor"}};
  const auto found = kOperators.find(&primitive);
  require<NotImplementedError>(found != kOperators.end(), "ONNX has no operator for {}", primitive.name);
  constexpr std::string_view kBitwise = "Bitwise";
  return dtype == bool_ && found->second.starts_with(kBitwise) ? found->second.substr(kBitwise.size()) : found->second;
}

/// Whether ONNX Runtime's operator for this reduction or scatter would lose a NaN.
bool skips_nan(const ir::Node& node) {
  const Combiner combiner = node[attr::combiner];
  return is_floating(node.types()[0].dtype) && (combiner == Combiner::max || combiner == Combiner::min);
}

class Lowering {
 public:
  explicit Lowering(Builder& builder) : graph_(builder) {}

  void bind(const Value& value, Name name) { values_[value.id()] = {std::move(name), Flags(value.rank(), false)}; }

  void add(const ir::Node& node) {
    if (ir::is_control_flow(node) || node.is(kLstm)) {
      const Names outputs = node.is(kLstm) ? lstm(node) : lower_control_flow(node, whole(node.inputs()), graph_);
      for (int i = 0; i < std::ssize(outputs); ++i) bind(node.output(i), outputs[i]);
    } else if (std::optional<Compact> result = compactly(node)) {
      values_[node.id()] = *std::move(result);
    } else {
      bind(node.output(), wholly(node));
    }
  }

  Name whole(const Value& x) {
    const Compact& compact = values_.at(x.id());
    if (std::ranges::none_of(compact.repeats, std::identity())) return compact.name;
    Name& expanded = expanded_[x.id()];
    if (expanded.empty()) expanded = graph_.op("Expand", {compact.name, graph_.sizes(x.shape())});
    return expanded;
  }

  Names whole(const ir::Values& values) {
    Names names;
    for (const Value& value : values) names.push_back(whole(value));
    return names;
  }

 private:
  /// The primitives that keep a broadcast put off.
  std::optional<Compact> compactly(const ir::Node& node) {
    const Value result = node.output();
    if (node.is(ir::kLiteral) || node.is(ir::kZeros)) {
      return scalar(number(ir::uniform_value(result)->rounded_to(result.dtype()), result.dtype()), result.rank());
    }
    if (node.primitive().elementwise) {
      if (is_better_indexed(node)) return std::nullopt;
      Compact compact = scalar({}, result.rank());
      Names operands;
      for (const Value& input : node.inputs()) {
        const Compact& operand = values_.at(input.id());
        operands.push_back(operand.name);
        for (int64_t axis = 0; axis < result.rank(); ++axis)
          compact.repeats[axis] = compact.repeats[axis] && operand.repeats[axis];
      }
      compact.name = elementwise(node, operands);
      return compact;
    }
    if (!node.is(ir::kBroadcast) && !node.is(ir::kTranspose)) return std::nullopt;
    const Compact& x = values_.at(node.input(0).id());
    const Ints& axes = node[attr::axes];
    if (x.is_scalar()) return scalar(x.name, result.rank());
    if (node.is(ir::kTranspose))
      return Compact{graph_.op("Transpose", {x.name}, {{"perm", axes}}), pick(x.repeats, axes)};
    return Compact{graph_.op("Unsqueeze", {x.name, graph_.ints(complement(axes, result.rank()))}),
                   placed(Flags(result.rank(), true), axes, x.repeats)};
  }

  Name wholly(const ir::Node& node) {
    const ir::Type& type = node.types()[0];
    if (node.is(ir::kCapture)) {
      const Name name = graph_.unique("constant");
      graph_.add_initializer(name, ir::captured_array(node));
      return carrier_of(type.dtype) == type.dtype ? name : graph_.cast(name, carrier_of(type.dtype));
    }
    if (node.is(ir::kSizeValue)) return graph_.size(node[attr::size]);
    if (node.is(ir::kIota)) return count_to(type.shape[0]);
    if (node.is(ir::kGather)) return gather(node.input(0), node.input(1), node[attr::axis], type.shape);
    if (node.is(ir::kUpdateSlice)) return pad(node);
    if (node.primitive().elementwise) return choose_by_index(node.inputs());

    const Names x = whole(node.inputs());
    if (node.is(ir::kReshape)) return graph_.reshape(x[0], type.shape);
    if (node.is(ir::kSlice)) return slice(x[0], node);
    if (node.is(ir::kConcat)) return graph_.op("Concat", x, {{"axis", node[attr::axis]}});
    if (node.is(ir::kScatter)) return scatter(x, node);
    if (node.is(ir::kReduce)) return reduce(x[0], node);
    if (node.is(ir::kCumulate)) return graph_.op("CumSum", {x[0], graph_.size(node[attr::axis])});
    if (node.is(ir::kArgsort)) return argsort(x[0], node);
    if (node.is(kMatrixProduct)) return graph_.op("MatMul", x);
    if (node.is(kPool)) {
      return graph_.op(
          node[attr::combiner] == Combiner::max ? "MaxPool" : "AveragePool", x,
          {{"kernel_shape", to_ints(node[attr::window])}, {"strides", node[attr::steps]}, {"pads", node[kPads]}});
    }
    require<NotImplementedError>(node.is(kConvolution) || node.is(kTransposedConvolution),
                                 "ONNX has no operator for {}", node.primitive().name);
    return graph_.op(node.is(kConvolution) ? "Conv" : "ConvTranspose", x,
                     {{"strides", node[attr::steps]},
                      {"dilations", node[attr::dilations]},
                      {"pads", node[kPads]},
                      {"group", node[attr::size].value()}});
  }

  Names lstm(const ir::Node& node) {
    constexpr int64_t kLengths = 4;
    return graph_.ops("LSTM", inserted(whole(node.inputs()), kLengths, ""),
                      {{"hidden_size", node.types()[0].shape.back().value()},
                       {"direction", node[attr::reverse] ? "reverse" : "forward"}},
                      node.types().size());
  }

  Name number(Scalar value, DType dtype) { return graph_.number(value, carrier_of(dtype)); }
  Name count_to(Size size) { return graph_.op("Range", {graph_.size(0), graph_.size(size), graph_.size(1)}); }

  Name elementwise(const ir::Node& node, const Names& x) {
    const DType dtype = node.inputs().back().dtype();
    if (node.is(ir::kConvert)) return convert(x[0], dtype, node[attr::dtype]);
    if (node.is(ir::kRem)) return graph_.op("Mod", x, {{"fmod", 1}});
    if (node.is(ir::kDiv) && is_integer(dtype)) return divide(x[0], x[1], dtype);
    // ONNX Runtime's fusion of 1 / x with a product can break the graph.
    if (node.is(ir::kDiv) && x[0] == number(1, dtype)) return graph_.op("Reciprocal", {x[1]});
    if (node.is(ir::kShiftLeft) || node.is(ir::kShiftRight)) return shift(x[0], x[1], node.is(ir::kShiftLeft), dtype);
    if (x.size() == 3) return choose(node, x);
    if (node.is(ir::kMaximum) && dtype == float32 && x[1] == number(0, dtype)) return graph_.op("Relu", {x[0]});
    return graph_.op(elementwise_operator(node.primitive(), dtype), x);
  }

  /// ONNX Runtime's `Where` keeps the sign of a zero in its last operand only. It would undo a swap made by `Not`.
  Name choose(const ir::Node& node, const Names& x) {
    const DType dtype = node.types()[0].dtype;
    if (dtype == bool_) {
      return graph_.op("Or", {graph_.op("And", {x[0], x[1]}), graph_.op("And", {graph_.op("Not", {x[0]}), x[2]})});
    }
    const auto may_be_first = [&](const Value& operand) {
      const std::optional<Scalar> known = ir::uniform_value(operand);
      return !is_floating(dtype) || (known && !identical(known->rounded_to(dtype), -0.0));
    };
    if (may_be_first(node.input(1))) return graph_.op("Where", x);
    const Name otherwise = graph_.op("Xor", {x[0], number(true, bool_)});
    if (may_be_first(node.input(2))) return graph_.op("Where", {otherwise, x[2], x[1]});
    const Name one = number(1, dtype);
    return graph_.op("Mul", {graph_.op("Where", {otherwise, one, x[1]}), graph_.op("Where", {x[0], one, x[2]})});
  }

  /// That `Where` also branches on each element, which takes several times as long as a copy and a gather.
  bool is_better_indexed(const ir::Node& node) const {
    const ir::Type& type = node.types()[0];
    if (node.inputs().size() != 3 || type.dtype == bool_ || provably_less(numel(type.shape), kManyElements))
      return false;
    return std::ranges::none_of(values_.at(node.input(0).id()).repeats, std::identity());
  }

  Name choose_by_index(const ir::Values& x) {
    const Shape& shape = x[0].shape();
    const auto as_entry = [&](const Name& name) { return graph_.reshape(name, {1, numel(shape)}); };
    const auto beside = [&](const Value& varying, const Value& uniform, int64_t before) {
      return pad_first_axis(as_entry(whole(varying)), 2, before, 1 - before, values_.at(uniform.id()).name);
    };
    const Name table = ir::uniform_value(x[2]) ? beside(x[1], x[2], 1)
                       : ir::uniform_value(x[1])
                           ? beside(x[2], x[1], 0)
                           : graph_.op("Concat", {as_entry(whole(x[2])), as_entry(whole(x[1]))}, {{"axis", 0}});
    const Name index = as_entry(graph_.cast(whole(x[0]), int32));
    return graph_.reshape(graph_.op("GatherElements", {table, index}, {{"axis", 0}}), shape);
  }

  Name convert(Name x, DType from, DType to) {
    if (is_floating(from) && is_integer(to) && to != int64) x = graph_.cast(x, int64);
    x = graph_.cast(x, to);
    return carrier_of(to) == to ? x : graph_.cast(x, carrier_of(to));
  }

  /// A divisor of 0 would trap, and so would -1 under the most negative dividend.
  Name divide(const Name& a, const Name& b, DType dtype) {
    const Name is_safe =
        graph_.op("Or", {graph_.op("Less", {b, number(-1, dtype)}), graph_.op("Greater", {b, number(0, dtype)})});
    const Name quotient = graph_.op("Div", {a, graph_.op("Where", {is_safe, b, number(1, dtype)})});
    return graph_.op("Where", {is_safe, quotient, graph_.op("Mul", {a, b})});
  }

  /// `BitShift` is unsigned. Flipping a negative number's bits before and after makes it arithmetic.
  Name shift(const Name& x, const Name& count, bool left, DType dtype) {
    const Name zero = number(0, dtype);
    const Name is_valid = graph_.op("And", {graph_.op("LessOrEqual", {zero, count}),
                                            graph_.op("Less", {count, number(8 * itemsize(dtype), dtype)})});
    const auto as_unsigned = [&](const Name& name) { return graph_.op("Cast", {name}, {{"to", kUint64}}); };
    const auto shifted = [&](const Name& bits) {
      const Name result =
          graph_.op("BitShift", {as_unsigned(bits), as_unsigned(count)}, {{"direction", left ? "LEFT" : "RIGHT"}});
      return graph_.op("Where", {is_valid, graph_.cast(result, dtype), zero});
    };
    if (left) return shifted(x);
    const Name sign = graph_.op("Neg", {graph_.cast(graph_.op("Less", {x, zero}), dtype)});
    return graph_.op("BitwiseXor", {shifted(graph_.op("BitwiseXor", {x, sign})), sign});
  }

  /// Slices upward and then reverses, because a negative end would count from the back.
  Name slice(Name x, const ir::Node& node) {
    Ints axes, steps, reversed;
    Shape starts, ends;
    for (int64_t axis = 0; axis < node.input(0).rank(); ++axis) {
      const int64_t step = node[attr::steps][axis];
      const Size count = node[attr::shape][axis];
      if (step < 0) reversed.push_back(axis);
      if (provably_equal(count, node.input(0).shape()[axis])) continue;
      axes.push_back(axis);
      steps.push_back(std::abs(step));
      starts.push_back(max(node[attr::starts][axis] + (step < 0 ? (count - 1) * step : 0), 0));
      ends.push_back(starts.back() + count * steps.back());
    }
    if (!axes.empty())
      x = graph_.op("Slice", {x, graph_.sizes(starts), graph_.sizes(ends), graph_.ints(axes), graph_.ints(steps)});
    if (reversed.empty()) return x;
    const Name back = graph_.ints(Ints(reversed.size(), -1));
    const Name front = graph_.ints(Ints(reversed.size(), std::numeric_limits<int64_t>::min()));
    return graph_.op("Slice", {x, back, front, graph_.ints(reversed), back});
  }

  /// It names every axis, since ONNX Runtime overlooks the `axes` of a `Pad` when it moves a transpose past one.
  Name pad_first_axis(const Name& x, int64_t rank, int64_t before, int64_t after, const Name& fill) {
    return graph_.op("Pad", {x, graph_.ints(placed(Ints(2 * rank, 0), {0, rank}, {before, after})), fill});
  }

  /// An update of a uniform base.
  Name pad(const ir::Node& node) {
    const Value& base = node.input(0);
    const Name fill = number(ir::uniform_value(base)->rounded_to(base.dtype()), base.dtype());
    const Shape& starts = node[attr::starts];
    Name x = whole(node.input(1));
    Shape shape = node.input(1).shape();
    Shape after;
    for (int64_t axis = 0; axis < base.rank(); ++axis) {
      if (const int64_t step = node[attr::steps][axis]; step > 1) {
        // Padding a first axis and moving it is much faster than padding a last one.
        x = pad_first_axis(graph_.op("Unsqueeze", {x, graph_.ints({0})}), base.rank() + 1, 0, step - 1, fill);
        x = graph_.op("Transpose", {x}, {{"perm", inserted(range(1, base.rank() + 1), axis + 1, 0)}});
        shape[axis] *= step;
        x = graph_.reshape(x, shape);
      }
      after.push_back(base.shape()[axis] - starts[axis] - shape[axis]);
    }
    return graph_.op("Pad", {x, graph_.sizes(join(starts, after)), fill});
  }

  Name clamp(const Name& index, Size extent) {
    return graph_.op("Clip", {index, graph_.size(0), graph_.size(extent - 1)});
  }

  Name gather(const Value& table, const Value& index, int64_t axis, const Shape& shape) {
    const Size extent = table.shape()[axis];
    const Compact& compact = values_.at(index.id());
    const Shape positions = part(index.shape(), axis);
    if (ir::is_one(numel(part(table.shape(), axis + 1))) && !provably_less(numel(shape), kManyElements)) {
      // `Gather` is slow on single elements.
      const Size batch = numel(part(table.shape(), 0, axis));
      Name rows = clamp(compact.name, extent);
      if (std::ranges::any_of(compact.repeats, std::identity()))
        rows = graph_.op("Expand", {rows, graph_.sizes(index.shape())});
      const Names operands{graph_.reshape(whole(table), {batch, extent}),
                           graph_.reshape(rows, {batch, numel(positions)})};
      return graph_.reshape(graph_.op("GatherElements", operands, {{"axis", 1}}), shape);
    }
    if (std::all_of(compact.repeats.begin(), compact.repeats.begin() + axis, std::identity())) {
      Name shared = clamp(compact.name, extent);
      if (axis > 0 && !compact.is_scalar()) shared = graph_.op("Squeeze", {shared, graph_.ints(range(axis))});
      if (std::ranges::count(compact.repeats, true) > axis)
        shared = graph_.op("Expand", {shared, graph_.sizes(positions)});
      return graph_.op("Gather", {whole(table), shared}, {{"axis", axis}});
    }
    // The tables of the batch, end to end, are one.
    const Size batch = numel(part(table.shape(), 0, axis));
    const Name firsts = graph_.op("Mul", {graph_.reshape(count_to(batch), {batch, 1}), graph_.size(extent)});
    const Name rows =
        graph_.op("Add", {graph_.reshape(clamp(whole(index), extent), {batch, numel(positions)}), firsts});
    const Name tables = graph_.reshape(whole(table), join({batch * extent}, part(table.shape(), axis + 1)));
    return graph_.reshape(graph_.op("Gather", {tables, rows}), shape);
  }

  /// By elements, since ONNX Runtime's `ScatterND` races where indices repeat.
  Name scatter(const Names& x, const ir::Node& node) {
    const int64_t axis = node[attr::axis];
    const ir::Type& type = node.types()[0];
    const Size batch = numel(part(type.shape, 0, axis));
    const Size width = numel(part(type.shape, axis + 1));
    const Size count = numel(part(node.input(1).shape(), axis));
    const Name index = graph_.op("Expand", {graph_.reshape(clamp(x[1], type.shape[axis]), {batch, count, 1}),
                                            graph_.sizes({batch, count, width})});
    const auto write = [&](const Names& in, Combiner combiner) {
      constexpr std::array kReductions{"add", "mul", "max", "min", "none"};
      return graph_.op("ScatterElements", {in[0], index, in[1]},
                       {{"axis", 1}, {"reduction", kReductions[static_cast<size_t>(combiner)]}});
    };
    const Names operands{graph_.reshape(x[0], {batch, type.shape[axis], width}),
                         graph_.reshape(x[2], {batch, count, width})};
    const Combiner combiner = node[attr::combiner];
    Name result = write(operands, combiner);
    if (skips_nan(node)) {
      Names flags;
      for (const Name& each : operands) flags.push_back(graph_.cast(graph_.op("IsNaN", {each}), float32));
      const Name has_nan = graph_.cast(write(flags, Combiner::max), bool_);
      result = graph_.op("Where", {has_nan, number(std::numeric_limits<double>::quiet_NaN(), type.dtype), result});
    }
    return graph_.reshape(result, type.shape);
  }

  Name reduce(const Name& x, const ir::Node& node) {
    const auto by = [&](Combiner combiner, const Name& elements) {
      constexpr std::array kOperators{"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"};
      return graph_.op(kOperators[static_cast<size_t>(combiner)], {elements, graph_.ints(node[attr::axes])},
                       {{"keepdims", 0}});
    };
    const Name result = by(node[attr::combiner], x);
    if (!skips_nan(node)) return result;
    // The sum of the magnitudes bounds every element, and is NaN just if one is.
    const Name bound = by(Combiner::add, graph_.op("Abs", {x}));
    return node[attr::combiner] == Combiner::max ? graph_.op("Min", {result, bound})
                                                 : graph_.op("Max", {result, graph_.op("Neg", {bound})});
  }

  /// `TopK` is stable. A second pass moves NaN, which it cannot order, to the large end.
  Name argsort(const Name& x, const ir::Node& node) {
    const DType dtype = node.input(0).dtype();
    const Size count = node.types()[0].shape.back();
    const auto order_of = [&](const Name& keys, Size wanted) {
      return graph_.ops("TopK", {keys, graph_.sizes({wanted})}, {{"largest", int64_t{node[attr::descending]}}}, 2)[1];
    };
    if (!is_floating(dtype)) return order_of(x, count);
    const auto permuted = [&](const Name& values, const Name& order) {
      return graph_.op("GatherElements", {values, order}, {{"axis", -1}});
    };
    const Name is_nan = graph_.op("IsNaN", {x});
    const Name order = order_of(graph_.op("Where", {is_nan, number(0, dtype), x}), node.input(0).shape().back());
    return permuted(order, order_of(permuted(graph_.cast(is_nan, int32), order), count));
  }

  Builder& graph_;
  ir::ValueMap<Compact> values_;
  ir::ValueMap<Name> expanded_;
};

}  // namespace

DType carrier_of(DType dtype) { return is_integer(dtype) ? std::max(dtype, int32) : compute_dtype(dtype); }

Names lower(const ir::Graph& graph, const Names& arguments, Builder& builder) {
  Lowering lowering(builder);
  for (size_t i = 0; i < arguments.size(); ++i) lowering.bind(graph.parameters()[i], arguments[i]);
  for (const ir::Node* node : graph.nodes()) lowering.add(*node);
  return lowering.whole(graph.results());
}

}  // namespace plait::onnx
