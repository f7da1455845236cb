#include "tensor/random.h"

#include <atomic>
#include <random>

#include <pthread.h>

#include "core/hash.h"
#include "core/require.h"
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

thread_local const KeySourceScope* current_scope = nullptr;

}  // namespace

ir::Value next_random_key() {
  Recording& recording = *Recording::current();
  ir::Value key =
      current_scope != nullptr ? current_scope->next_key() : ir::philox(recording.root_key(), recording.count_draw());
  for (Level* level : recording.levels()) key = level->random_key(key);
  return key;
}

const KeySource& current_key_source() {
  static const KeySource own = [] { return static_cast<int64_t>(key_counter().fetch_add(kKeyStep)); };
  return current_scope != nullptr ? current_scope->source() : own;
}

void seed_keys(uint64_t seed) {
  const Recording* recording = Recording::current();
  require<TraceError>(
      recording == nullptr || (recording->purpose() != Recording::Purpose::compile && !recording->key()),
      "manual_seed: has no effect under compile, or after a transform's first draw; call it outside");
  key_counter() = seed;
  forks = 0;
}

Array draw_key(const KeySource& source) {
  const Recording::Pause pause;
  Array key = Array::allocate(int64, {});
  *key.as<int64_t>() = source();
  return key;
}

KeySourceScope::KeySourceScope(KeySource source, std::function<DrawNumber()> next_draw)
    : source_(std::move(source)), next_draw_(std::move(next_draw)), outer_(std::exchange(current_scope, this)) {}

KeySourceScope::~KeySourceScope() { current_scope = outer_; }

ir::Value KeySourceScope::next_key() const {
  const DrawNumber draw = next_draw_();
  if (draw.is_relative) return ir::philox(Recording::current()->root_key(), draw.number);
  return ir::capture(draw_key([&] { return draw.number; }));
}

}  // namespace plait
