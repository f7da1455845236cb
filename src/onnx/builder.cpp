#include "onnx/builder.h"

#include <algorithm>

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
    const Size extent = port.type.shape[axis];
    if (is_symbol(extent)) shared_->sources.try_emplace(as_atom(extent), port.name, axis);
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

Name Builder::extent(const Atom& atom) {
  if (auto known = shared_->sizes.find(&atom); known != shared_->sizes.end()) return known->second;
  Builder graph = main();
  if (atom.kind == Atom::Kind::symbol) {
    const auto source = shared_->sources.find(&atom);
    require<ValueError>(source != shared_->sources.end(), "no dimension of an input has the size {}", atom.name);
    const auto& [input, axis] = source->second;
    return shared_->sizes[&atom] = graph.op("Shape", {input}, {{"start", axis}, {"end", axis + 1}});
  }
  const Name left = extent(atom.left);
  Name right = extent(atom.right);
  if (atom.kind == Atom::Kind::min || atom.kind == Atom::Kind::max) {
    return shared_->sizes[&atom] = graph.op(atom.kind == Atom::Kind::min ? "Min" : "Max", {left, right});
  }
  // `Mod` rounds as a size does, and `Div` toward zero.
  const Name rest = graph.op("Mod", {left, right});
  const bool is_remainder = atom.kind == Atom::Kind::remainder;
  return shared_->sizes[&atom] = is_remainder ? rest : graph.op("Div", {graph.op("Sub", {left, rest}), right});
}

Name Builder::extent(Size size) {
  if (!size.is_symbolic()) return ints({size.value()});
  if (auto known = shared_->sizes.find(size.expression()); known != shared_->sizes.end()) return known->second;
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
  return shared_->sizes[size.expression()] = sum;
}

Name Builder::size(Size size) {
  return size.is_symbolic() ? main().op("Squeeze", {extent(size), ints({0})}) : number(size.value(), int64);
}

Name Builder::sizes(const Shape& sizes) {
  if (std::ranges::none_of(sizes, &Size::is_symbolic)) return ints(to_ints(sizes));
  Names extents;
  std::string key = "sizes";
  for (const Size size : sizes) key += " " + extents.emplace_back(extent(size));
  Name& name = shared_->constants[key];
  if (name.empty()) name = extents.size() == 1 ? extents[0] : main().op("Concat", extents, {{"axis", 0}});
  return name;
}

}  // namespace plait::onnx
