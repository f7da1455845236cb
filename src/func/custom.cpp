#include "plait/func/custom.h"

#include <algorithm>

#include "cpu/program.h"
#include "func/levels.h"
#include "primitives/builder.h"
#include "tensor/operation.h"
#include "tensor/overlap.h"
#include "tensor/views.h"
#include "transforms/custom_call.h"

// `forward` runs at once, on detached inputs, so that it may do whatever any traced code may. The rules are then
// attached by a call whose body only passes those results on.

namespace plait {
namespace {

using ir::Value;
using ir::Values;

int64_t position_of(const Tensors& tensors, const Tensor& tensor) {
  const auto found = std::ranges::find_if(tensors, [&](const Tensor& each) { return &each.impl() == &tensor.impl(); });
  return found == tensors.end() ? -1 : found - tensors.begin();
}

/// Where the rules find things among the call's operands, which are its inputs followed by its outputs.
struct Layout {
  size_t arity;
  ir::Types output_types;
  /// The outputs that have derivatives.
  Ints differentiable;
  /// -1 for an undefined tensor.
  Ints saved;
  bool materialize_grads;

  Tensors saved_in(const Values& inputs, const Values& outputs) const {
    const Values operands = join(inputs, outputs);
    Tensors tensors;
    for (const int64_t i : saved) tensors.push_back(i < 0 ? Tensor() : Tensor(make_base(operands[i])));
    return tensors;
  }

  Tensor derivative(const Value& value, const ir::Type& type) const {
    if (!value && !materialize_grads) return {};
    return Tensor(make_base(value ? value : ir::zeros(type)));
  }
};

/// As in PyTorch, the gradient of an input that was broadcast may keep the broadcast shape.
Value summed_to(const Value& gradient, const Shape& shape) {
  const int64_t added = gradient.rank() - std::ssize(shape);
  if (added < 0) return gradient;
  Ints axes = range(added);
  for (int64_t axis = added; axis < gradient.rank(); ++axis) {
    if (gradient.shape()[axis] == shape[axis - added]) continue;
    if (shape[axis - added] != 1) return gradient;
    axes.push_back(axis);
  }
  return ir::reshape(ir::sum(gradient, axes), shape);
}

ir::CustomRules rules_for(const CustomFunction& function, const Layout& layout) {
  ir::CustomRules rules{function.name};
  if (function.backward) {
    rules.backward = [name = function.name, rule = function.backward, layout](
                         const Values& inputs, const Values& outputs, const Values& cotangents) {
      Tensors given;
      for (int64_t i = 0; i < std::ssize(layout.output_types); ++i) {
        const int64_t at = position(layout.differentiable, i);
        given.push_back(layout.derivative(at < 0 ? Value() : cotangents[at], layout.output_types[i]));
      }
      const Tensors gradients = rule(layout.saved_in(inputs, outputs), given);
      require<ValueError>(gradients.size() == layout.arity,
                          "the backward of {} has to give {} gradients, one for each input, but gave {}", name,
                          layout.arity, gradients.size());
      Values results(inputs.size());
      for (size_t i = 0; i < layout.arity; ++i) {
        if (gradients[i].defined()) results[i] = summed_to(value_of(gradients[i]), inputs[i].shape());
      }
      return results;
    };
  }
  if (function.jvp) {
    rules.jvp = [name = function.name, rule = function.jvp, layout](const Values& inputs, const Values& outputs,
                                                                    const Values& tangents) {
      Tensors given;
      for (size_t i = 0; i < layout.arity; ++i) given.push_back(layout.derivative(tangents[i], inputs[i].type()));
      const Tensors pushed = rule(layout.saved_in(inputs, outputs), given);
      require<ValueError>(pushed.size() == layout.output_types.size(),
                          "the jvp of {} has to give {} tangents, one for each output, but gave {}", name,
                          layout.output_types.size(), pushed.size());
      Values results;
      for (const int64_t i : layout.differentiable)
        results.push_back(pushed[i].defined() ? value_of(pushed[i]) : Value());
      return results;
    };
  }
  return rules;
}

/// The outputs as the caller sees them: with `function`'s rules, and for a dirty input, that input.
Tensors attach_rules(const CustomFunction& function, const Tensors& inputs, Values operands, const Tensors& arguments,
                     const Tensors& outputs) {
  const Context context = function.setup_context ? function.setup_context(arguments, outputs) : Context{arguments};
  Values results = values_of(outputs);
  Layout layout{inputs.size(), ir::types_of(results), {}, {}, context.materialize_grads};
  for (int64_t i = 0; i < std::ssize(outputs); ++i) {
    results[i] = ir::detach(results[i]);
    if (is_inexact(outputs[i].dtype()) && position_of(context.non_differentiable, outputs[i]) < 0) {
      layout.differentiable.push_back(i);
      operands.push_back(results[i]);
    }
  }

  const Tensors differentiable = pick(outputs, layout.differentiable);
  const auto is_dirty = [&](const Tensor& tensor) { return position_of(context.dirty, tensor) >= 0; };
  std::vector<std::pair<size_t, int64_t>> saved_outputs;
  for (const Tensor& tensor : context.saved) {
    if (!tensor.defined()) {
      layout.saved.push_back(-1);
    } else if (const int64_t input = position_of(arguments, tensor); input >= 0 && !is_dirty(tensor)) {
      layout.saved.push_back(input);
    } else if (const int64_t output = position_of(differentiable, tensor); output >= 0) {
      saved_outputs.emplace_back(layout.saved.size(), output);
      layout.saved.push_back(-1);
    } else {
      layout.saved.push_back(std::ssize(operands));
      operands.push_back(ir::detach(value_of(tensor)));
    }
  }
  for (const auto& [slot, output] : saved_outputs) layout.saved[slot] = std::ssize(operands) + output;

  if (!differentiable.empty()) {
    const Ints passed_on = shifted(range(std::ssize(differentiable)), std::ssize(inputs));
    const Values tied =
        ir::custom_call([&](const Values& all) { return pick(all, passed_on); }, operands, rules_for(function, layout));
    for (size_t i = 0; i < tied.size(); ++i) results[layout.differentiable[i]] = tied[i];
    Recording::current()->has_user_rules = true;
  }

  Tensors tensors = tensors_of(results);
  for (const Tensor& dirty : context.dirty) {
    const int64_t input = position_of(arguments, dirty);
    const int64_t output = position_of(outputs, dirty);
    require<ValueError>(input >= 0 && output >= 0, "a tensor that {} marks as dirty has to be an input and an output",
                        function.name);
    view::write(inputs[input], results[output]);
    tensors[output] = inputs[input];
  }
  return tensors;
}

/// The level whose examples the `vmap` rule is to take together, if any.
BatchLevel* level_for_rule(const Values& inputs) {
  for (BatchLevel* level : BatchLevel::running()) {
    if (!level->varies(inputs)) continue;
    // A rule that is being traced on parameters has no whole batch to hand over.
    const auto is_foreign = [&](const ir::Node* node) {
      return node->is(ir::kParameter) && !level->batch_of(node->output()) &&
             node->output() != Recording::current()->key();
    };
    return std::ranges::any_of(ir::nodes_behind(inputs, level->first_id()), is_foreign) ? nullptr : level;
  }
  return nullptr;
}

/// The outputs for one example, computed by the `vmap` rule for all. A batch that it returns stands for its argument.
Tensors forward_by_rule(const CustomFunction& function, BatchLevel& level, const Tensors& arguments,
                        const Values& operands) {
  Tensors batches;
  flat::Dims in_dims;
  flat::MappedOutputs mapped;
  Values before;
  const Values wholes = level.call_outside([&] {
    const ir::Batched batched = level.batched(operands);
    before = batched.values;
    for (size_t i = 0; i < before.size(); ++i) {
      batches.emplace_back(make_base(before[i]));
      in_dims.push_back(batched.batched[i] ? flat::Dim(0) : std::nullopt);
    }
    mapped = function.vmap(level.size(), level.randomness(), in_dims, batches);
    return values_of(mapped.outputs);
  });
  require<ValueError>(mapped.out_dims.size() == wholes.size(), "the vmap rule of {} gave {} outputs, but {} out_dims",
                      function.name, wholes.size(), mapped.out_dims.size());

  Tensors outputs;
  for (size_t i = 0; i < wholes.size(); ++i) {
    Value one = wholes[i];
    if (const flat::Dim dim = mapped.out_dims[i]) {
      const int64_t axis = *dim < 0 ? *dim + one.rank() : *dim;
      require<ValueError>(0 <= axis && axis < one.rank() && one.shape()[axis] == level.size(),
                          "the vmap rule of {} gave output {} the shape {}, whose dimension {} is not the batch of {}",
                          function.name, i, one.shape(), *dim, level.size());
      one = level.example(ir::move_axis(one, axis, 0));
    }
    const int64_t input = position_of(batches, mapped.outputs[i]);
    const bool was_written = input >= 0 && wholes[i] != before[input];
    if (was_written) write_through(arguments[input], one);
    outputs.push_back(was_written ? arguments[input] : Tensor(make_base(one)));
  }
  return outputs;
}

}  // namespace

Tensors CustomFunction::operator()(const Tensors& inputs) const {
  require<ValueError>(static_cast<bool>(forward), "{} has no forward", name);
  if (!is_tracing()) return forward(inputs);
  Transaction transaction;
  const Values operands = values_of(inputs);
  Tensors arguments;
  for (const Tensor& input : inputs) arguments.push_back(view::detach(input));

  Tensors outputs;
  if (BatchLevel* level = vmap ? level_for_rule(operands) : nullptr) {
    // Derivatives outside the level go through what the rule records; only those inside it need the other rules.
    const ir::Values& variables = Recording::current()->variables;
    const bool is_differentiated_inside =
        std::ranges::any_of(ir::nodes_behind(operands, level->first_id()), [&](const ir::Node* node) {
          return node->is(ir::kVariable) && std::ranges::count(variables, node->output()) > 0;
        });
    outputs = forward_by_rule(*this, *level, is_differentiated_inside ? arguments : inputs, operands);
    if (is_differentiated_inside) outputs = attach_rules(*this, inputs, operands, arguments, outputs);
  } else {
    outputs = attach_rules(*this, inputs, operands, arguments, forward(arguments));
  }
  transaction.finish(outputs);
  return outputs;
}

Tensors host_callback(flat::Function function, const std::vector<TensorType>& results, const Tensors& inputs) {
  auto host = std::make_shared<ir::HostFunction>();
  for (const TensorType& type : results) {
    require<ShapeError>(std::ranges::none_of(type.shape, [](Size size) { return size < 0; }),
                        "host_callback: the shape {} has a negative size", type.shape);
    host->results.push_back({type.dtype, type.shape});
  }
  host->run = [function = std::move(function)](const std::vector<Array>& given, const std::vector<Array>& wanted) {
    // The function may keep or change its arguments, whose memory is the program's.
    Tensors arguments;
    for (const Array& array : given) arguments.emplace_back(contiguous_copy(array));
    const Tensors returned = function(arguments);
    require<ValueError>(returned.size() == wanted.size(), "host_callback: expected {} results, but got {}",
                        wanted.size(), returned.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      const Array array = returned[i].array();
      require<TypeError>(array.dtype == wanted[i].dtype,
                         "host_callback: expected result {} to have dtype {}, but got {}", i, wanted[i].dtype,
                         array.dtype);
      require<ShapeError>(array.shape == wanted[i].shape,
                          "host_callback: expected result {} to have shape {}, but got {}", i, wanted[i].shape,
                          array.shape);
      cpu::copy(wanted[i], array);
    }
  };
  Transaction transaction;
  const Tensors outputs = [&] {
    const ErrorContext context("host_callback");
    return tensors_of(ir::host_call(std::move(host), values_of(inputs)));
  }();
  transaction.finish(outputs);
  return outputs;
}

}  // namespace plait
