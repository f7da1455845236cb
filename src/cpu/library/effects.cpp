#include "primitives/effects.h"

#include "compiler/legalize.h"
#include "core/axes.h"
#include "core/call_site.h"
#include "core/require.h"
#include "cpu/library.h"
#include "rewrite/shortcuts.h"

namespace plait::cpu {
namespace {

/// The index of the element at row-major `position`.
Ints unravel(int64_t position, const Ints& shape) {
  Ints index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) index[axis] = position % shape[axis];
  return index;
}

/// What lies at `index` on the leading axes of `array`.
Array subarray(const Array& array, const Ints& index) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * array.strides[axis];
  const Ints leading = range(std::ssize(index));
  return {{array.data, array.data.get() + offset * itemsize(array.dtype)},
          array.dtype,
          omit(array.shape, leading),
          omit(array.strides, leading)};
}

[[noreturn]] void raise(ir::Failure failure, const std::string& message) {
  switch (failure) {
    case ir::Failure::index:
      throw IndexError(message);
    case ir::Failure::value:
      throw ValueError(message);
    case ir::Failure::zero_division:
      throw ZeroDivisionError(message);
    case ir::Failure::linalg:
      throw LinAlgError(message);
    case ir::Failure::shortcut:
      throw rewrite::ShortcutFailed(message);
    default:
      throw Error(message);
  }
}

void report(const ir::Attributes& attributes, const std::vector<Array>& inputs, const std::vector<Array>& /*outputs*/) {
  const int64_t position = *inputs[0].as<int64_t>();
  if (position == compiler::kNoFailure) return;
  const Ints index = unravel(position, to_ints(attributes[ir::attr::shape]));

  std::string message = attributes[ir::attr::message];
  size_t next = 0;
  for (size_t i = 1; i < inputs.size() && (next = message.find("{}", next)) != std::string::npos; ++i) {
    message.replace(next, 2, to_string(Scalar::load(subarray(inputs[i], index).data.get(), inputs[i].dtype)));
  }
  if (!index.empty()) message += text(" (at position {})", index);
  if (const std::string& location = attributes[ir::attr::location]; !location.empty()) {
    message += "\n  at " + readable_location(location);
  }
  raise(attributes[ir::attr::failure], message);
}

void host_call(const ir::Attributes& attributes, const std::vector<Array>& inputs, const std::vector<Array>& outputs) {
  const auto& function = static_cast<const ir::HostFunction&>(*attributes[ir::attr::function]);
  const Ints batch = to_ints(attributes[ir::attr::shape]);
  for (int64_t example = 0; example < product(batch); ++example) {
    const Ints index = unravel(example, batch);
    std::vector<Array> arguments;
    std::vector<Array> results;
    for (const Array& input : inputs) arguments.push_back(subarray(input, index));
    for (size_t i = 0; i + 1 < outputs.size(); ++i) results.push_back(subarray(outputs[i], index));
    function.run(arguments, results);
  }
}

const LibraryEntry kReportEntry(compiler::kReport, report);
const LibraryEntry kHostCallEntry(ir::kHostCall, host_call);

}  // namespace
}  // namespace plait::cpu
