#pragma once

#include <span>
#include <vector>

#include "tensor/impl.h"

namespace plait {

/// The arrays that a program is run on. Their vectors are kept from call to call, which saves two allocations for each.
class ArgumentArrays {
 public:
  ArgumentArrays() : arrays_(std::move(spare())) {}
  explicit ArgumentArrays(const Tensors& tensors) : ArgumentArrays() {
    for (const Tensor& tensor : tensors) {
      if (const std::optional<Array>& memory = tensor.impl().memory) {
        add(*memory);
      } else {
        add(tensor.array());
      }
    }
  }
  ~ArgumentArrays() {
    for (size_t i = 0; i < count_; ++i) arrays_[i].data.reset();
    spare() = std::move(arrays_);
  }
  ArgumentArrays(const ArgumentArrays&) = delete;
  ArgumentArrays& operator=(const ArgumentArrays&) = delete;

  void add(const Array& array) {
    if (count_ == arrays_.size()) arrays_.emplace_back();
    arrays_[count_++] = array;
  }
  std::span<const Array> arrays() const { return {arrays_.data(), count_}; }

 private:
  static std::vector<Array>& spare() {
    thread_local std::vector<Array> arrays;
    return arrays;
  }

  std::vector<Array> arrays_;
  size_t count_ = 0;
};

}  // namespace plait
