#include "compiler/plan.h"

#include "core/require.h"

namespace plait::compiler {
namespace {

constexpr size_t kMostOperationsListed = 12;

std::string describe(const Plan& plan, const std::string& indent);

std::string describe(const Loop& loop, const std::string& /*indent*/) {
  std::vector<std::string_view> operations;
  int loads = 0;
  int stores = 0;
  for (const Instruction& instruction : loop.body) {
    if (instruction.op == Instruction::Op::apply) operations.push_back(instruction.primitive->name);
    loads += static_cast<int>(instruction.op == Instruction::Op::load);
    stores += static_cast<int>(instruction.op == Instruction::Op::store);
  }
  int strided = 0;
  for (const Loop::Operand& operand : loop.operands) {
    const int64_t stride = operand.view.strides[loop.vector_loop];
    strided += static_cast<int>(std::abs(stride) > 1);
  }
  std::string line = text("loop {}, {} lanes along loop {}", loop.extents, loop.width, loop.vector_loop);
  if (loop.first_reduced < std::ssize(loop.extents)) line += text(", reduced from loop {}", loop.first_reduced);
  if (loop.condition) line += ", while a condition holds";
  if (loop.chunks > 1) line += text(", {} chunks", loop.chunks);
  line += text(": {} loads, {} stores", loads, stores);
  if (loop.block_rows > 1) return line + text(", transposed in blocks of {}\n", loop.block_rows);
  if (strided > 0) line += text(" ({} strided)", strided);
  if (operations.size() > kMostOperationsListed) return line + text(", {} operations\n", operations.size());
  for (std::string_view name : operations) line += text(", {}", name);
  return line + "\n";
}

std::string describe(const Matmul& matmul, const std::string& /*indent*/) {
  return text("matmul {} x {} rows x {} columns x {} deep, {} x {} in registers{}{}{}\n", extent(matmul.batch),
              extent(matmul.rows), extent(matmul.columns), extent(matmul.depth), matmul.strip, matmul.panels[0],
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
  std::string lines = text("{}workspace: {} bytes\n", indent, plan.workspace_bytes);
  for (const Step& step : plan.steps) {
    lines += indent + std::visit([&](const auto& each) { return describe(each, indent); }, step);
  }
  return lines;
}

}  // namespace

int64_t extent(const Matmul::Axes& axes) {
  int64_t total = 1;
  for (const Matmul::Axis& axis : axes) total *= axis.extent;
  return total;
}

std::string to_string(const Plan& plan) { return describe(plan, ""); }

}  // namespace plait::compiler
