#include <llvm/ADT/SmallVector.h>

#include "core/axes.h"
#include "core/interrupt.h"
#include "cpu/codegen/kernels.h"
#include "cpu/parallel.h"
#include "cpu/runtime/executable.h"

namespace plait::cpu {
namespace {

using compiler::Loop;

class LoopRunner : public Runner {
 public:
  LoopRunner(const Loop& loop, const compiler::Plan& plan, KernelBatch& kernels)
      : kernel_(kernels.request(loop.block_rows > 1 ? transpose_kernel(loop) : loop_kernel(loop))),
        words_(to_ints(loop.extents)),
        chunked_loop_(loop.chunked_loop),
        chunk_extent_(loop.chunk_extent.value()),
        chunks_(loop.chunks.value()),
        parallel_(loop.parallel) {
    if (loop.condition) {
      const compiler::View& flags = loop.operands[*loop.condition].view;
      flags_.emplace(Location(flags, plan), compiler::addresses_of({.shape = loop.extents, .strides = flags.strides}));
    }
    const LoopWords layout{std::ssize(loop.extents)};
    words_.resize(layout.size(std::ssize(loop.operands)));
    for (int64_t i = 0; i < std::ssize(loop.operands); ++i) {
      const Loop::Operand& operand = loop.operands[i];
      const int64_t unit = operand.view.unit();
      operands_.push_back({Location(operand.view, plan), operand.chunk_stride.value() * unit, layout.address(i)});
      for (int64_t level = 0; level < layout.loops; ++level)
        words_[layout.stride(i, level)] = operand.view.strides[level].value() * unit;
      if (!operand.lookup) continue;
      words_[layout.last_row(i)] = operand.lookup->rows.value() - 1;
      words_[layout.row_stride(i)] = operand.lookup->stride.value() * unit;
    }
  }

  void run(Bases bases) const override {
    for (run_chunks(bases); flags_ && is_unfinished(bases); run_chunks(bases)) poll_interrupt();
  }

 private:
  struct Operand {
    Location location;
    int64_t chunk_stride;
    int64_t word;
  };

  bool is_unfinished(Bases bases) const {
    const std::byte* first = pointer_to(flags_->first.in(bases));
    return std::any_of(flags_->second.begin(), flags_->second.end(),
                       [&](int64_t offset) { return first[offset] != std::byte{0}; });
  }

  void run_chunks(Bases bases) const {
    if (parallel_) return parallel_for(chunks_, [&](int64_t chunk) { run_chunk(bases, chunk); });
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) run_chunk(bases, chunk);
  }

  void run_chunk(Bases bases, int64_t chunk) const {
    llvm::SmallVector<int64_t, 256> words(words_.begin(), words_.end());
    words[chunked_loop_] = chunk + 1 < chunks_ ? chunk_extent_ : words_[chunked_loop_] - chunk * chunk_extent_;
    for (const Operand& operand : operands_)
      words[operand.word] = operand.location.in(bases) + chunk * operand.chunk_stride;
    kernel_->entry(words.data());
  }

  std::shared_ptr<const Kernel> kernel_;
  Ints words_;
  std::vector<Operand> operands_;
  int64_t chunked_loop_, chunk_extent_, chunks_;
  bool parallel_;
  /// Where the condition lies, and the offset of each of its elements.
  std::optional<std::pair<Location, Ints>> flags_;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const Loop& loop, const compiler::Plan& plan, KernelBatch& kernels) {
  return std::make_unique<LoopRunner>(loop, plan, kernels);
}

}  // namespace plait::cpu
