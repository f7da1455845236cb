#include <cctype>

#include "core/require.h"
#include "ir/graph.h"

namespace plait::ir {
namespace {

/// As "f32" or "bf16".
std::string abbreviate(DType dtype) {
  std::string_view name = to_string(dtype);
  if (dtype == bool_) return std::string(name);
  return text("{}{}", name.substr(0, dtype == bfloat16 ? 2 : 1), 8 * itemsize(dtype));
}

/// Users' text cannot break a line or end the quotation.
std::string quote(std::string_view string) {
  std::string quoted = "\"";
  for (unsigned char c : string) {
    if (c == '"' || c == '\\') quoted += '\\';
    if (c == '\n') {
      quoted += "\\n";
    } else if (std::iscntrl(c) != 0) {
      quoted += text("\\x{:02x}", static_cast<int>(c));
    } else {
      quoted += static_cast<char>(c);
    }
  }
  return quoted + '"';
}

template <typename Items, typename Show>
std::string list(const Items& items, std::string_view separator, const Show& show) {
  std::string shown;
  for (const auto& item : items) shown += std::string(shown.empty() ? "" : separator) + show(item);
  return shown;
}

/// Numbers values in the order of their definitions, through subgraphs too.
class Printer {
 public:
  std::string show(const Graph& graph) {
    ValueMap<int64_t> outer_numbers = std::exchange(numbers_, {});
    std::string shown = text("graph({}) {{\n", definitions(graph.parameters()));
    indent_ += "  ";
    for (const Node* node : graph.nodes()) shown += text("{}{}\n", std::string(indent_), statement(*node));
    shown += text("{}return{}{}\n", indent_, graph.results().empty() ? "" : " ", uses(graph.results()));
    indent_.resize(indent_.size() - 2);
    numbers_ = std::move(outer_numbers);
    return shown + indent_ + "}";
  }

 private:
  std::string show(const std::string& string) { return quote(string); }
  std::string show(const GraphRef& graph) { return graph ? show(*graph) : "none"; }
  std::string show(const OpaqueRef& /*opaque*/) { return "<opaque>"; }
  template <typename T>
  std::string show(const T& attribute) {
    return text("{}", attribute);
  }

  std::string statement(const Node& node) {
    std::string results = definitions(node.outputs());
    std::string inputs = uses(node.inputs());
    std::string attributes = list(node.attributes().items(), ", ", [&](const Attribute& item) {
      return text("{}={}", item.name, std::visit([&](const auto& value) { return show(value); }, item.value));
    });
    return text("{} = {}({}{}{})", results, node.primitive().name, inputs,
                inputs.empty() || attributes.empty() ? "" : ", ", attributes);
  }

  std::string definitions(const Values& values) {
    return list(values, ", ", [&](const Value& value) {
      numbers_[value.id()] = count_;
      return text("%{}: {}", count_++, value.type());
    });
  }

  std::string uses(const Values& values) const {
    return list(values, ", ", [&](const Value& value) { return text("%{}", numbers_.at(value.id())); });
  }

  ValueMap<int64_t> numbers_;
  int64_t count_ = 0;
  std::string indent_;
};

}  // namespace

std::string to_string(const Type& type) {
  return text("{}[{}]", abbreviate(type.dtype), list(type.shape, ",", [](Size size) { return to_string(size); }));
}

std::string to_string(const Graph& graph) { return Printer().show(graph); }

}  // namespace plait::ir
