#include <unordered_map>

#include "core/axes.h"
#include "core/require.h"
#include "cpu/library.h"
#include "cpu/runtime/executable.h"

namespace plait::cpu {
namespace {

std::unordered_map<const ir::Primitive*, LibraryKernel>& library() {
  static std::unordered_map<const ir::Primitive*, LibraryKernel> kernels;
  return kernels;
}

/// Views that become arrays once a run gives them an address.
class Arguments {
 public:
  Arguments(const std::vector<compiler::View>& views, const compiler::Plan& plan) {
    for (const compiler::View& view : views) {
      locations_.emplace_back(view, plan);
      const Ints shape = to_ints(view.shape);
      arrays_.push_back(
          {nullptr, view.dtype, shape, view.is_contiguous() ? contiguous_strides(shape) : to_ints(view.strides)});
    }
  }

  /// They do not own their memory.
  std::vector<Array> in(Bases bases) const {
    std::vector<Array> arrays = arrays_;
    for (size_t i = 0; i < arrays.size(); ++i)
      arrays[i].data = {std::shared_ptr<void>(), pointer_to(locations_[i].in(bases))};
    return arrays;
  }

 private:
  std::vector<Location> locations_;
  std::vector<Array> arrays_;
};

class CallRunner : public Runner {
 public:
  CallRunner(const compiler::Call& call, const compiler::Plan& plan)
      : kernel_(library_kernel(*call.primitive)),
        attributes_(call.attributes),
        inputs_(call.inputs, plan),
        outputs_(call.outputs, plan) {}

  void run(Bases bases) const override { kernel_(attributes_, inputs_.in(bases), outputs_.in(bases)); }

 private:
  LibraryKernel kernel_;
  ir::Attributes attributes_;
  Arguments inputs_, outputs_;
};

}  // namespace

LibraryEntry::LibraryEntry(const ir::Primitive& primitive, LibraryKernel kernel) {
  library().emplace(&primitive, kernel);
}

LibraryKernel library_kernel(const ir::Primitive& primitive) {
  const auto found = library().find(&primitive);
  require<NotImplementedError>(found != library().end(), "there is no kernel for {}", primitive.name);
  return found->second;
}

std::unique_ptr<Runner> make_runner(const compiler::Call& call, const compiler::Plan& plan, KernelBatch& /*kernels*/) {
  return std::make_unique<CallRunner>(call, plan);
}

}  // namespace plait::cpu
