#pragma once

#include "frontend.h"

// PyTorch's tensors, reached through its Python API and its DLPack table. Nothing here links against libtorch.

namespace plait::python {

/// The parts of PyTorch and of `plait.torch` that the hot paths call.
struct TorchApi {
  static const TorchApi& get();

  /// Whether the class of `tensor` is known to leave all operators as they are.
  bool is_ordinary(nb::handle tensor) const { return is_ordinary_type(tensor.type()); }
  bool is_ordinary_type(nb::handle type) const {
    return type.is(traced_type) || type.is(tensor_type) || type.is(parameter_type);
  }

  nb::handle tensor_type = imported("torch", "Tensor");
  nb::handle traced_type = imported("plait.torch._traced", "Traced");
  nb::handle parameter_type = imported("torch.nn", "Parameter");
  nb::handle size_type = imported("torch", "Size");
  nb::handle make_wrapper = nb::getattr(tensor_type, "_make_wrapper_subclass").release();
  nb::handle is_neg = nb::getattr(tensor_type, "is_neg").release();
  nb::handle is_conj = nb::getattr(tensor_type, "is_conj").release();
  nb::handle storage_offset = nb::getattr(tensor_type, "storage_offset").release();
  nb::handle untyped_storage = nb::getattr(tensor_type, "untyped_storage").release();
  nb::handle requires_grad = nb::getattr(tensor_type, "requires_grad").release();
  nb::handle is_cpu = nb::getattr(tensor_type, "is_cpu").release();
  nb::handle is_leaf = nb::getattr(tensor_type, "is_leaf").release();
  nb::handle value = nb::getattr(traced_type, "_value").release();
  nb::handle is_grad_enabled = imported("torch", "is_grad_enabled");
  nb::handle is_inference_mode_enabled = imported("torch", "is_inference_mode_enabled");
  nb::handle is_autocast_enabled = imported("torch", "is_autocast_enabled");
  nb::handle is_any_autocast_enabled = imported("torch._C", "_is_any_autocast_enabled");
  nb::handle get_autocast_dtype = imported("torch", "get_autocast_dtype");
  nb::handle get_default_dtype = imported("torch", "get_default_dtype");
  nb::handle count_function_modes = imported("torch._C", "_len_torch_function_stack");
  nb::handle get_function_mode = imported("torch._C", "_get_function_stack_at");
  nb::handle disable_torch_function = imported("torch._C", "DisableTorchFunction");
  nb::handle increment_version = imported("torch._C", "_increment_version");
  nb::handle forward_ad = imported("torch.autograd", "forward_ad");
};

inline bool is_true(nb::handle flag) { return flag.ptr() == Py_True; }

/// Reads a bool through its descriptor.
bool has_property(nb::handle tensor, nb::handle property);
/// Whether it has elements, but on another device. The engine knows such a tensor as a meta tensor.
bool is_elsewhere(nb::handle tensor);

/// An int, or a `torch.SymInt`.
nb::object torch_size(Size size);
nb::object torch_shape(const Shape& shape);

/// Tensors outside a transform, which share their memory with plait's.
class TorchFrontend : public Frontend {
 public:
  TorchFrontend() : Frontend(/*takes_numpy=*/false) {}

  bool is_tensor(nb::handle object) const override { return is_instance(object, TorchApi::get().tensor_type); }
  void borrow_memory(nb::handle tensor, Array& array, Ints& facts) const override;
  nb::object from_array(Array array) const override;
  std::optional<Tensor> to_tensor(nb::handle object) const override;
  nb::object from_tensor(Tensor tensor) const override;
  bool is_own(nb::handle /*tensor*/) const override { return true; }
  std::optional<DType> to_dtype(nb::handle object) const override;
  nb::object from_dtype(DType dtype) const override;
  void add_circumstances(Ints& facts) const override;
  void add_fingerprint(const Objects& captured, Ints& facts) const override;
  void note_writes(const nb::tuple& tensors) const override { TorchApi::get().increment_version(tensors); }

 protected:
  virtual Tensor from_plain(nb::handle tensor) const;
};

/// Tensors inside a transform: plait's go out as `Traced` wrappers, and plain ones join the thread's `Captures`.
class TracedFrontend : public TorchFrontend {
 public:
  std::optional<Tensor> to_tensor(nb::handle object) const override;
  nb::object from_tensor(Tensor tensor) const override;

 protected:
  Tensor from_plain(nb::handle tensor) const override;
};

}  // namespace plait::python
