#include "io/dlpack.h"

#include "core/axes.h"
#include "core/require.h"
#include "tensor/layout.h"

namespace plait {
namespace {

// What DLPack 1.0 added. Debian's header predates it.
constexpr uint8_t kBoolCode = 6;
constexpr uint64_t kReadOnlyFlag = 1;
struct VersionedTensor {
  uint32_t major = 1;
  uint32_t minor = 0;
  void* manager_ctx = nullptr;
  void (*deleter)(VersionedTensor*) = nullptr;
  uint64_t flags = 0;
  DLTensor dl_tensor{};
};

uint8_t type_code(DType dtype) {
  if (dtype == bool_) return kBoolCode;
  if (dtype == bfloat16) return kDLBfloat;
  if (is_complex(dtype)) return kDLComplex;
  if (is_floating(dtype)) return kDLFloat;
  return dtype == uint8 ? kDLUInt : kDLInt;
}

DType dtype_from(DLDataType foreign) {
  require<TypeError>(foreign.lanes == 1, "expected single elements, but got vectors of {} lanes", foreign.lanes);
  for (const DType dtype :
       {float32, float64, int64, bool_, int32, complex64, complex128, bfloat16, float16, uint8, int8, int16}) {
    if (type_code(dtype) == foreign.code && 8 * itemsize(dtype) == foreign.bits) return dtype;
  }
  require<TypeError>(foreign.code != kDLUInt, "plait has no dtype uint{}; convert the array to a signed one",
                     int{foreign.bits});
  fail<TypeError>("plait has no dtype for DLPack's type code {} with {} bits; convert the array to one that it has",
                  int{foreign.code}, int{foreign.bits});
}

template <typename Managed>
std::shared_ptr<void> take_ownership(Managed* managed) {
  require<ValueError>(managed != nullptr, "expected a managed tensor, but got a null pointer");
  return {managed, [](Managed* self) {
            if (self->deleter) self->deleter(self);
          }};
}

template <typename Managed>
Managed* lend(Array array) {
  struct Loan : Managed {
    Array array;
  };
  auto* const loan = new Loan{{}, std::move(array)};
  loan->deleter = [](Managed* self) { delete static_cast<Loan*>(self); };
  loan->dl_tensor = {.data = loan->array.data.get(),
                     .device = {kDLCPU, 0},
                     .ndim = static_cast<int>(loan->array.shape.size()),
                     .dtype = io::dlpack_dtype(loan->array.dtype),
                     .shape = loan->array.shape.data(),
                     .strides = loan->array.strides.data()};
  return loan;
}

}  // namespace

DLDataType io::dlpack_dtype(DType dtype) { return {type_code(dtype), static_cast<uint8_t>(8 * itemsize(dtype)), 1}; }

void io::read_dlpack(const DLTensor& description, const std::shared_ptr<void>& owner, Array& array) {
  require<TypeError>(description.device.device_type == kDLCPU,
                     "expected a tensor on the CPU, but got one on DLPack's device type {}; move it there first",
                     static_cast<int>(description.device.device_type));
  require<ShapeError>(description.ndim >= 0 && description.ndim <= kMaxRank,
                      "a tensor may have 0 to {} dimensions, but got {}", kMaxRank, description.ndim);
  array.data = {owner, static_cast<std::byte*>(description.data) + description.byte_offset};
  array.read_only = false;
  array.dtype = dtype_from(description.dtype);
  array.shape.assign(description.shape, description.shape + description.ndim);
  if (description.strides) {
    array.strides.assign(description.strides, description.strides + description.ndim);
  } else {
    array.strides = contiguous_strides(array.shape);
  }
  require_addressable(array);
}

DLManagedTensorVersioned* io::to_dlpack(Array array) {
  const uint64_t flags = array.read_only ? kReadOnlyFlag : 0;
  auto* const managed = lend<VersionedTensor>(std::move(array));
  managed->flags = flags;
  return reinterpret_cast<DLManagedTensorVersioned*>(managed);
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  const ErrorContext context("from_dlpack");
  auto* const versioned = reinterpret_cast<VersionedTensor*>(managed);
  const std::shared_ptr<void> owner = take_ownership(versioned);
  require<ValueError>(versioned->major == 1, "expected version 1 of DLPack, but got version {}", versioned->major);
  Array array;
  io::read_dlpack(versioned->dl_tensor, owner, array);
  array.read_only = (versioned->flags & kReadOnlyFlag) != 0;
  return Tensor(std::move(array));
}

Tensor from_dlpack(DLManagedTensor* managed) {
  const ErrorContext context("from_dlpack");
  const std::shared_ptr<void> owner = take_ownership(managed);
  Array array;
  io::read_dlpack(managed->dl_tensor, owner, array);
  return Tensor(std::move(array));
}

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor) {
  const ErrorContext context("to_dlpack");
  return io::to_dlpack(tensor.array());
}

DLManagedTensor* to_unversioned_dlpack(const Tensor& tensor) {
  const ErrorContext context("to_unversioned_dlpack");
  Array array = tensor.array();
  require<ValueError>(!array.read_only, "the receiver could not tell that the tensor is read-only. Clone it first");
  return lend<DLManagedTensor>(std::move(array));
}

}  // namespace plait
