#include <algorithm>
#include <optional>

#include "core/interrupt.h"
#include "core/pool.h"
#include "cpu/parallel.h"
#include "cpu/runtime/executable.h"

namespace plait::cpu {
namespace {

using compiler::Tiles;

/// Accumulators are padded to a whole number of these.
using CacheLine = std::array<std::byte, kBufferAlignment>;

CacheLine line_of(Scalar element, DType dtype) {
  CacheLine line{};
  for (size_t offset = 0; offset < line.size(); offset += itemsize(dtype)) element.store(&line[offset], dtype);
  return line;
}

class TilesRunner : public Runner {
 public:
  TilesRunner(const Tiles& tiles, const compiler::Plan& plan, KernelBatch& kernels)
      : body_(*tiles.body, kernels), whole_tiles_(tiles.count.value()), groups_(tiles.groups.value()) {
    if (tiles.remainder) remainder_.emplace(*tiles.remainder, kernels);
    for (const Tiles::Port& port : tiles.ports) {
      const compiler::View& view = port.view;

      ports_.push_back({{view, plan},
                        port.tile_stride.value() * view.unit(),
                        port.group_stride.value() * view.unit(),
                        line_of(port.initial, view.dtype)});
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
    int64_t tile_stride, group_stride;
    CacheLine initial;
  };

  void run_group(Bases outer, int64_t group, std::byte* workspace) const {
    const int64_t tiles = whole_tiles_ + (remainder_ ? 1 : 0);
    const int64_t first = tiles * group / groups_;
    std::vector<Address> bases = {0, address_of(workspace)};
    bases.reserve(kFirstPortBase + ports_.size());
    for (const Port& port : ports_) {
      bases.push_back(port.location.in(outer) + group * port.group_stride + first * port.tile_stride);
      std::fill_n(reinterpret_cast<CacheLine*>(pointer_to(bases.back())), port.group_stride / kBufferAlignment,
                  port.initial);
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
