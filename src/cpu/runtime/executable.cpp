#include "cpu/runtime/executable.h"

namespace plait::cpu {

using compiler::Buffer;

Location::Location(const compiler::View& view, const compiler::Plan& plan) : offset(view.offset.value() * view.unit()) {
  const Buffer& buffer = plan.buffers[view.buffer];
  switch (buffer.kind) {
    case Buffer::Kind::fixed:
      offset += address_of(buffer.constant.data.get());
      break;
    case Buffer::Kind::port:
      base = kFirstPortBase + buffer.port;
      break;
    case Buffer::Kind::temporary:
      base = kWorkspaceBase;
      offset += buffer.offset;
      break;
  }
}

Executable::Executable(const compiler::Plan& plan, KernelBatch& kernels) : workspace_bytes_(plan.workspace_bytes) {
  for (const compiler::Step& step : plan.steps) {
    runners_.push_back(std::visit([&](const auto& each) { return make_runner(each, plan, kernels); }, step));
  }
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.constant.data) constants_.push_back(buffer.constant);
  }
}

}  // namespace plait::cpu
