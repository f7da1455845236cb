#include "compiler/plan.h"

#include <algorithm>

#include "core/require.h"

namespace plait::compiler {
namespace {

constexpr size_t kMostOperationsListed = 12;

/// Arithmetic on single elements, with a multiply-add as two. A library's routines and a loop's further runs are
/// unknown.
double operations(const Plan& plan);
double operations(const Call& /*call*/) { return 0; }

double operations(const Loop& loop) {
  auto count = static_cast<double>(std::count_if(loop.body.begin(), loop.body.end(), [&](const Instruction& each) {
    return each.op == Instruction::Op::apply ||
           (each.op == Instruction::Op::store && loop.operands[each.operand].reduction);
  }));
  for (Size extent : loop.extents) count *= amount(extent);
  return count;
}

double operations(const Matmul& matmul) {
  return 2 * amount(extent(matmul.batch) * extent(matmul.rows) * extent(matmul.columns)) * amount(extent(matmul.depth));
}

double operations(const Tiles& tiles) {
  return amount(tiles.count) * operations(*tiles.body) + (tiles.remainder ? operations(*tiles.remainder) : 0);
}

double operations(const Repeat& repeat) {
  return amount(repeat.conditional ? 1 : repeat.count) * operations(*repeat.body);
}

double operations(const Plan& plan) {
  double total = 0;
  for (const Step& step : plan.steps) total += std::visit([](const auto& each) { return operations(each); }, step);
  return total;
}

std::string describe(const Plan& plan, const std::string& indent);

std::string describe(const Loop& loop, const std::string& /*indent*/) {
  std::vector<std::string_view> names;
  int loads = 0;
  int stores = 0;
  for (const Instruction& instruction : loop.body) {
    if (instruction.op == Instruction::Op::apply) names.push_back(instruction.primitive->name);
    loads += static_cast<int>(instruction.op == Instruction::Op::load);
    stores += static_cast<int>(instruction.op == Instruction::Op::store);
  }
  int strided = 0;
  for (const Loop::Operand& operand : loop.operands) {
    const int64_t stride = operand.view.strides[loop.vector_loop].value();
    strided += static_cast<int>(std::abs(stride) > 1);
  }
  std::string line = text("loop {}, {} lanes along loop {}", loop.extents, loop.width, loop.vector_loop);
  if (loop.first_reduced < std::ssize(loop.extents)) line += text(", reduced from loop {}", loop.first_reduced);
  if (loop.condition) line += ", while a condition holds";
  if (!loop.stage_starts.empty()) line += text(", {} stages", loop.stage_starts.size() + 1);
  if (loop.chunks > 1) line += text(", {} chunks", loop.chunks);
  line += text(": {} loads, {} stores", loads, stores);
  if (loop.block_rows > 1) return line + text(", transposed in blocks of {}\n", loop.block_rows);
  if (strided > 0) line += text(" ({} strided)", strided);
  if (names.size() > kMostOperationsListed) return line + text(", {} operations\n", names.size());
  for (std::string_view name : names) line += text(", {}", name);
  return line + "\n";
}

std::string describe(const Matmul& matmul, const std::string& /*indent*/) {
  return text("matmul {} x {} rows x {} columns x {} deep, {} x {} in registers{}{}{}\n", extent(matmul.batch),
              extent(matmul.rows), extent(matmul.columns), extent(matmul.depth), matmul.strip, matmul.panel,
              matmul.pack_a ? ", packs rows" : "", matmul.pack_b ? ", packs columns" : "",
              matmul.accumulate ? ", accumulates" : "");
}

std::string describe(const Call& call, const std::string& /*indent*/) {
  return text("call {}\n", call.primitive->name);
}

std::string describe(const Tiles& tiles, const std::string& indent) {
  return text("{} tiles of {}{}{}, in {} groups\n", tiles.count, tiles.tile_extent, tiles.in_lanes ? " lanes" : "",
              tiles.remainder ? " and a shorter one" : "", tiles.groups) +
         describe(*tiles.body, indent + "  ");
}

std::string describe(const Repeat& repeat, const std::string& indent) {
  const std::string head = !repeat.conditional ? text("{} steps", repeat.count)
                           : repeat.count == 1 ? "branch"
                                               : "while";
  return head + "\n" + describe(*repeat.body, indent + "  ");
}

std::string describe(const Plan& plan, const std::string& indent) {
  std::string lines =
      text("{}workspace: {} bytes; work: {:.0f} operations\n", indent, plan.workspace_bytes, operations(plan));
  for (const Step& step : plan.steps) {
    lines += indent + std::visit([&](const auto& each) { return describe(each, indent); }, step);
  }
  return lines;
}

}  // namespace

bool is_masked(const Loop::Operand& operand, int64_t stride) {
  constexpr int64_t kWidestStride = 4;
  const View& view = operand.view;
  return stride > 1 && stride <= kWidestStride && !operand.lookup && view.source == View::Source::memory &&
         !is_complex(view.dtype);
}

Size extent(const Matmul::Axes& axes) {
  Size total = 1;
  for (const Matmul::Axis& axis : axes) total *= axis.extent;
  return total;
}

std::string to_string(const Plan& plan) { return describe(plan, ""); }

}  // namespace plait::compiler
