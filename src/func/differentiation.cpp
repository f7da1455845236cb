#include <algorithm>

#include "func/levels.h"
#include "plait/tensor/grad_mode.h"
#include "primitives/builder.h"
#include "rewrite/optimize.h"
#include "tensor/operation.h"
#include "tensor/overlap.h"
#include "transforms/derivatives.h"

namespace plait {
namespace {

/// While it is open, the recording knows that a derivative is being taken by its variables.
class DerivativeLevel : public Level {
 public:
  explicit DerivativeLevel(const ir::Values& variables = {}) {
    for (const ir::Value& variable : variables) add(variable);
  }
  ~DerivativeLevel() override {
    for (const ir::Value& variable : variables_) {
      recording().variables.erase(std::ranges::find(recording().variables, variable));
    }
  }

  const ir::Values& variables() const { return variables_; }

 protected:
  ir::Value add(const ir::Value& variable) {
    variables_.push_back(variable);
    recording().variables.push_back(variable);
    return variable;
  }

 private:
  ir::Values variables_;
};

/// The level in which the function itself runs.
class VariableLevel : public DerivativeLevel {
 public:
  VariableLevel(std::string_view name, bool allows_randomness) : name_(name), allows_randomness_(allows_randomness) {}

  Tensor variable(const Tensor& input, size_t position) {
    const auto enter = [this, position](const ir::Value& outer) {
      // Once the argument's own writes have reached the source, that carries its derivative.
      if (contains(handed_down_, static_cast<int64_t>(position))) return outer;
      input_of.push_back(position);
      return add(ir::variable(outer));
    };
    const auto leave = [this, position](const ir::Value& inner) {
      handed_down_.push_back(static_cast<int64_t>(position));
      return inner;
    };
    return argument({input, enter, leave}, input.strides());
  }

  void close() {
    for (const Write& write : release_arguments()) write_through(write.source, write.value);
  }

  ir::Value random_key(const ir::Value& outer) override {
    require<TraceError>(allows_randomness_,
                        "a random operation was called under {}, whose randomness is \"error\". Pass randomness "
                        "\"same\" for one draw that all columns share, or \"different\" for a draw for each",
                        name_);
    return outer;
  }

  std::vector<size_t> input_of;

 private:
  std::string_view name_;
  bool allows_randomness_;
  Ints handed_down_;
};

}  // namespace

Differentiation::Differentiation(std::string_view name, const flat::Differentiable& function, const Tensors& inputs,
                                 bool allows_randomness) {
  require<ValueError>(!inputs.empty(), "{}: expected at least one tensor to differentiate by, but got none", name);
  VariableLevel level(name, allows_randomness);
  const GradMode recording_gradients(true);
  Tensors arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    require<ValueError>(is_inexact(inputs[i].dtype()),
                        "{}: can only differentiate by floating or complex tensors, but input {} has dtype {}", name, i,
                        inputs[i].dtype());
    arguments.push_back(level.variable(inputs[i], i));
    input_types_.push_back(inputs[i].impl().type);
  }
  const flat::Outputs outputs = function(arguments);
  values_ = with_hooks(values_of(outputs.values), level.variables()[0].id());
  // A rewrite would lose the origins.
  if (!ir::any_watched(values_)) values_ = rewrite::optimize_for_differentiation(level.variables(), values_);
  aux_ = values_of(outputs.aux);
  level.close();
  variables_ = level.variables();
  input_of_ = std::move(level.input_of);
}

ir::Values Differentiation::push_forward(const ir::Values& tangents, const ir::Values& of) const {
  // The rules may be the user's, whose operators have to record.
  const DerivativeLevel level(variables_);
  const GradMode recording_gradients(true);
  ir::Values seeds;
  for (const size_t input : input_of_) seeds.push_back(tangents[input]);
  return ir::jvp(variables_, seeds, of);
}

ir::Values Differentiation::pull_back(const ir::Values& cotangents) const {
  const DerivativeLevel level(variables_);
  const GradMode recording_gradients(true);
  const ir::Values by_variable = ir::vjp(variables_, values_, cotangents);
  ir::Values by_input(input_types_.size());
  for (size_t i = 0; i < variables_.size(); ++i) {
    ir::Value& total = by_input[input_of_[i]];
    total = total ? total + by_variable[i] : by_variable[i];
  }
  return by_input;
}

void Differentiation::snapshot_captures() {
  const ir::Values rebuilt = on_copies_of_captures(join(variables_, values_));
  const auto first_value = rebuilt.begin() + std::ssize(variables_);
  variables_.assign(rebuilt.begin(), first_value);
  values_.assign(first_value, rebuilt.end());
}

}  // namespace plait
