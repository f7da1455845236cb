#pragma once

#include "ir/value.h"
#include "plait/func/flat.h"

// What a front end asks of the running transforms, in order to imitate a tape-based autograd and to join one.

namespace plait::flat {

/// Whether the function being recorded will be run again without being called: under `compile` or `trace`.
bool is_compiling();
/// Whether `tensor.array()` can succeed.
bool is_readable(const Tensor& tensor);
/// Whether the memory of `tensor`, which comes from outside the transforms, will be written to.
bool was_written(const Tensor& tensor);
/// What a tensor from outside, or an input of `compile`, held before any write. For others, what they hold now.
ir::Value initial_value(const Tensor& tensor);
/// Whether a random operator would give each example its own numbers. Throws where it would throw.
bool draws_differ();

/// Elements that `tensor` may have: those of the first example and of the call being compiled, and ones or zeros where
/// not even those are known. Guards no value, but pins symbolic sizes.
Array sample(const Tensor& tensor);

/// Whether reverse mode has a path from `output` back to one of `inputs`.
bool depends_on(const Tensor& output, const Tensors& inputs);
/// The positions of the `outputs` for which it has.
Ints dependent(const Tensors& outputs, const Tensors& inputs);
/// Whether it has one to an input of a running derivative, or to a tensor given to `require_grad`.
bool requires_grad(const Tensor& tensor);
/// For each of `inputs`, whether `outputs` read it other than through `detach` or `no_grad`. Its gradient may be zero.
std::vector<bool> are_attached(const Tensors& outputs, const Tensors& inputs);
/// Makes the present elements of `tensor`, which was made under a transform, a starting point for `gradients`.
void require_grad(const Tensor& tensor);

/// As `torch.autograd.grad`, inside a transform: the gradients of any recorded `inputs`, hooks included. An undefined
/// tensor stands for zero, and in the result for an input that no path reaches.
Tensors gradients(const Tensors& outputs, const Tensors& inputs, const Tensors& cotangents);

/// The 0-d key that all draws of the outermost transform derive from; undefined if it has drawn nothing.
Tensor random_key();

/// The results of the host callbacks that `outputs` need. List them among the inputs of `recorded`, and it runs none.
Tensors host_results(const Tensors& outputs);

/// The pure function from `inputs` to `outputs` that has been recorded, with its hooks and custom rules. It may be
/// called after the transform has ended, under other transforms too, and at other sizes where they were symbolic.
///
/// A tensor from outside, or an input of `compile`, stands for what it held before any write. Whatever else the
/// outputs need is captured. Under `compile` that cannot be done for its inputs or `random_key()`, so list those.
Function recorded(const Tensors& inputs, const Tensors& outputs);

}  // namespace plait::flat
