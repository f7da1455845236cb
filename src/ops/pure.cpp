#include "ops/pure.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "core/axes.h"
#include "cpu/program.h"
#include "ops/support.h"
#include "plait/core/debug.h"
#include "plait/ops/conversion.h"
#include "tensor/argument_arrays.h"
#include "tensor/random.h"
#include "tensor/recording.h"
#include "tensor/views.h"

namespace plait {
namespace {

using registry::Argument;

/// What a tensor's description starts with, unless that is its rank.
constexpr int64_t kNumber = -1;
constexpr int64_t kRepeated = -2;

std::span<const Argument> listed(const Argument& result) {
  return result.is<Argument::List>() ? std::span(result.as<Argument::List>()) : std::span(&result, 1);
}

/// Whether it is a tensor that is laid out as a program's results are.
bool is_row_major(const Argument& result) {
  if (!result.is<Tensor>() || !result.as<Tensor>().impl().memory) return false;
  const Tensor::Impl& tensor = result.as<Tensor>().impl();
  return tensor.offset == 0 && tensor.memory->strides == contiguous_strides(tensor.memory->shape);
}

}  // namespace

/// The program of a pure call.
struct EagerCall::Replay {
  Ints description;
  cpu::Program program;
  bool takes_key;
  /// That of the result, unless it is a list.
  std::optional<ir::Type> type;

  std::vector<Array> run(std::span<Tensor::Impl* const> tensors, std::span<const Array> destinations = {}) const {
    ArgumentArrays arguments;
    for (const Tensor::Impl* tensor : tensors) arguments.add(*tensor->memory);
    if (takes_key) arguments.add(draw_key(current_key_source()));
    return program.run(arguments.arrays(), {}, destinations);
  }

  Argument result(std::span<Tensor::Impl* const> tensors) const {
    std::vector<Array> arrays = run(tensors);
    if (type) return {Tensor(std::move(arrays[0]))};
    Argument::List items;
    items.reserve(arrays.size());
    for (Array& array : arrays) items.emplace_back().value = Tensor(std::move(array));
    return {std::move(items)};
  }
};

/// What one thread knows of its calls, by the hashes of their descriptions.
class EagerCall::History {
 public:
  static History& of_thread() {
    thread_local History history;
    return history;
  }

  std::shared_ptr<const Replay> find(uint64_t hash) const {
    const auto found = replays_.find(hash);
    return found == replays_.end() ? nullptr : found->second;
  }

  void keep(uint64_t hash, std::shared_ptr<const Replay> replay) {
    if (replays_.size() == kMostReplays) replays_.erase(replays_.begin());
    replays_[hash] = std::move(replay);
    sighting_of(hash) = {};
  }

  /// Notes a call that has no program. Only the second of its kind is worth examining.
  bool is_second_sighting(uint64_t hash) {
    Sighting& sighting = sighting_of(hash);
    if (sighting.hash != hash) sighting = {hash, 0};
    return ++sighting.count == 2;
  }

 private:
  static constexpr size_t kMostReplays = 1024;
  static constexpr int kSightingBits = 12;

  struct Sighting {
    uint64_t hash = 0;
    int64_t count = 0;
  };

  Sighting& sighting_of(uint64_t hash) { return sightings_[hash >> (64 - kSightingBits)]; }

  std::unordered_map<uint64_t, std::shared_ptr<const Replay>> replays_;
  /// Apart from the replays, so that calls which never come again push none of those out.
  std::vector<Sighting> sightings_ = std::vector<Sighting>(size_t{1} << kSightingBits);
};

StandIns::StandIns(std::span<Tensor::Impl* const> originals) : originals_(originals) {
  // Offsets are left out of descriptions, so that all rows of a matrix share a program.
  static const Size& unknown_offset = *new Size(Size::symbol("storage_offset"));  // Threads may outlive it.
  for (const Tensor::Impl* original : originals) {
    const ImplRef stand_in = make_base(ir::parameter(original->type));
    stand_in->strides = to_shape(original->memory->strides);
    stand_in->offset = unknown_offset;
    tensors_.emplace_back(stand_in);
  }
}

Tensor StandIns::operator()(const Tensor& tensor) const {
  const auto found = std::ranges::find(originals_, &tensor.impl());
  return found == originals_.end() ? tensor : tensors_[found - originals_.begin()];
}

std::optional<Tensor> StandIns::operator()(const std::optional<Tensor>& maybe) const {
  return maybe ? std::optional((*this)(*maybe)) : std::nullopt;
}

Tensors StandIns::operator()(Tensors tensors) const {
  for (Tensor& tensor : tensors) tensor = (*this)(tensor);
  return tensors;
}

Argument StandIns::operator()(Argument argument) const {
  if (argument.is<Tensor>()) return {(*this)(argument.as<Tensor>())};
  if (auto* items = std::get_if<Argument::List>(&argument.value)) {
    for (Argument& item : *items) item = (*this)(std::move(item));
  }
  return argument;
}

EagerCall::EagerCall(const void* code) : is_described_(!is_recording() && !is_debugging_nans()) {
  add_word(reinterpret_cast<intptr_t>(code));
  add(default_dtype());
  add(ErrorContext::name());  // A check names the operator that the user called.
}

void EagerCall::add(Scalar number) {
  add(number.dtype());
  add_word(is_inexact(number.dtype()) ? std::bit_cast<int64_t>(number.to_complex().real()) : number.to_int());
  if (is_complex(number.dtype())) add_word(std::bit_cast<int64_t>(number.to_complex().imag()));
}

void EagerCall::add(Size size) {
  is_described_ = is_described_ && !size.is_symbolic();
  if (is_described_) add_word(size.value());
}

void EagerCall::add(std::string_view letters) {
  add(letters.size());
  for (size_t start = 0; start < letters.size() && is_described_; start += sizeof(int64_t)) {
    std::array<char, sizeof(int64_t)> word{};
    letters.copy(word.data(), word.size(), start);
    add_word(std::bit_cast<int64_t>(word));
  }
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
    for (const int64_t stride : impl.memory->strides) add_word(stride);
    add(impl.memory->dtype);
  } else {
    is_described_ = false;
  }
}

void EagerCall::add(const Argument& argument) {
  add(argument.value.index());
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, Slice>) {
          add(value.start);
          add(value.stop);
          add(value.step);
        } else if constexpr (std::is_same_v<T, std::string>) {
          add(std::string_view(value));
        } else if constexpr (!std::is_empty_v<T>) {
          add(value);
        }
      },
      argument.value);
}

uint64_t EagerCall::hash() const {
  uint64_t hash = 0;
  for (const int64_t word : description()) hash = (std::rotl(hash, 23) ^ word) * 0x9e3779b97f4a7c15;
  return hash;
}

std::shared_ptr<const EagerCall::Replay> EagerCall::find_replay(uint64_t hash) const {
  std::shared_ptr<const Replay> replay = History::of_thread().find(hash);
  if (replay && !std::ranges::equal(replay->description, description())) replay.reset();
  return replay;
}

std::shared_ptr<const EagerCall::Replay> EagerCall::record(const Procedure& procedure, int64_t keys) const {
  Recording recording(Recording::Purpose::compile);
  const StandIns stand_ins(tensors());
  ir::Values parameters = values_of(stand_ins.tensors());
  Argument result;
  try {
    result = procedure(stand_ins);
  } catch (const Error&) {
    return nullptr;  // It has just run on the tensors themselves, so it needs what a stand-in lacks.
  }
  if (values_of(stand_ins.tensors()) != parameters || keys != (recording.key() ? 1 : 0)) return nullptr;

  std::vector<const Tensor::Impl*> bases;
  for (const Tensor& stand_in : stand_ins.tensors()) bases.push_back(&stand_in.impl());
  ir::Values values;
  for (const Argument& item : listed(result)) {
    const Tensor::Impl* base = &item.as<Tensor>().impl().base();
    if (std::ranges::count(bases, base) > 0) return nullptr;
    bases.push_back(base);
    values.push_back(value_of(item.as<Tensor>()));
  }
  if (keys > 0) parameters.push_back(recording.key());
  const cpu::Program program(parameters, values, recording.take_effects(), cpu::Fusion::when_it_pays);
  const std::optional<ir::Type> type = result.is<Tensor>() ? std::optional(values[0].type()) : std::nullopt;
  return std::make_shared<const Replay>(Replay{{description().begin(), description().end()}, program, keys > 0, type});
}

Argument EagerCall::examine(const Procedure& procedure, uint64_t hash) const {
  int64_t keys = 0;
  const KeySourceScope counting([&keys, &source = current_key_source()] { return ++keys, source(); },
                                [] { return DrawNumber{Recording::current()->count_draw(), /*is_relative=*/true}; });
  Argument result = procedure({});
  if (std::ranges::all_of(listed(result), is_row_major)) {
    if (auto replay = record(procedure, keys)) History::of_thread().keep(hash, std::move(replay));
  }
  return result;
}

Argument EagerCall::run(const Procedure& procedure) const {
  if (!is_described_) return procedure({});
  const uint64_t key = hash();
  if (const auto replay = find_replay(key)) return replay->result(tensors());
  return History::of_thread().is_second_sighting(key) ? examine(procedure, key) : procedure({});
}

void EagerCall::run_into(const Tensor& target, const Procedure& procedure) const {
  const auto write = [&](const Argument& result) { return write_result(target, result.as<Tensor>()); };
  const uint64_t key = hash();
  const std::shared_ptr<const Replay> replay = is_described_ ? find_replay(key) : nullptr;
  if (replay && view::is_plain_memory(target) && ir::provably_equal(*replay->type, target.impl().type)) {
    replay->run(tensors(), {&*target.impl().memory, 1});
  } else if (replay) {
    write(replay->result(tensors()));
  } else if (is_described_ && History::of_thread().is_second_sighting(key)) {
    write(examine(procedure, key));
  } else {
    operation(ErrorContext::name(), [&] { return write(procedure({})); });
  }
}

}  // namespace plait
