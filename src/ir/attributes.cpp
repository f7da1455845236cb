#include "ir/attributes.h"

#include <bit>

#include "core/require.h"
#include "core/size_expression.h"
#include "ir/graph.h"

namespace plait::ir {
namespace {

struct AttributeHasher {
  HashBuilder& hash;

  void operator()(int64_t integer) const { hash.add(integer); }
  void operator()(DType dtype) const { hash.add(static_cast<int64_t>(dtype)); }
  void operator()(const Scalar& number) const {
    (*this)(number.dtype());
    hash.add(number.to_int());
    hash.add(std::bit_cast<int64_t>(number.to_complex().real()));
    hash.add(std::bit_cast<int64_t>(number.to_complex().imag()));
  }
  void operator()(Size size) const { hash_into(hash, size); }
  void operator()(const Ints& ints) const { hash.add(ints); }
  void operator()(const Shape& shape) const { hash_into(hash, shape); }
  void operator()(const std::string& string) const { hash.add(string); }
  void operator()(const GraphRef& graph) const { hash.add(graph ? graph->hash() : Hash{}); }
  void operator()(const OpaqueRef& opaque) const { hash.add(reinterpret_cast<intptr_t>(opaque.get())); }
};

}  // namespace

Attributes::Attributes() = default;
Attributes::Attributes(std::initializer_list<Attribute> items) : items_(items) {}
Attributes::Attributes(const Attributes&) = default;
Attributes::Attributes(Attributes&&) noexcept = default;
Attributes& Attributes::operator=(const Attributes&) = default;
Attributes& Attributes::operator=(Attributes&&) noexcept = default;
Attributes::~Attributes() = default;

const Attribute& Attributes::find(std::string_view name) const {
  for (const Attribute& item : items_) {
    if (item.name == name) return item;
  }
  fail<Error>("the node has no attribute '{}'", name);
}

Attributes Attributes::with(Attribute item) const {
  Attributes changed = *this;
  for (Attribute& namesake : changed.items_) {
    if (namesake.name != item.name) continue;
    namesake = std::move(item);
    return changed;
  }
  changed.items_.push_back(std::move(item));
  return changed;
}

Attributes Attributes::substituted(const Bindings& bindings) const {
  Attributes changed = *this;
  for (Attribute& item : changed.items_) {
    if (auto* size = std::get_if<Size>(&item.value)) {
      *size = substitute(*size, bindings);
    } else if (auto* shape = std::get_if<Shape>(&item.value)) {
      for (Size& extent : *shape) extent = substitute(extent, bindings);
    } else if (auto* graph = std::get_if<GraphRef>(&item.value); graph != nullptr && *graph) {
      *graph = std::make_shared<const Graph>(substitute(**graph, bindings));
    }
  }
  return changed;
}

void Attributes::hash_into(HashBuilder& hash) const {
  hash.add(std::ssize(items_));
  for (const Attribute& item : items_) {
    hash.add(item.name);
    hash.add(static_cast<int64_t>(item.value.index()));
    std::visit(AttributeHasher{hash}, item.value);
  }
}

}  // namespace plait::ir
