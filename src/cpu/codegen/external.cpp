#include "cpu/codegen/external.h"

#include "core/axes.h"
#include "core/require.h"
#include "cpu/jit/target.h"

namespace plait::cpu {

Regs lane_by_lane(const Regs& arguments, const std::function<Regs(const Regs&)>& function) {
  int64_t width = 1;
  for (Reg argument : arguments) width = std::max(width, argument.width);
  std::vector<Regs> lanes;
  for (int64_t i = 0; i < width; ++i) {
    Regs scalars;
    for (Reg argument : arguments) scalars.push_back(lane(argument, i));
    const Regs results = function(scalars);
    lanes.resize(results.size());
    for (size_t j = 0; j < results.size(); ++j) lanes[j].push_back(results[j]);
  }
  Regs results;
  for (const Regs& each : lanes) results.push_back(concatenate(each));
  return results;
}

Reg in_whole_vectors(const Regs& arguments, const std::function<Reg(const Regs&)>& function) {
  const int64_t width = std::max(arguments.front().width, arguments.back().width);
  const int64_t lanes = target().machine.lanes(arguments[0].dtype);
  Regs results;
  for (int64_t first = 0; first < width; first += lanes) {
    Ints indices = range(first, first + lanes);
    for (int64_t& index : indices) index = std::min(index, width - 1);
    Regs parts;
    for (Reg argument : arguments) parts.push_back(shuffle(argument, indices));
    results.push_back(function(parts));
  }
  return shuffle(concatenate(results), range(width));
}

Reg add_products_of_pairs(Reg sum, Reg a, Reg b) {
  return in_whole_vectors(
      {sum, a, b}, [](const Regs& parts) { return parts[0].emitter->call("llvm.x86.avx512bf16.dpbf16ps.512", parts); });
}

Reg call_sleef(std::string_view name, std::string_view accuracy, const Regs& arguments) {
  const DType dtype = arguments[0].dtype;
  const std::string symbol = text("Sleef_{}{}{}_{}{}", name, dtype == float32 ? "f" : "d",
                                  target().machine.lanes(dtype), accuracy, target().sleef_suffix);
  return in_whole_vectors(arguments, [&](const Regs& parts) { return parts[0].emitter->call(symbol, parts); });
}

Reg call_libm(std::string_view name, const Regs& arguments) {
  const std::string symbol = text("{}{}", name, arguments[0].dtype == float32 ? "f" : "");
  return lane_by_lane(arguments,
                      [&](const Regs& scalars) { return Regs{scalars[0].emitter->call(symbol, scalars)}; })[0];
}

}  // namespace plait::cpu
