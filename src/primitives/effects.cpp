#include "primitives/builder.h"
#include "primitives/rules.h"

namespace plait::ir {
namespace {

/// `text` with a space inside each "{}", so that it is not taken for a placeholder.
std::string without_placeholders(std::string text) {
  for (size_t at = text.find("{}"); at != std::string::npos; at = text.find("{}", at)) text.insert(at + 1, " ");
  return text;
}

/// `message` after the current operator's name, with no more than `count` placeholders.
std::string check_message(std::string_view message, size_t count) {
  size_t end = 0;
  for (; count > 0 && message.find("{}", end) != std::string_view::npos; --count) end = message.find("{}", end) + 2;
  return without_placeholders(ErrorContext::describe("")) + std::string(message.substr(0, end)) +
         without_placeholders(std::string(message.substr(end)));
}

}  // namespace

constinit const Primitive kCheck{
    .name = "check",
    .infer = [](const Values& inputs, const Attributes&) -> Types {
      require_dtype(inputs[0].dtype(), bool_);
      for (const Value& detail : inputs) require_shape(detail.shape(), inputs[0].shape());
      return {{bool_, {}}};
    },
    .batch = [](const Node& node, const Values& inputs, const Flags& batched, Size size) -> Values {
      return {with_batch_axis(batch_along_leading_axis(node, inputs, batched, size)[0], false, size)};
    },
    .effectful = true,
};

void check(const Value& ok, Failure failure, std::string_view message, const Values& details) {
  if (std::optional<Scalar> always = uniform_value(ok); always && always->to_bool()) return;
  Values inputs{ok};
  for (const Value& detail : details) inputs.push_back(broadcast_to(detail, ok.shape()));
  apply(kCheck, std::move(inputs),
        {attr::failure(failure), attr::message(check_message(message, details.size())),
         attr::location(source_location())});
}

constinit const Primitive kHostCall{
    .name = "host_call",
    .infer =
        [](const Values&, const Attributes& a) {
          Types types = static_cast<const HostFunction&>(*a[attr::function]).results;
          for (Type& type : types) type.shape = join(a[attr::shape], type.shape);
          types.push_back({bool_, {}});
          return types;
        },
    .jvp = [](const Node&, const Tangents&, Mode) -> Tangents {
      fail<NotImplementedError>(
          "a host callback has no derivative. Detach its inputs, or call it in a custom function that has rules");
    },
    .batch =
        [](const Node& node, const Values& inputs, const Flags& batched, Size size) {
          Values results = apply_all(kHostCall, with_batch_axis(inputs, batched, size),
                                     node.attributes().with(attr::shape(inserted(node[attr::shape], 0, size))));
          results.back() = with_batch_axis(results.back(), false, size);
          return results;
        },
    .effectful = true,
};

Values host_call(std::shared_ptr<const HostFunction> function, const Values& inputs) {
  Values results = apply_all(kHostCall, inputs, {attr::function(std::move(function)), attr::shape({})});
  results.pop_back();
  return results;
}

}  // namespace plait::ir
