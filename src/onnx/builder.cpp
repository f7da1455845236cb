#include "onnx/builder.h"

#include <algorithm>
#include <array>

#include "core/axes.h"
#include "core/require.h"
#include "core/size_expression.h"

namespace plait::onnx {

Builder::Builder(Model& model) : graph_(model.graph), shared_(std::make_shared<Shared>(Shared{model})) {}

Name Builder::unique(const std::string& wanted) {
  Name name = wanted;
  while (!shared_->names.emplace(name, 0).second) name = text("{}_{}", wanted, ++shared_->names[wanted]);
  return name;
}

void Builder::add_input(const Port& port) {
  graph_.inputs.push_back(port);
  for (int64_t axis = 0; axis < std::ssize(port.type.shape); ++axis) {
    if (const std::optional<Dimension> found = as_dimension(port.type.shape[axis])) {
      shared_->sources.try_emplace(as_atom(found->symbol), Source{port.name, axis, found->scale, found->offset});
    }
  }
}

void Builder::add_initializer(const Name& name, Array array) {
  shared_->model.initializers.push_back({name, std::move(array)});
}

Names Builder::ops(std::string_view op, Names inputs, Attributes attributes, size_t output_count) {
  Names outputs;
  while (outputs.size() < output_count) outputs.push_back(unique(std::string(op)));
  add({op, std::move(inputs), outputs, std::move(attributes)});
  return outputs;
}

Name Builder::op(std::string_view op, Names inputs, Attributes attributes) {
  return ops(op, std::move(inputs), std::move(attributes), 1)[0];
}

Name Builder::constant(Array array) {
  const std::string_view elements(array.as<char>(), array.numel() * itemsize(array.dtype));
  Name& name = shared_->constants[text("{}{}{}", array.dtype, array.shape, elements)];
  if (name.empty()) add_initializer(name = unique("constant"), std::move(array));
  return name;
}

Name Builder::number(Scalar number, DType dtype) {
  Array array = Array::allocate(dtype, {});
  number.store(array.data.get(), dtype);
  return constant(std::move(array));
}

Name Builder::ints(const Ints& ints) {
  Array array = Array::allocate(int64, {std::ssize(ints)});
  std::ranges::copy(ints, array.as<int64_t>());
  return constant(std::move(array));
}

Name Builder::real(const RealExpression& real) {
  using Kind = RealExpression::Kind;
  constexpr std::array kOperators{"Add", "Sub", "Mul", "Div", "Pow", "Less", "LessOrEqual", "Equal"};
  if (real.kind == Kind::number) return number(real.number, float64);
  if (real.kind == Kind::size) return cast(extent(real.size), float64);
  // ONNX Runtime would fuse 1 / x with a product, and so round differently.
  if (real.kind == Kind::div && real.left->number == 1) return op("Reciprocal", {this->real(*real.right)});
  const Name result = op(kOperators[static_cast<size_t>(real.kind)], {this->real(*real.left), this->real(*real.right)});
  return real.kind >= Kind::less ? cast(result, float64) : result;
}

Name Builder::extent(const Atom& atom) {
  if (auto known = shared_->sizes.find(atom.hash); known != shared_->sizes.end()) return known->second;
  Builder graph = main();
  if (atom.kind == Atom::Kind::symbol) {
    const auto source = shared_->sources.find(&atom);
    require<ValueError>(source != shared_->sources.end(), "no dimension of an input has the size {}", atom.name);
    const auto& [input, axis, scale, offset] = source->second;
    Name value = graph.op("Shape", {input}, {{"start", axis}, {"end", axis + 1}});
    if (offset != 0) value = graph.op("Sub", {value, ints({offset})});
    return shared_->sizes[atom.hash] = scale == 1 ? value : graph.op("Div", {value, ints({scale})});
  }
  if (atom.real) return shared_->sizes[atom.hash] = graph.cast(graph.op("Floor", {graph.real(*atom.real)}), int64);
  const Name left = extent(atom.left);
  Name right = extent(atom.right);
  if (atom.kind == Atom::Kind::min || atom.kind == Atom::Kind::max) {
    return shared_->sizes[atom.hash] = graph.op(atom.kind == Atom::Kind::min ? "Min" : "Max", {left, right});
  }
  // `Mod` rounds as a size does, and `Div` toward zero.
  const Name rest = graph.op("Mod", {left, right});
  const bool is_remainder = atom.kind == Atom::Kind::remainder;
  return shared_->sizes[atom.hash] = is_remainder ? rest : graph.op("Div", {graph.op("Sub", {left, rest}), right});
}

Name Builder::extent(Size size) {
  if (!size.is_symbolic()) return ints({size.value()});
  if (auto known = shared_->sizes.find(size.expression()->hash); known != shared_->sizes.end()) return known->second;
  Builder graph = main();
  const auto combine = [&](std::string_view op, Name& total, const Name& next) {
    total = total.empty() ? next : graph.op(op, {total, next});
  };
  Name sum;
  for (const Term& term : size.expression()->terms) {
    Name product = term.coefficient == 1 && !term.factors.empty() ? Name() : ints({term.coefficient});
    for (const Atom* factor : term.factors) combine("Mul", product, extent(*factor));
    combine("Add", sum, product);
  }
  return shared_->sizes[size.expression()->hash] = sum;
}

Name Builder::size(Size size) {
  return size.is_symbolic() ? main().op("Squeeze", {extent(size), ints({0})}) : number(size.value(), int64);
}

Name Builder::sizes(const Shape& sizes) {
  if (std::ranges::none_of(sizes, &Size::is_symbolic)) return ints(to_ints(sizes));
  Names extents;
  std::string key = "sizes";
  for (const Size& size : sizes) key += " " + extents.emplace_back(extent(size));
  Name& name = shared_->constants[key];
  if (name.empty()) name = extents.size() == 1 ? extents[0] : main().op("Concat", extents, {{"axis", 0}});
  return name;
}

}  // namespace plait::onnx
