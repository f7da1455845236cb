#include "transforms/derivatives.h"

#include "primitives/builder.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"
#include "transforms/linear_maps.h"

namespace plait::ir {
namespace {

void require_seeds(std::string_view kind, const Values& seeds, const Values& primals) {
  require<ValueError>(seeds.size() == primals.size(), "expected {} {}s, but got {}", primals.size(), kind,
                      seeds.size());
  for (size_t i = 0; i < seeds.size(); ++i) {
    if (!seeds[i]) continue;
    require<TypeError>(seeds[i].dtype() == primals[i].dtype(), "expected {} {} to have dtype {}, but got {}", kind, i,
                       primals[i].dtype(), seeds[i].dtype());
    require<ShapeError>(seeds[i].shape() == primals[i].shape(), "expected {} {} to have shape {}, but got {}", kind, i,
                        primals[i].shape(), seeds[i].shape());
  }
}

}  // namespace

Values jvp(const Values& inputs, const Values& tangents, const Values& outputs) {
  require_seeds("tangent", tangents, inputs);
  Tangents pushed = push_forward(inputs, as_tangents(tangents), outputs, Mode::forward);
  Values results;
  for (size_t i = 0; i < outputs.size(); ++i) results.push_back(dense(pushed[i], outputs[i].type()));
  return results;
}

Values vjp(const Values& inputs, const Values& outputs, const Values& cotangents) {
  require_seeds("cotangent", cotangents, outputs);
  Values gradients = to_gradients(pull_back(inputs, outputs, from_gradients(cotangents)));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!gradients[i]) gradients[i] = zeros(inputs[i].type());
  }
  return gradients;
}

}  // namespace plait::ir
