#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <nanobind/nanobind.h>

#include "ops/registry.h"

// Between Python objects and the engine's types.

namespace plait::python {

namespace nb = nanobind;

using Objects = std::vector<nb::object>;

/// What stands for tensors and dtypes in Python. This class is that of `plait`: its own tensors, and NumPy's arrays.
class Frontend {
 public:
  explicit Frontend(bool takes_numpy = true) : takes_numpy_(takes_numpy) {}
  virtual ~Frontend() = default;

  /// Whether a NumPy array in a tree counts as a tensor. As the argument of an operator it always does.
  bool takes_numpy() const { return takes_numpy_; }

  virtual bool is_tensor(nb::handle object) const;
  /// Nothing if `object` is no tensor.
  virtual std::optional<Tensor> to_tensor(nb::handle object) const;
  virtual nb::object from_tensor(Tensor tensor) const;
  Tensors to_tensors(const Objects& tensors) const;
  /// Describes the memory of `tensor` in `array`, whose vectors are reused. It need not own that memory. Adds to
  /// `facts` what a trace on it depends on besides its type.
  virtual void borrow_memory(nb::handle tensor, Array& array, Ints& facts) const;
  virtual nb::object from_array(Array array) const { return from_tensor(Tensor(std::move(array))); }
  /// Whether `tensor` is of the kind that results are, and not just one that is accepted.
  virtual bool is_own(nb::handle tensor) const;
  virtual std::optional<DType> to_dtype(nb::handle object) const;
  virtual nb::object from_dtype(DType dtype) const;

  /// Adds what a trace depends on besides its arguments.
  virtual void add_circumstances(Ints& /*facts*/) const {}
  /// Adds what changes whenever a trace that holds on to the memory of `captured` goes stale.
  virtual void add_fingerprint(const Objects& /*captured*/, Ints& /*facts*/) const {}
  /// Tells the tensors' library that a compiled call has written to them.
  virtual void note_writes(const nb::tuple& /*tensors*/) const {}

  registry::Argument to_argument(nb::handle object) const;
  /// A list becomes a tuple.
  nb::object from_argument(const registry::Argument& argument) const;

 private:
  bool takes_numpy_;
};

/// Nothing unless `object` is an int or a symbolic size.
std::optional<Size> to_size(nb::handle object);
/// An int wherever the size is known.
nb::object from_size(Size size);
nb::object from_shape(const Shape& shape);
nb::object from_scalar(const Scalar& scalar);

/// The symbolic number inside one of PyTorch's; any other object as it is.
nb::object unwrap_symbolic(nb::handle object);
/// Nothing unless `object` is a symbolic float or bool.
std::optional<Tensor> to_symbolic_number(nb::handle object);
/// `object` with plain numbers for symbolic ones, which pins the sizes that they depend on.
nb::object pin_symbolic(nb::handle object);

/// The attribute `name` of `module`, which is kept for the life of the process.
nb::handle imported(const char* module, const char* name);
/// The text of a string, which owns it. Throws if it has no UTF-8 form.
std::string_view letters_of(nb::handle string);
/// The name of its type.
const char* kind_of(nb::handle object);

/// Takes ownership of the result of a call into Python's C API, or throws its error.
nb::object checked(PyObject* result);

/// A reference to `object` that may be copied and dropped without the GIL, even after the interpreter has ended.
std::shared_ptr<PyObject> share(nb::object object);

inline bool is_instance(nb::handle object, nb::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
}

/// Shows Python's cycle collector the references that C++ holds.
using Visitor = std::function<void(nb::handle)>;

/// Turns a list that holds itself into Python's RecursionError.
struct RecursionGuard {
  RecursionGuard() {
    if (Py_EnterRecursiveCall(" while reading an argument")) throw nb::python_error();
  }
  ~RecursionGuard() { Py_LeaveRecursiveCall(); }
  RecursionGuard(const RecursionGuard&) = delete;
  RecursionGuard& operator=(const RecursionGuard&) = delete;
};

// The parts of the extension module.
void bind_tensor(nb::module_& module);
void bind_files(nb::module_& module);
void bind_symbolic(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_trees(nb::module_& module);
void bind_transforms(nb::module_& module);
void bind_control_flow(nb::module_& module);
void bind_autograd(nb::module_& module);
void bind_watch(nb::module_& module);
void bind_compile(nb::module_& module);
void bind_onnx(nb::module_& module);
void bind_torch(nb::module_& module);
void bind_torch_captures(nb::module_& module);
void bind_torch_modes(nb::module_& module);
void bind_handover(nb::module_& module);

}  // namespace plait::python
