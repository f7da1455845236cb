#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plait/core/symbol.h"
#include "plait/tensor/tensor.h"

/// The transforms on flat lists of tensors. Each is written once, here; a front end only flattens its trees.
/// The function passed in is called exactly once, before the transform returns. Tensors that it captures, from an
/// outer transform or from outside, need no mention.
namespace plait::flat {

using Function = std::function<Tensors(const Tensors&)>;

/// The axis of a tensor that holds the batch, if any. A negative one counts from the end.
using Dim = std::optional<int64_t>;
using Dims = std::vector<Dim>;

struct MappedOutputs {
  Tensors outputs;
  /// One for each output. They come from the function because only then is the tree of outputs known.
  Dims out_dims;
};

/// What a random operator does under `vmap`: throw, give all examples one draw, or give each its own.
enum class Randomness : uint8_t { error, same, different };

struct VmapOptions {
  /// At most this many examples are computed at a time.
  std::optional<int64_t> chunk_size = {};
  Randomness randomness = Randomness::error;
};

Tensors vmap(const std::function<MappedOutputs(const Tensors&)>& function, const Tensors& inputs, const Dims& in_dims,
             const VmapOptions& options = {});

/// What a function under differentiation returns. `aux` is passed through.
struct Outputs {
  Tensors values;
  Tensors aux;
};
/// Its arguments are the tensors to differentiate by; it captures any others.
using Differentiable = std::function<Outputs(const Tensors&)>;

struct Derivatives {
  Tensors derivatives;
  Outputs outputs;
};

/// The gradient, for each input, of the function's one real 0-d value. `outputs.values` is empty unless `with_value`.
Derivatives grad(const Differentiable& function, const Tensors& inputs, bool with_value);

/// A tangent for each value.
Derivatives jvp(const Differentiable& function, const Tensors& inputs, const Tensors& tangents);

/// A linear map at fixed inputs. It may be called many times, under other transforms too.
struct Linearized {
  Function apply;
  Outputs outputs;
};
/// Maps the values' cotangents to the inputs'.
Linearized vjp(const Differentiable& function, const Tensors& inputs);
/// Maps the inputs' tangents to the values'.
Linearized linearize(const Differentiable& function, const Tensors& inputs);

/// A block of shape value.shape + input.shape for each pair, with the input varying fastest. `outputs.values` is empty.
Derivatives jacrev(const Differentiable& function, const Tensors& inputs, std::optional<int64_t> chunk_size = {});
Derivatives jacfwd(const Differentiable& function, const Tensors& inputs, const VmapOptions& options = {});

/// For each value, of its shape, the sum of its second derivatives by every element of the inputs.
Derivatives laplacian(const Differentiable& function, const Tensors& inputs);

/// Runs `function` without its mutations: an enclosing `trace` shows only pure operations, and the writes to inputs
/// are made once, at the end. With `remove_views`, no result shares its elements with another tensor.
Tensors functionalize(const Function& function, const Tensors& inputs, bool remove_views = false);

/// For each input, the dimensions that are symbolic, with their symbols. May be shorter than the inputs.
using DynamicShapes = std::vector<std::vector<std::pair<int64_t, Symbol>>>;

/// The function's results as meta tensors. Nothing is run, allocated or written to.
Tensors eval_shape(const Function& function, const Tensors& inputs);

/// The function's graph, as text.
std::string trace(const Function& function, const Tensors& inputs, const DynamicShapes& dynamic_shapes = {});

/// A function traced once, for inputs like those it was made with. It may be called from many threads at once.
/// A front end keeps one for each signature that it meets, and under another transform calls the function itself.
class Compiled {
 public:
  /// Traces `function`; runs nothing.
  Compiled(const Function& function, const Tensors& inputs, const DynamicShapes& dynamic_shapes = {});

  /// Whether the trace holds for `inputs`: their dtypes, shapes and aliasing match, and so does every guard.
  bool accepts(const Tensors& inputs) const;
  /// Runs on inputs that it accepts. Writes to inputs and captured tensors are made once the run has succeeded.
  Tensors operator()(const Tensors& inputs) const;
  /// The same two on bare arrays, which saves a front end the making of tensors. The results share no memory.
  /// An array has no storage offset, so only `accepts` can speak for a trace that `reads_offsets`.
  bool reads_offsets() const;
  bool accepts_arrays(std::span<const Array> inputs) const;
  std::vector<Array> run(std::span<const Array> inputs) const;
  /// The guards, and the plan that a call would follow.
  std::string explain(const Tensors& inputs) const;

  /// Symbols for the dimensions of `inputs` that vary among them and the inputs of `earlier` traces; empty if none
  /// does.
  static DynamicShapes varying_sizes(const std::vector<Compiled>& earlier, const Tensors& inputs);
  /// Plans for the sizes of `earlier` if this trace holds for them too, and was made at much smaller ones. A plan
  /// serves far smaller sizes than it was tuned to, but not far larger ones.
  void anticipate(const Compiled& earlier) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Whether a transform is recording on this thread.
bool in_transform();

}  // namespace plait::flat
