#include "torch_tensors.h"

#include <algorithm>
#include <array>

#include "core/axes.h"
#include "core/require.h"
#include "core/symbols.h"
#include "dlpack.h"
#include "io/dlpack.h"
#include "plait/ops/conversion.h"
#include "plait/tensor/symbolic.h"
#include "tensor/impl.h"
#include "torch_captures.h"

namespace plait::python {
namespace {

/// The layout of DLPack 1.3's DLPackExchangeAPI.
struct ExchangeApi {
  uint32_t major;
  uint32_t minor;
  const void* older;
  const void* allocate;
  int (*managed_from_object)(void* object, DLManagedTensorVersioned** tensor);
  int (*managed_to_object)(DLManagedTensorVersioned* tensor, void** object);
  int (*describe_object)(void* object, DLTensor* description);
};

const ExchangeApi& exchange_api() {
  static const ExchangeApi* const api = [] {
    const nb::object capsule = TorchApi::get().tensor_type.attr("__dlpack_c_exchange_api__");
    const auto* table = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (!table) throw nb::python_error();
    require<Error>(table->major == 1, "expected PyTorch to speak DLPack 1, not {}", table->major);
    return table;
  }();
  return *api;
}

constexpr size_t kDTypeCount = static_cast<size_t>(complex128) + 1;

const std::array<nb::handle, kDTypeCount>& torch_dtypes() {
  static const auto dtypes = [] {
    std::array<nb::handle, kDTypeCount> found;
    for (size_t i = 0; i < kDTypeCount; ++i) found[i] = imported("torch", std::string(to_string(DType(i))).c_str());
    return found;
  }();
  return dtypes;
}

/// Valid until the tensor changes.
std::optional<DLTensor> try_describe(nb::handle tensor) {
  DLTensor description{};
  if (exchange_api().describe_object(tensor.ptr(), &description) == 0) return description;
  PyErr_Clear();
  return std::nullopt;
}

DLTensor describe(nb::handle tensor) {
  if (const std::optional<DLTensor> description = try_describe(tensor)) return *description;
  static const nb::handle is_wrapped = imported("torch._C._functorch", "is_functorch_wrapped_tensor");
  require<TypeError>(!is_true(is_wrapped(tensor)),
                     "a transform of torch.func cannot run around one of plait; take both from plait.torch");
  fail<TypeError>(
      "expected a dense tensor in the CPU's memory, but got a {} with layout {} on device {}. A function "
      "may capture a sparse tensor, but cannot take or return one",
      kind_of(tensor), nb::str(nb::getattr(tensor, "layout")).c_str(), nb::str(nb::getattr(tensor, "device")).c_str());
}

/// Whether the memory holds the elements' conjugates or negations.
bool has_lazy_bit(nb::handle tensor, const DLTensor& description) {
  const bool is_complex = description.dtype.code == kDLComplex;
  return is_true(TorchApi::get().is_neg(tensor)) || (is_complex && is_true(TorchApi::get().is_conj(tensor)));
}

nb::object read_property(nb::handle tensor, nb::handle property) {
  return checked(Py_TYPE(property.ptr())->tp_descr_get(property.ptr(), tensor.ptr(), nullptr));
}

bool requires_grad(nb::handle tensor) { return has_property(tensor, TorchApi::get().requires_grad); }
bool is_on_cpu(nb::handle tensor) { return has_property(tensor, TorchApi::get().is_cpu); }

int64_t code_of(nb::handle object) { return reinterpret_cast<int64_t>(object.ptr()); }
int64_t device_code(nb::handle tensor) { return nb::hash(nb::str(nb::getattr(tensor, "device"))); }

/// A subclass with `__torch_dispatch__` need not hold its elements in its memory, or have any.
void require_own_elements(nb::handle tensor) {
  const TorchApi& api = TorchApi::get();
  if (api.is_ordinary(tensor)) return;
  require<TypeError>(tensor.type().attr("__torch_dispatch__").is(api.tensor_type.attr("__torch_dispatch__")),
                     "expected a dense tensor, but got a {}, whose __torch_dispatch__ plait cannot run; pass the "
                     "tensors that it holds",
                     kind_of(tensor));
}

Array share_memory(nb::handle tensor, const DLTensor& description) {
  // The storage is held, not the tensor: an assignment to `.data` gives a tensor other memory.
  Array array;
  io::read_dlpack(description, share(TorchApi::get().untyped_storage(tensor)), array);
  return array;
}

Tensor import_meta(nb::handle tensor) {
  Shape shape;
  for (const nb::handle size : tensor.attr("shape")) shape.push_back(nb::cast<int64_t>(size));
  const std::optional<DType> dtype = TorchFrontend().to_dtype(tensor.attr("dtype"));
  require<TypeError>(dtype.has_value(), "plait has no dtype {}", nb::str(nb::getattr(tensor, "dtype")).c_str());
  return meta(std::move(shape), *dtype);
}

bool is_symbolic(const Shape& shape) { return std::ranges::any_of(shape, &Size::is_symbolic); }

/// PyTorch's own meta tensors cannot hold plait's symbols.
nb::object export_meta(Tensor tensor) {
  const TracedFrontend traced;
  if (is_symbolic(tensor.shape())) return traced.from_tensor(std::move(tensor));
  static const nb::handle empty = imported("torch", "empty");
  return empty(from_shape(tensor.shape()), nb::arg("dtype") = traced.from_dtype(tensor.dtype()),
               nb::arg("device") = "meta");
}

Array elements_of(nb::handle tensor) {
  const DLTensor description = describe(tensor);
  if (!has_lazy_bit(tensor, description)) return share_memory(tensor, description);
  static const nb::handle resolve = imported("plait.torch._traced", "resolve_lazy_bits");
  const nb::object resolved = resolve(tensor);
  return share_memory(resolved, describe(resolved));
}

Tensor import_plain(nb::handle tensor) {
  require_own_elements(tensor);
  if (!is_on_cpu(tensor)) return import_meta(tensor);
  Tensor imported(elements_of(tensor));
  imported.impl().offset = nb::cast<int64_t>(TorchApi::get().storage_offset(tensor));
  return imported;
}

nb::object export_array(Array array) {
  void* object = nullptr;
  if (exchange_api().managed_to_object(io::to_dlpack(std::move(array)), &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

/// Symbolic sizes appear with their present values; PyTorch's own code is told to ask for them instead.
nb::object estimates(const Shape& sizes) {
  nb::tuple_builder integers(sizes.size());
  for (const Size& size : sizes) integers.put(estimate(size));
  return integers.commit();
}

}  // namespace

bool has_property(nb::handle tensor, nb::handle property) { return is_true(read_property(tensor, property)); }

bool is_elsewhere(nb::handle tensor) { return !is_on_cpu(tensor) && !is_true(tensor.attr("is_meta")); }

nb::object torch_size(Size size) {
  if (!size.is_symbolic()) return from_size(size);
  static const nb::handle to_torch = imported("plait.torch._symbolic", "to_torch");
  return to_torch(from_size(size));
}

nb::object torch_shape(const Shape& shape) {
  nb::tuple_builder sizes(shape.size());
  for (const Size& size : shape) sizes.put(torch_size(size));
  return TorchApi::get().size_type(sizes.commit());
}

const TorchApi& TorchApi::get() {
  static const TorchApi api;
  return api;
}

std::optional<Tensor> TorchFrontend::to_tensor(nb::handle object) const {
  const TorchApi& api = TorchApi::get();
  if (is_instance(object, api.traced_type)) return nb::cast<Tensor>(read_property(object, api.value));
  if (is_instance(object, api.tensor_type)) return from_plain(object);
  return std::nullopt;
}

void TorchFrontend::borrow_memory(nb::handle tensor, Array& array, Ints& facts) const {
  const TorchApi& api = TorchApi::get();
  facts.push_back(requires_grad(tensor));
  if (tensor.type().is(api.tensor_type) || tensor.type().is(api.parameter_type)) [[likely]] {
    // Where DLPack can describe it, that tells its device too.
    const std::optional<DLTensor> description = try_describe(tensor);
    if (description && description->device.device_type == kDLCPU && !has_lazy_bit(tensor, *description)) {
      return io::read_dlpack(*description, nullptr, array);
    }
  }
  if (!api.is_ordinary(tensor)) facts.push_back(code_of(tensor.type()));
  if (!is_on_cpu(tensor)) {
    facts.push_back(device_code(tensor));
    if (is_elsewhere(tensor)) {
      // Its type selects the trace, which PyTorch runs.
      const Tensor type = import_meta(tensor);
      const Ints shape = to_ints(type.shape());
      array = {nullptr, type.dtype(), shape, contiguous_strides(shape)};
      return;
    }
    if (!is_instance(tensor, api.traced_type)) describe(tensor);  // It raises for a meta tensor.
  }
  Frontend::borrow_memory(tensor, array, facts);
}

nb::object TorchFrontend::from_array(Array array) const { return export_array(std::move(array)); }

Tensor TorchFrontend::from_plain(nb::handle tensor) const { return import_plain(tensor); }

nb::object TorchFrontend::from_tensor(Tensor tensor) const {
  if (is_meta(tensor)) return export_meta(std::move(tensor));
  Array array = evaluate(tensor);
  // PyTorch has no negative strides, and writes to any memory.
  if (std::ranges::any_of(array.strides, [](int64_t stride) { return stride < 0; }) || array.read_only) {
    array = evaluate(clone(tensor));
  }
  return export_array(std::move(array));
}

std::optional<DType> TorchFrontend::to_dtype(nb::handle object) const {
  for (size_t i = 0; i < kDTypeCount; ++i) {
    if (object.is(torch_dtypes()[i])) return DType(i);
  }
  return std::nullopt;
}

nb::object TorchFrontend::from_dtype(DType dtype) const {
  return nb::borrow(torch_dtypes()[static_cast<size_t>(dtype)]);
}

void TorchFrontend::add_circumstances(Ints& facts) const {
  const TorchApi& api = TorchApi::get();
  const bool is_autocast = is_true(api.is_any_autocast_enabled()) && is_true(api.is_autocast_enabled("cpu"));
  facts.insert(facts.end(),
               {is_true(api.is_grad_enabled()), code_of(api.get_default_dtype()),
                is_true(api.is_inference_mode_enabled()), is_autocast ? code_of(api.get_autocast_dtype("cpu")) : 0,
                nb::cast<int64_t>(api.forward_ad.attr("_current_level"))});
  for (auto depth = nb::cast<int>(api.count_function_modes()); depth-- > 0;) {
    facts.push_back(code_of(api.get_function_mode(depth).type()));
  }
}

void TorchFrontend::add_fingerprint(const Objects& captured, Ints& facts) const {
  for (const nb::object& tensor : captured) {
    if (!is_on_cpu(tensor)) {
      const Tensor type = import_meta(tensor);
      facts.insert(facts.end(), {device_code(tensor), static_cast<int64_t>(type.dtype()), requires_grad(tensor)});
      for (const Size& size : type.shape()) facts.push_back(size.value());
      continue;
    }
    const DLTensor description = describe(tensor);
    facts.insert(facts.end(), {reinterpret_cast<int64_t>(description.data), description.dtype.code,
                               description.dtype.bits, description.ndim, requires_grad(tensor)});
    facts.insert(facts.end(), description.shape, description.shape + description.ndim);
    facts.insert(facts.end(), description.strides, description.strides + description.ndim);
    // The trace holds a copy of such a tensor.
    if (has_lazy_bit(tensor, description)) facts.push_back(nb::cast<int64_t>(tensor.attr("_version")));
  }
}

std::optional<Tensor> TracedFrontend::to_tensor(nb::handle object) const {
  std::optional<Tensor> tensor = TorchFrontend::to_tensor(object);
  if (Captures* captures = Captures::current(); tensor && captures != nullptr)
    captures->aliases().require_readable(*tensor);
  return tensor;
}

nb::object TracedFrontend::from_tensor(Tensor tensor) const {
  const TorchApi& api = TorchApi::get();
  const Shape strides = tensor.strides();
  const auto wrap = [&](const auto&... options) {
    return api.make_wrapper(api.traced_type, estimates(tensor.shape()), estimates(strides),
                            estimate(tensor.storage_offset()), nb::none(), from_dtype(tensor.dtype()), options...);
  };
  const bool has_symbols = is_symbolic(tensor.shape()) || is_symbolic(strides) || tensor.storage_offset().is_symbolic();
  const nb::object wrapper = has_symbols ? wrap(nb::arg("dispatch_sizes_strides_policy") = "sizes") : wrap();
  wrapper.attr("_value") = std::move(tensor);
  return wrapper;
}

Tensor TracedFrontend::from_plain(nb::handle tensor) const {
  Captures* const captures = Captures::current();
  require<TraceError>(captures != nullptr, "no transform is running on this thread");
  return captures->add(tensor);
}

}  // namespace plait::python
