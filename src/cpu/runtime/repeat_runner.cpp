#include <cstring>
#include <utility>

#include <llvm/ADT/SmallVector.h>

#include "core/interrupt.h"
#include "cpu/runtime/executable.h"

namespace plait::cpu {
namespace {

using compiler::Repeat;

class RepeatRunner : public Runner {
 public:
  RepeatRunner(const Repeat& repeat, const compiler::Plan& plan, KernelBatch& kernels)
      : body_(*repeat.body, kernels),
        workspace_(repeat.workspace, plan),
        first_result_(repeat.first_result),
        count_(repeat.count.value()),
        conditional_(repeat.conditional) {
    for (int64_t i = 0; i < std::ssize(repeat.ports); ++i) {
      const auto& [view, step_stride] = repeat.ports[i];
      locations_.emplace_back(view, plan);
      if (step_stride != 0) moving_.emplace_back(i, step_stride.value() * view.unit());
      if (i < repeat.carries) carry_bytes_.push_back(numel(view.shape).value() * view.unit());
    }
  }

  void run(Bases outer) const override {
    llvm::SmallVector<Address, 64> bases = {0, workspace_.in(outer)};
    for (const Location& location : locations_) bases.push_back(location.in(outer));
    Address* const ports = bases.data() + kFirstPortBase;
    Address* const results = ports + first_result_;

    int64_t done = 0;
    for (; done < count_ && (!conditional_ || *pointer_to(ports[0]) != std::byte{0}); ++done) {
      if (done % 16 == 0) poll_interrupt();
      body_.run(bases.data());
      for (size_t i = 0; i < carry_bytes_.size(); ++i) std::swap(ports[i], results[i]);
      for (const auto& [port, stride] : moving_) ports[port] += stride;
    }
    if (done % 2 == 0) return;
    for (size_t i = 0; i < carry_bytes_.size(); ++i) {
      std::memcpy(pointer_to(results[i]), pointer_to(ports[i]), carry_bytes_[i]);
    }
  }

 private:
  Executable body_;
  Location workspace_;
  std::vector<Location> locations_;
  /// The ports that move on with each run, and by how many bytes.
  std::vector<std::pair<int64_t, int64_t>> moving_;
  Ints carry_bytes_;
  int64_t first_result_, count_;
  bool conditional_;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const Repeat& repeat, const compiler::Plan& plan, KernelBatch& kernels) {
  return std::make_unique<RepeatRunner>(repeat, plan, kernels);
}

}  // namespace plait::cpu
