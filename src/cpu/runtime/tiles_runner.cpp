#include <cstring>
#include <optional>

#include "core/interrupt.h"
#include "core/pool.h"
#include "cpu/parallel.h"
#include "cpu/runtime/executable.h"

namespace plait::cpu {
namespace {

using compiler::Tiles;

/// Repeats `element` by doubling, which is as fast as a loop for each dtype would be.
void fill(std::byte* memory, int64_t bytes, Scalar element, DType dtype) {
  if (bytes == 0) return;
  constexpr int64_t kLargestCopy = 4096;  // The source stays in the nearest cache.
  element.store(memory, dtype);
  for (int64_t filled = itemsize(dtype), copied = 0; filled < bytes; filled += copied) {
    copied = std::min({filled, bytes - filled, kLargestCopy});
    std::memcpy(memory + filled, memory, copied);
  }
}

class TilesRunner : public Runner {
 public:
  TilesRunner(const Tiles& tiles, const compiler::Plan& plan, KernelBatch& kernels)
      : body_(*tiles.body, kernels), whole_tiles_(tiles.count.value()), groups_(tiles.groups.value()) {
    if (tiles.remainder) remainder_.emplace(*tiles.remainder, kernels);
    for (const Tiles::Port& port : tiles.ports) {
      const compiler::View& view = port.view;
      const int64_t accumulator_bytes = port.group_stride == 0 ? 0 : numel(view.shape).value() * view.unit();
      ports_.push_back({{view, plan},
                        port.tile_stride.value() * view.unit(),
                        port.group_stride.value() * view.unit(),
                        accumulator_bytes,
                        port.initial,
                        view.dtype});
    }
  }

  void run(Bases bases) const override {
    const int threads = static_cast<int>(std::min<int64_t>(available_threads(), groups_));
    const int64_t bytes = std::max(body_.workspace_bytes(), remainder_ ? remainder_->workspace_bytes() : 0);
    const std::shared_ptr<std::byte> workspaces = allocate_buffer(threads * bytes);
    parallel_for(
        groups_, [&](int64_t group) { run_group(bases, group, workspaces.get() + current_thread() * bytes); }, threads);
  }

 private:
  struct Port {
    Location location;
    int64_t tile_stride, group_stride, accumulator_bytes;
    Scalar initial;
    DType dtype;
  };

  void run_group(Bases outer, int64_t group, std::byte* workspace) const {
    const int64_t tiles = whole_tiles_ + (remainder_ ? 1 : 0);
    const int64_t first = tiles * group / groups_;
    std::vector<Address> bases = {0, address_of(workspace)};
    bases.reserve(kFirstPortBase + ports_.size());
    for (const Port& port : ports_) {
      bases.push_back(port.location.in(outer) + group * port.group_stride + first * port.tile_stride);
      fill(pointer_to(bases.back()), port.accumulator_bytes, port.initial, port.dtype);
    }
    for (int64_t tile = first; tile < tiles * (group + 1) / groups_; ++tile) {
      if (tile % 16 == 0) poll_interrupt();
      (tile < whole_tiles_ ? body_ : *remainder_).run(bases.data());
      for (size_t i = 0; i < ports_.size(); ++i) bases[kFirstPortBase + i] += ports_[i].tile_stride;
    }
  }

  Executable body_;
  std::optional<Executable> remainder_;
  std::vector<Port> ports_;
  int64_t whole_tiles_, groups_;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const Tiles& tiles, const compiler::Plan& plan, KernelBatch& kernels) {
  return std::make_unique<TilesRunner>(tiles, plan, kernels);
}

}  // namespace plait::cpu
