#include "compiler/fit.h"

#include <bit>
#include <unordered_map>

#include "compiler/plan_memory.h"
#include "compiler/schedule_matmul.h"

namespace plait::compiler {
namespace {

/// A generous bound on how much larger a core's share of the last cache is than its own.
constexpr int64_t kSharedCacheRatio = 32;

/// The widest vector of at most `width` that fits `extent`. Powers of two keep the kernels few.
int64_t narrowed(int64_t width, Size extent) {
  return extent.value() < width ? static_cast<int64_t>(std::bit_floor<uint64_t>(extent.value())) : width;
}

class Fitting {
 public:
  Fitting(const Bindings& bindings, const Machine& machine)
      : bindings_(bindings), cached_bytes_(kSharedCacheRatio * machine.cache_bytes * machine.cores) {}

  void operator()(Plan& plan) {
    for (Buffer& buffer : plan.buffers) fit(buffer.bytes);
    for (Step& step : plan.steps) std::visit([&](auto& each) { fit_step(each, plan); }, step);
    plan_memory(plan);
  }

 private:
  void fit(Size& size) {
    if (!size.is_symbolic()) return;
    const auto [known, is_new] = values_.try_emplace(size.expression());
    if (is_new) known->second = substitute(size, bindings_).value();
    size = known->second;
  }

  void fit(View& view) {
    fit(view.offset);
    fit_each(view.shape);
    fit_each(view.strides);
  }

  void fit(Matmul::Axis& axis) { fit_all(axis.extent, axis.a, axis.b, axis.c); }

  void fit(Loop::Operand& operand) {
    fit_all(operand.view, operand.chunk_stride);
    if (operand.lookup) fit_all(operand.lookup->rows, operand.lookup->stride);
  }

  void fit(Tiles::Port& port) { fit_all(port.view, port.tile_stride, port.group_stride); }
  void fit(Repeat::Port& port) { fit_all(port.view, port.step_stride); }

  void fit(std::shared_ptr<const Plan>& body) {
    if (!body) return;
    auto copy = std::make_shared<Plan>(*body);
    (*this)(*copy);
    body = std::move(copy);
  }

  void fit_all(auto&... parts) { (fit(parts), ...); }
  void fit_each(auto& parts) {
    for (auto& part : parts) fit(part);
  }

  void fit_step(Loop& loop, Plan& plan) {
    fit_each(loop.extents);
    fit_each(loop.operands);
    fit_all(loop.chunk_extent, loop.chunks);
    loop.parallel = loop.parallel && loop.chunks > 1;
    loop.width = narrowed(loop.width, loop.extents[loop.vector_loop]);

    for (Loop::Operand& operand : loop.operands)
      operand.streams = plan.buffers[operand.view.buffer].bytes.value() > cached_bytes_;
    if (loop.block_rows > 1) {
      loop.block_rows = loop.width == 1 ? 1 : narrowed(loop.block_rows, loop.extents[loop.vector_loop - 1]);
    }
  }

  void fit_step(Matmul& matmul, Plan& plan) {
    fit_all(matmul.a, matmul.b, matmul.c);
    for (Matmul::Axes* axes : {&matmul.batch, &matmul.rows, &matmul.columns, &matmul.depth}) fit_each(*axes);
    choose_cache_blocks(matmul, plan.machine);
  }

  void fit_step(Call& call, Plan& /*plan*/) {
    fit_each(call.inputs);
    fit_each(call.outputs);
    call.attributes = call.attributes.substituted(bindings_);
  }

  void fit_step(Tiles& tiles, Plan& /*plan*/) {
    fit_each(tiles.ports);
    fit_all(tiles.tile_extent, tiles.count, tiles.groups, tiles.body, tiles.remainder);
  }

  void fit_step(Repeat& repeat, Plan& plan) {
    fit_each(repeat.ports);
    fit_all(repeat.count, repeat.body);
    plan.buffers[repeat.workspace.buffer].bytes = repeat.body->workspace_bytes;
  }

  const Bindings& bindings_;
  int64_t cached_bytes_;
  std::unordered_map<const SizeExpression*, int64_t> values_;
};

}  // namespace

Plan fit(Plan plan, const Bindings& bindings) {
  Fitting{bindings, plan.machine}(plan);
  return plan;
}

}  // namespace plait::compiler
