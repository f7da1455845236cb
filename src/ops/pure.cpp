#include "ops/pure.h"

#include <algorithm>
#include <bit>

#include "cpu/program.h"
#include "plait/core/debug.h"
#include "plait/ops/conversion.h"
#include "tensor/argument_arrays.h"
#include "tensor/recording.h"

namespace plait {
namespace {

/// Calls whose descriptions hash alike take turns in a slot.
constexpr int kSlotBits = 9;

struct Slot {
  Ints description;
  std::optional<cpu::Program> program;
};

Slot& slot_for(std::span<const int64_t> description) {
  thread_local std::vector<Slot> slots(size_t{1} << kSlotBits);
  uint64_t hash = 0;
  for (const int64_t word : description) hash = (std::rotl(hash, 23) ^ word) * 0x9e3779b97f4a7c15;
  return slots[hash >> (64 - kSlotBits)];
}

/// What a tensor's description starts with, unless that is its rank.
constexpr int64_t kNumber = -1;
constexpr int64_t kRepeated = -2;

}  // namespace

EagerCall::EagerCall(const void* body) : is_described_(!is_debugging_nans()) {
  add_word(reinterpret_cast<intptr_t>(body));
  add(default_dtype());
}

void EagerCall::add_word(int64_t word) {
  is_described_ = is_described_ && word_count_ < words_.size();
  if (is_described_) words_[word_count_++] = word;
}

void EagerCall::add(Scalar number) {
  add(number.dtype());
  add_word(is_inexact(number.dtype()) ? std::bit_cast<int64_t>(number.to_double()) : number.to_int());
  if (is_complex(number.dtype())) add_word(std::bit_cast<int64_t>(number.to_complex().imag()));
}

void EagerCall::add(const Ints& ints) {
  add_word(std::ssize(ints));
  for (const int64_t each : ints) add_word(each);
}

void EagerCall::add(const Tensor& tensor) {
  Tensor::Impl& impl = tensor.impl();
  const std::span known(tensors_.data(), tensor_count_);
  if (impl.number) {
    add_word(kNumber);
    add(*impl.number);
  } else if (const auto earlier = std::ranges::find(known, &impl); earlier != known.end()) {
    add_word(kRepeated);
    add_word(earlier - known.begin());
  } else if (impl.memory && tensor_count_ < tensors_.size()) {
    tensors_[tensor_count_++] = &impl;
    add(impl.memory->shape);
    add(impl.memory->dtype);
  } else {
    is_described_ = false;
  }
}

Tensor EagerCall::run(const std::function<ir::Value()>& record) const {
  const std::span description(words_.data(), word_count_);
  const std::span tensors(tensors_.data(), tensor_count_);
  Slot& slot = slot_for(description);
  if (!std::ranges::equal(slot.description, description)) {
    Recording recording;
    ir::Values parameters;
    for (Tensor::Impl* tensor : tensors) {
      parameters.push_back(ir::parameter(tensor->type));
      recording.bind(*tensor, parameters.back());
    }
    const ir::Value result = record();
    const ir::Values checks = recording.take_effects();
    slot.program.emplace(cpu::Program(parameters, {result}, checks, cpu::Fusion::when_it_pays));
    slot.description.assign(description.begin(), description.end());
    // A check names this call's operator and line.
    if (!checks.empty()) slot.description.clear();
  }
  ArgumentArrays arguments;
  for (const Tensor::Impl* tensor : tensors) arguments.add(*tensor->memory);
  return Tensor(std::move(slot.program->run(arguments.arrays())[0]));
}

}  // namespace plait
