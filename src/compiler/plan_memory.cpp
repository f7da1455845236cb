#include "compiler/plan_memory.h"

#include <map>
#include <set>
#include <utility>

#include "core/pool.h"

namespace plait::compiler {
namespace {

void collect(const Loop& loop, std::vector<int>& buffers) {
  for (const Loop::Operand& operand : loop.operands) buffers.push_back(operand.view.buffer);
}
void collect(const Matmul& matmul, std::vector<int>& buffers) {
  buffers = {matmul.a.buffer, matmul.b.buffer, matmul.c.buffer};
}
void collect(const Call& call, std::vector<int>& buffers) {
  for (const View& view : call.inputs) buffers.push_back(view.buffer);
  for (const View& view : call.outputs) buffers.push_back(view.buffer);
}
void collect(const Tiles& tiles, std::vector<int>& buffers) {
  for (const Tiles::Port& port : tiles.ports) buffers.push_back(port.view.buffer);
}
void collect(const Repeat& repeat, std::vector<int>& buffers) {
  for (const Repeat::Port& port : repeat.ports) buffers.push_back(port.view.buffer);
  buffers.push_back(repeat.workspace.buffer);
}

/// Best fit over a range that grows on demand.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    if (auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [free_bytes, offset] = *fit;
      remove(offset);
      if (free_bytes > bytes) insert(offset + bytes, free_bytes - bytes);
      return offset;
    }
    const int64_t offset = absorb_before(size_);
    size_ = offset + bytes;
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    int64_t end = offset + bytes;
    if (by_offset_.contains(end)) end += remove(end);
    offset = absorb_before(offset);
    insert(offset, end - offset);
  }

 private:
  void insert(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  /// Removes the gap that ends at `end`, if there is one, and gives where it began.
  int64_t absorb_before(int64_t end) {
    auto next = by_offset_.lower_bound(end);
    if (next == by_offset_.begin()) return end;
    const auto [offset, bytes] = *std::prev(next);
    return offset + bytes == end ? end - remove(offset) : end;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

/// An odd number of cache lines, so that buffers of power-of-two sizes do not compete for the same cache sets.
int64_t padded(int64_t bytes) { return ((bytes + kBufferAlignment - 1) / kBufferAlignment | 1) * kBufferAlignment; }

}  // namespace

std::vector<int> buffers_of(const Step& step) {
  std::vector<int> buffers;
  std::visit([&](const auto& each) { collect(each, buffers); }, step);
  return buffers;
}

void plan_memory(Plan& plan) {
  constexpr int64_t kUnused = -1;
  std::vector<std::vector<Buffer*>> born(plan.steps.size());
  Ints last_use(plan.buffers.size(), kUnused);
  for (int64_t step = 0; step < std::ssize(plan.steps); ++step) {
    for (int buffer : buffers_of(plan.steps[step])) {
      if (plan.buffers[buffer].kind != Buffer::Kind::temporary) continue;
      if (std::exchange(last_use[buffer], step) == kUnused) born[step].push_back(&plan.buffers[buffer]);
    }
  }
  std::vector<std::vector<const Buffer*>> dying(plan.steps.size());
  for (size_t buffer = 0; buffer < plan.buffers.size(); ++buffer) {
    if (last_use[buffer] != kUnused) dying[last_use[buffer]].push_back(&plan.buffers[buffer]);
  }

  Arena arena;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for (Buffer* buffer : born[step]) buffer->offset = arena.take(padded(buffer->bytes.value()));
    for (const Buffer* buffer : dying[step]) arena.release(buffer->offset, padded(buffer->bytes.value()));
  }
  plan.workspace_bytes = arena.size();
}

}  // namespace plait::compiler
