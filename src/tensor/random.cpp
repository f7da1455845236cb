#include "tensor/random.h"

#include <atomic>
#include <random>

#include <pthread.h>

#include "core/hash.h"
#include "primitives/elementwise.h"
#include "tensor/recording.h"

namespace plait {
namespace {

/// An odd step with well-mixed bits, so that the streams of nearby seeds do not meet.
constexpr uint64_t kKeyStep = 0x9e3779b97f4a7c15;

/// Philox gives independent streams for distinct keys, however alike they are, so a counter serves.
std::atomic<uint64_t>& key_counter() {
  static std::atomic<uint64_t> counter = [] {
    std::random_device entropy;
    return uint64_t{entropy()} << 32 | entropy();
  }();
  return counter;
}

/// A forked child, such as a data loader's worker, would draw what its parent and its siblings draw. So each moves to a
/// stream of its own, which the seed and its place among the siblings decide.
std::atomic<uint64_t> forks = 0;

void branch_off() {
  HashBuilder stream;
  stream.add(static_cast<int64_t>(key_counter()));
  stream.add(static_cast<int64_t>(forks));
  key_counter() = stream.finish().low;
}

[[maybe_unused]] const int fork_handler = pthread_atfork([] { ++forks; }, nullptr, branch_off);

thread_local const KeySource* scoped_source = nullptr;

}  // namespace

ir::Value next_random_key() {
  Recording& recording = *Recording::current();
  ir::Value key = ir::philox(recording.root_key(), recording.count_draw());
  for (Level* level : recording.levels()) key = level->random_key(key);
  return key;
}

const KeySource& current_key_source() {
  static const KeySource own = [] { return static_cast<int64_t>(key_counter().fetch_add(kKeyStep)); };
  return scoped_source != nullptr ? *scoped_source : own;
}

void seed_keys(uint64_t seed) {
  key_counter() = seed;
  forks = 0;
}

Array draw_key(const KeySource& source) {
  const Recording::Pause pause;
  Array key = Array::allocate(int64, {});
  *key.as<int64_t>() = source();
  return key;
}

KeySourceScope::KeySourceScope(KeySource source)
    : source_(std::move(source)), outer_(std::exchange(scoped_source, &source_)) {}

KeySourceScope::~KeySourceScope() { scoped_source = outer_; }

}  // namespace plait
