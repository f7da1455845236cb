#include "func/inspect.h"

#include <algorithm>
#include <ranges>

#include "core/axes.h"
#include "cpu/program.h"
#include "func/host_results.h"
#include "func/levels.h"
#include "func/signature.h"
#include "plait/tensor/grad_mode.h"
#include "primitives/builder.h"
#include "tensor/operation.h"
#include "tensor/overlap.h"
#include "transforms/custom_call.h"
#include "transforms/linear_maps.h"

namespace plait::flat {
namespace {

using ir::Value;
using ir::Values;

Recording& running(std::string_view name) {
  require<TraceError>(is_tracing(), "{}: no transform is running on this thread", name);
  return *Recording::current();
}

int64_t lowest_id(const Values& values) { return std::ranges::min(values, {}, &Value::id).node().id(); }

bool has_gradient_path(const Value& output, const Values& sources);

/// The positions of the `outputs` from which reverse mode reaches one of `sources`.
Ints with_gradient_paths(const Values& outputs, const Values& sources) {
  if (sources.empty()) return {};
  ir::ValueMap<bool> reached;
  for (const Value& source : sources) reached[source.id()] = true;
  const auto carries = [&](const Value& value) { return is_inexact(value.dtype()) && reached.contains(value.id()); };
  for (const ir::Node* node : ir::nodes_behind(outputs, lowest_id(sources))) {
    if (node->is(ir::kParameter) && std::ranges::any_of(BatchLevel::running(), [&](const BatchLevel* level) {
          const Value batch = level->batch_of(node->output());
          return batch && has_gradient_path(batch, sources);
        })) {
      reached[node->id()] = true;
    }
    if (node->primitive().jvp == nullptr || node->is(ir::kStopReverse)) continue;
    if (std::ranges::none_of(node->inputs(), carries)) continue;
    for (int64_t i = 0; i < std::ssize(node->types()); ++i) reached[node->id() + i] = true;
  }
  Ints found = range(std::ssize(outputs));
  std::erase_if(found, [&](int64_t i) { return !carries(outputs[i]); });
  return found;
}

bool has_gradient_path(const Value& output, const Values& sources) {
  return !with_gradient_paths({output}, sources).empty();
}

Value sample_of(const Value& value);

Value sample_of_parameter(const Value& parameter) {
  for (const BatchLevel* level : BatchLevel::running()) {
    const Value batch = level->batch_of(parameter);
    if (batch && level->size() > 0) return sample_of(ir::reshape(ir::slice_axis(batch, 0, 0, 1), parameter.shape()));
  }
  for (const auto& [owner, root] : Recording::current()->roots()) {
    if (root.initial != parameter || !owner->memory) continue;
    to_ints(parameter.shape());
    return ir::reshape(ir::capture(*owner->memory), parameter.shape());
  }
  return ir::full(parameter.shape(), is_inexact(parameter.dtype()) ? 1 : 0, parameter.dtype());
}

Value sample_of(const Value& value) {
  return ir::call(ir::Graph({}, {value}), {}, [](const ir::Node& node, Values inputs) {
    return node.is(ir::kParameter) ? Values{sample_of_parameter(node.output())} : ir::reapply(node, std::move(inputs));
  })[0];
}

/// The graph from `sources` to `results`. A host callback whose results are among the sources does not run in it.
ir::Graph without_repeated_callbacks(const Values& sources, const Values& results) {
  Values parameters = sources;
  Values leaves;
  ir::ValueMap<Value> given;
  for (Value& source : parameters) {
    if (calls_host(source.node())) {
      source = given[source.id()] = ir::parameter(source.type());
    } else {
      leaves.push_back(source);
    }
  }
  if (given.empty()) return {sources, results};
  const auto rule = [&](const ir::Node& node, Values inputs) {
    if (!given.contains(node.id())) return ir::reapply(node, std::move(inputs));
    Values kept;
    for (const Value& output : node.outputs()) kept.push_back(given.at(output.id()));
    return recall(node, std::move(inputs), kept);
  };
  return {parameters, ir::call(ir::Graph(leaves, results), leaves, rule)};
}

}  // namespace

bool is_compiling() {
  const Recording* recording = Recording::current();
  return recording != nullptr && recording->purpose() == Recording::Purpose::compile;
}

bool is_readable(const Tensor& tensor) {
  const Value value = value_of(tensor);
  return !ParameterDependence({value})(value);
}

bool was_written(const Tensor& tensor) {
  Recording* recording = Recording::current();
  if (recording == nullptr) return false;
  Tensor::Impl& base = tensor.impl().base();
  recording->read(base);  // An argument that stands for it may hold the write.
  const std::optional<Array>& memory = base.memory;
  if (!memory) return recording->roots().contains(&base) && base.contents.written_at > 0;
  return std::ranges::any_of(recording->written_roots(),
                             [&](const Recording::Root* root) { return may_overlap(*root->owner->memory, *memory); });
}

Value initial_value(const Tensor& tensor) {
  const Value present = value_of(tensor);
  const auto& roots = running("initial_value").roots();
  const auto root = roots.find(&tensor.impl());
  return root == roots.end() ? present : root->second.initial;
}

bool draws_differ() {
  if (!is_tracing()) return false;
  const Value shared = ir::literal(0, int64);
  Value key = shared;
  for (Level* level : Recording::current()->levels()) key = level->random_key(key);
  return key != shared;
}

Array sample(const Tensor& tensor) {
  if (!is_tracing()) return tensor.array();
  const ir::EffectScope discarded;
  const Values values = at_present_sizes({sample_of(value_of(tensor))});
  const Recording::Pause pause;
  return cpu::evaluate(values)[0];
}

bool depends_on(const Tensor& output, const Tensors& inputs) {
  return has_gradient_path(value_of(output), values_of(inputs));
}

Ints dependent(const Tensors& outputs, const Tensors& inputs) {
  return with_gradient_paths(values_of(outputs), values_of(inputs));
}

bool requires_grad(const Tensor& tensor) {
  return is_tracing() && has_gradient_path(value_of(tensor), Recording::current()->variables);
}

std::vector<bool> are_attached(const Tensors& outputs, const Tensors& inputs) {
  const Values roots = values_of(outputs);
  ir::ValueMap<bool> needed;
  for (const Value& root : roots) needed[root.node().id()] = true;
  const auto nodes = ir::nodes_behind(roots);
  for (const ir::Node* node : std::views::reverse(nodes)) {
    if (!needed.contains(node->id()) || node->is(ir::kDetach) || node->is(ir::kStopReverse)) continue;
    for (const Value& input : node->inputs()) needed[input.node().id()] = true;
  }
  std::vector<bool> attached;
  for (const Tensor& input : inputs) attached.push_back(needed.contains(value_of(input).node().id()));
  return attached;
}

void require_grad(const Tensor& tensor) {
  Recording& recording = running("requires_grad_");
  require<TypeError>(is_inexact(tensor.dtype()),
                     "requires_grad_: only floating and complex tensors have gradients, but got dtype {}",
                     tensor.dtype());
  const Value variable = ir::variable(value_of(tensor));
  recording.variables.push_back(variable);
  rename_value(tensor, variable);
}

Tensors gradients(const Tensors& outputs, const Tensors& inputs, const Tensors& cotangents) {
  running("autograd.grad");
  require<ValueError>(!inputs.empty(), "autograd.grad: expected at least one input, but got none");
  const Values seeds = directions("autograd.grad", "cotangent", cotangents, ir::types_of(values_of(outputs)));
  Values sources = values_of(inputs);
  const Values results = with_hooks(values_of(outputs), lowest_id(sources), &sources);

  // A derivative stops at its inputs, so one that lies behind another needs a pass of its own.
  const auto lies_behind_another = [&](const Value& source) {
    return std::ranges::any_of(sources, [&](const Value& other) {
      return other.id() >= source.id() && &other != &source && has_gradient_path(other, {source});
    });
  };
  std::vector<Ints> passes(1);
  for (int64_t i = 0; i < std::ssize(sources); ++i) {
    (lies_behind_another(sources[i]) ? passes.emplace_back() : passes[0]).push_back(i);
  }

  Values found(sources.size());
  for (const Ints& pass : passes) {
    if (pass.empty()) continue;
    const GradMode recording_gradients(true);
    const Values pulled = ir::to_gradients(ir::pull_back(pick(sources, pass), results, ir::from_gradients(seeds)));
    for (size_t i = 0; i < pass.size(); ++i) found[pass[i]] = pulled[i];
  }
  Tensors tensors;
  for (size_t i = 0; i < found.size(); ++i) {
    const auto reaches = [&](const Value& result) { return has_gradient_path(result, {sources[i]}); };
    if (!found[i] && std::ranges::any_of(results, reaches)) found[i] = ir::zeros(sources[i].type());
    tensors.push_back(found[i] ? tensor_of(found[i]) : Tensor());
  }
  return tensors;
}

Tensor random_key() {
  const Value& key = running("random_key").key();
  return key ? Tensor(make_base(key)) : Tensor();
}

Tensors host_results(const Tensors& outputs) {
  running("host_results");
  const Values roots = values_of(outputs);
  Tensors results;
  for (const ir::Node* node : ir::nodes_behind(roots)) {
    if (!calls_host(*node)) continue;
    for (const Value& result : node->outputs()) results.emplace_back(make_base(result));
  }
  return results;
}

Function recorded(const Tensors& inputs, const Tensors& outputs) {
  Recording& recording = running("recorded");
  Values sources;
  for (const Tensor& input : inputs) sources.push_back(initial_value(input));
  // Rebuilding would record the checks a second time.
  const ir::EffectScope discarded;
  const Values results = with_hooks(values_of(outputs), 0, &sources);

  return [graph = std::make_shared<const ir::Graph>(without_repeated_callbacks(sources, results)),
          has_user_rules = recording.has_user_rules](const Tensors& arguments) {
    const ir::Types types = ir::types_of(graph->parameters());
    // A derivative that is compiled for the same symbols keeps them.
    Bindings bindings;
    const auto same = [](const ir::Type& a, const ir::Type& b) { return ir::provably_equal(a, b); };
    if (!std::ranges::equal(types, types_of(arguments), same) && !match(types, arguments, bindings)) {
      fail<ValueError>("the function was recorded for {}, but got {}", describe(types), describe(types_of(arguments)));
    }

    Transaction transaction;
    Recording::current()->has_user_rules |= has_user_rules;
    const Values given = values_of(arguments);
    Tensors replayed =
        tensors_of(bindings.empty() ? ir::call(*graph, given) : ir::call(ir::substitute(*graph, bindings), given));
    transaction.finish(replayed);
    return replayed;
  };
}

}  // namespace plait::flat
