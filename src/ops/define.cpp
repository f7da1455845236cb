// Turns definitions into the registry's operators.

#include "ops/define.h"

#include <charconv>
#include <map>

#include "ops/pure.h"
#include "ops/support.h"

namespace plait::registry {
namespace {

/// A map's nodes never move, so operators and their names can be pointed to.
std::map<std::string, Operator, std::less<>>& operators() {
  static std::map<std::string, Operator, std::less<>> by_name;
  return by_name;
}

/// The pieces of `source` between those `separator`s that no parenthesis encloses, without leading spaces.
std::vector<std::string_view> split_at(std::string_view source, char separator) {
  std::vector<std::string_view> pieces;
  while (!source.empty()) {
    size_t end = 0;
    for (int depth = 0; end < source.size() && (depth > 0 || source[end] != separator); ++end) {
      depth += static_cast<int>(source[end] == '(') - static_cast<int>(source[end] == ')');
    }
    const size_t begin = source.find_first_not_of(' ');
    pieces.push_back(source.substr(begin, end - begin));
    source.remove_prefix(std::min(end + 1, source.size()));
  }
  return pieces;
}

std::string_view without_ends(std::string_view source) { return source.substr(1, source.size() - 2); }

template <typename T>
bool parse_number(std::string_view source, T& number) {
  const char* begin = std::to_address(source.begin());
  const char* end = std::to_address(source.end());
  return std::from_chars(begin, end, number).ptr == end;
}

Argument parse_default(std::string_view source) {
  if (source == "None") return {};
  if (source == "True" || source == "False") return {Scalar(source == "True")};
  if (source.starts_with('\'')) return {std::string(without_ends(source))};
  if (source.starts_with('(')) {
    Argument::List items;
    for (std::string_view item : split_at(without_ends(source), ',')) items.push_back(parse_default(item));
    return {std::move(items)};
  }
  if (int64_t integer = 0; parse_number(source, integer)) return {Scalar(integer)};
  if (double real = 0; parse_number(source, real)) return {Scalar(real)};
  for (int code = 0; code <= static_cast<int>(complex128); ++code) {
    if (const auto dtype = static_cast<DType>(code); source == to_string(dtype)) return {dtype};
  }
  fail<ValueError>("cannot read the default {}", source);
}

std::vector<Parameter> parse_parameters(std::string_view source, std::span<const Definition::ParameterType> types) {
  std::vector<Parameter> parameters;
  bool keyword_only = false;
  for (std::string_view piece : split_at(source, ',')) {
    const bool starred = piece.starts_with('*');
    if (starred) piece.remove_prefix(1);
    if (!piece.empty()) {
      require<ValueError>(parameters.size() < types.size(), "the function lacks the parameter {}", piece);
      const Definition::ParameterType& type = types[parameters.size()];
      const size_t equals = piece.find('=');
      Parameter parameter{
          std::string(piece.substr(0, equals)), type.annotation(), {}, keyword_only, starred, type.accepts};
      if (equals != std::string_view::npos) {
        parameter.default_value = parse_default(piece.substr(equals + 1));
        require<ValueError>(type.accepts(*parameter.default_value), "{} is no {}", piece, parameter.annotation);
      }
      parameters.push_back(std::move(parameter));
    }
    keyword_only |= starred;
  }
  require<ValueError>(parameters.size() == types.size(), "the function has {} parameters", types.size());
  return parameters;
}

/// A call of a definition, on the tensors among `arguments` or on their stand-ins.
struct Invocation {
  const Definition& definition;
  std::span<const Argument> arguments;

  Argument operator()(const StandIns& given) const {
    if (given.tensors().empty()) return definition.invoke(definition.function, arguments.data());
    Argument::List replaced;
    for (const Argument& argument : arguments) replaced.push_back(given(argument));
    return definition.invoke(definition.function, replaced.data());
  }

  EagerCall described() const {
    EagerCall call(reinterpret_cast<const void*>(definition.function));
    for (const Argument& argument : arguments) call.add(argument);
    return call;
  }
};

Argument invoke(const Definition& definition, std::span<const Argument> arguments) {
  const Invocation invocation{definition, arguments};
  return is_recording() ? invocation({}) : invocation.described().run(std::cref(invocation));
}

Argument invoke_in_place(const Definition& definition, std::span<const Argument> arguments) {
  const Invocation invocation{definition, arguments};
  const Tensor& target = arguments[0].as<Tensor>();
  if (is_recording()) return {write_result(target, invocation({}).as<Tensor>())};
  invocation.described().run_into(target, std::cref(invocation));
  return {target};
}

/// `definition` without a name: its signature starts at the parenthesis.
Overload parse_overload(const Definition& definition, std::string_view signature) {
  Overload overload{.signature = std::string(signature), .result_annotation = definition.result()};
  constexpr std::string_view kArrow = " -> ";
  const size_t arrow = signature.find(kArrow);
  overload.parameters = parse_parameters(without_ends(signature.substr(0, arrow)), definition.types);
  if (arrow != std::string_view::npos) {
    for (std::string_view field : split_at(without_ends(signature.substr(arrow + kArrow.size())), ',')) {
      overload.result_names.emplace_back(field);
    }
  }
  overload.invoke = [definition](std::span<const Argument> arguments) { return invoke(definition, arguments); };
  return overload;
}

Overload in_place_form(Overload overload, const Definition& definition, const std::string& name) {
  overload.parameters[0].accepts = &Converter<StrictTensor>::accepts;
  overload.invoke = [name, definition](std::span<const Argument> arguments) {
    const ErrorContext context(name);
    return invoke_in_place(definition, arguments);
  };
  return overload;
}

void add(const std::string& name, std::string_view family, Overload overload) {
  overload.signature.insert(0, name);
  Operator& entry = operators().try_emplace(name, Operator{name, std::string(family)}).first->second;
  entry.overloads.push_back(std::move(overload));
}

}  // namespace

Family::Family(std::string_view name, std::initializer_list<Definition> definitions) {
  for (const Definition& definition : definitions) {
    const std::string_view signature = definition.signature;
    const ErrorContext context(signature);
    const size_t parenthesis = signature.find('(');
    const Overload overload = parse_overload(definition, signature.substr(parenthesis));
    for (std::string_view alias : split_at(signature.substr(0, parenthesis), '|')) {
      add(std::string(alias), name, overload);
      if (definition.forms == Forms::with_in_place) {
        const std::string in_place = std::string(alias) + "_";
        add(in_place, name, in_place_form(overload, definition, in_place));
      }
    }
  }
}

const Operator* find(std::string_view name) {
  const auto found = operators().find(name);
  return found == operators().end() ? nullptr : &found->second;
}

std::vector<const Operator*> all() {
  std::vector<const Operator*> sorted;
  for (const auto& [name, entry] : operators()) sorted.push_back(&entry);
  return sorted;
}

}  // namespace plait::registry
