#pragma once

#include <functional>
#include <string>
#include <vector>

#include "plait/func/flat.h"

// Ways to put one's own code under the transforms: derivative rules, hooks and foreign functions.

namespace plait {

/// What `setup_context` tells the transforms about one call. Its tensors are told apart by identity.
struct Context {
  /// What the rules get back, each with its own batch dimensions. Inputs and outputs keep their derivatives, for
  /// higher orders; any other tensor is a constant. A rule must not reach a traced tensor in any other way.
  Tensors saved;
  /// The outputs that have no derivative. Integer ones need no mention.
  Tensors non_differentiable;
  /// The inputs that `forward` wrote to. It has to return each of them.
  Tensors dirty;
  /// Whether the rules get zeros, instead of an undefined tensor, for a derivative that is absent.
  bool materialize_grads = true;
};

/// A function with its own derivatives. Only `forward` is required. Other arguments than tensors are captured.
struct CustomFunction {
  /// A rule may give an undefined tensor for zeros.
  using Rule = std::function<Tensors(const Tensors& saved, const Tensors& derivatives)>;

  std::string name = "the custom function";
  /// No derivative flows through it, nor to the tensors that it captures.
  flat::Function forward;
  /// Gets the very tensors that `forward` took and gave. Without it, the inputs are saved.
  std::function<Context(const Tensors& inputs, const Tensors& outputs)> setup_context = {};
  /// The inputs' gradients, given the outputs'. It is written for one example, and need not be linear.
  Rule backward = {};
  /// The outputs' tangents, given the inputs'. Without `backward`, reverse mode transposes it.
  Rule jvp = {};
  /// Stands in for `forward` under `vmap`, on whole batches; `in_dims` are 0 or empty. Without it, the batching of
  /// `forward` is derived, as that of the other rules always is.
  std::function<flat::MappedOutputs(Size batch_size, flat::Randomness randomness, const flat::Dims& in_dims,
                                    const Tensors& inputs)>
      vmap = {};

  Tensors operator()(const Tensors& inputs) const;
};

/// Passes the whole gradient of `tensor`'s present elements through `hook`, which may return an undefined tensor to
/// leave it unchanged. It lasts until the outermost transform ends or the returned function is called.
std::function<void()> register_hook(const Tensor& tensor, std::function<Tensor(const Tensor&)> hook);

struct TensorType {
  DType dtype;
  Shape shape;
};

/// Calls `function` on plain tensors when the computation runs: once per call and per example, in program order, and
/// also if no result is used. It has no derivative, unless it is the `forward` of a `CustomFunction`.
Tensors host_callback(flat::Function function, const std::vector<TensorType>& results, const Tensors& inputs);

struct GradcheckOptions {
  /// The step of the central differences.
  double eps = 1e-6;
  double atol = 1e-5;
  double rtol = 1e-3;
  bool reverse = true;
  bool forward = true;
  /// Derivatives are checked up to this order.
  int order = 1;
};

/// Compares the derivatives of `function` with finite differences, and throws a `ValueError` that names the first
/// entry that differs. Floating inputs have to be float64 or complex128; the others are held fixed.
void gradcheck(const flat::Function& function, const Tensors& inputs, const GradcheckOptions& options = {});

}  // namespace plait
