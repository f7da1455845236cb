#pragma once

#include <unordered_map>

#include "frontend.h"
#include "tensor/random.h"
#include "torch_aliases.h"

namespace plait::python {

/// The sources of one outermost transform: the plain tensors that it has met, each with the one plait tensor that
/// stands for it. While it is open, the engine follows PyTorch's generator and default dtype.
class Captures {
 public:
  /// Null outside a transform.
  static Captures* current();
  void open();
  void close();

  /// Makes the inputs of a trace the first sources, before anything is captured, and again for each further attempt.
  /// Other transforms capture their arguments.
  void bind_arguments(const Objects& arguments, const Tensors& inputs);
  Tensor add(nb::handle plain);
  /// Lets `successor`, an alias of `plain`, take its place, so that `plain` can be given other memory.
  void replace(nb::handle plain, nb::object successor);

  Aliases& aliases() { return aliases_; }
  const Objects& sources() const { return sources_; }
  const Tensors& tensors() const { return tensors_; }
  Objects captured() const { return {sources_.begin() + argument_count_, sources_.end()}; }
  Tensors requiring_grad() const;
  /// The positions of the sources that will be written to.
  Ints written() const;
  bool is_on_cpu() const { return is_on_cpu_; }
  /// PyTorch's grad mode outside the transform.
  bool tracks_gradients() const { return tracks_gradients_; }

 private:
  void inspect(nb::handle plain, const Tensor& tensor);

  /// Those of the captured sources.
  std::unordered_map<PyObject*, size_t> positions_;
  Objects sources_;
  Tensors tensors_;
  int64_t argument_count_ = 0;
  Aliases aliases_;
  bool is_on_cpu_ = true;
  bool tracks_gradients_ = true;
  Captures* outer_ = nullptr;
  std::unique_ptr<KeySourceScope> keys_;
  DType outer_default_dtype_ = float32;
};

}  // namespace plait::python
