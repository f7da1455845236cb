#include "compiler/regions/cut.h"

#include <map>
#include <set>

#include "compiler/view.h"
#include "primitives/builder.h"

namespace plait::compiler {
namespace {

constexpr int kOutside = Dataflow::kOutside;

const Link* link_to(const Dataflow::Vertex& vertex, int64_t axis) {
  for (const Link& link : vertex.links) {
    if (link.output == axis) return &link;
  }
  return nullptr;
}

/// Views cost nothing, so each stage that reads one makes its own.
bool is_free(const ir::Node& node) { return is_view(node) || node.is(ir::kZeros); }

class Slicer {
 public:
  Slicer(const Cut& cut, Size extent, bool own_constants)
      : cut_(cut), flow_(cut.flow()), extent_(extent), own_constants_(own_constants) {}

  Slice slice(const std::vector<int>& stage) && {
    ir::Values results;
    for (int member : stage) {
      const ir::Node& node = flow_.node(member);
      if (is_free(node)) continue;
      const Link& link = *cut_.link(member);
      const ir::Value result = rebuilt(node, link);
      values_.emplace(std::pair(node.id(), link.output), result);
      if (!cut_.escapes(member)) continue;
      slice_.outputs.push_back(member);
      results.push_back(result);
    }
    slice_.body = std::make_shared<const ir::Graph>(std::move(parameters_), std::move(results));
    return std::move(slice_);
  }

 private:
  ir::Value rebuilt(const ir::Node& node, const Link& link) {
    ir::Values inputs;
    for (size_t i = 0; i < link.inputs.size(); ++i) inputs.push_back(inner(node.inputs()[i], link.inputs[i]));
    return resized(node, link, extent_, std::move(inputs));
  }

  ir::Value inner(const ir::Value& outer, int64_t axis) {
    const std::pair key(outer.id(), axis);
    if (const auto known = values_.find(key); known != values_.end()) return known->second;
    if (const int producer = flow_.producer(outer); producer != kOutside) {
      const Dataflow::Vertex& vertex = flow_.vertices[producer];
      if (axis == kWhole && vertex.constant && (own_constants_ || outer.node().inputs().empty())) return outer;
      const Link* link = is_free(outer.node()) ? link_to(vertex, axis) : nullptr;
      if (link != nullptr) return values_.emplace(key, rebuilt(outer.node(), *link)).first->second;
    }
    ir::Type type = outer.type();
    if (axis != kWhole) type.shape[axis] = extent_;
    slice_.inputs.push_back(outer);
    slice_.input_axes.push_back(axis);
    return values_.emplace(key, parameters_.emplace_back(ir::parameter(type))).first->second;
  }

  const Cut& cut_;
  const Dataflow& flow_;
  Size extent_;
  bool own_constants_;
  /// By the outer value and the axis along which it is cut.
  std::map<std::pair<int64_t, int64_t>, ir::Value> values_;
  ir::Values parameters_;
  Slice slice_;
};

}  // namespace

Cut::Cut(const Dataflow& flow, int seed, const Link& link, const std::function<bool(int, const Link&)>& allowed)
    : flow_(&flow),
      extent_(link.extent),
      merged_sum_(std::make_shared<const Link>(Link{extent_, {kWhole, kWhole}, kWhole, ir::Combiner::add})),
      links_(flow.size()),
      times_(flow.size()),
      escapes_(flow.size()) {
  spread(seed, link, allowed);
  assign_times();
  find_escapes();
}

/// Breadth first, so that where two ways lead to one node the nearer decides its link.
void Cut::spread(int seed, const Link& link, const std::function<bool(int, const Link&)>& allowed) {
  std::vector<int> queue = {seed};
  links_[seed] = &link;
  std::set<std::pair<int64_t, int64_t>> visited;
  auto offer = [&](int node, const Link* candidate) {
    if (candidate == nullptr || links_[node] != nullptr || !allowed(node, *candidate)) return;
    links_[node] = candidate;
    queue.push_back(node);
  };
  auto visit = [&](const ir::Value& value, int64_t axis) {
    if (axis == kWhole || !visited.emplace(value.id(), axis).second) return;
    if (const int producer = flow_->producer(value); producer != kOutside) {
      // What does not vary along the axis says nothing about its other readers.
      const Link* source = link_to(flow_->vertices[producer], axis);
      if (source != nullptr && is_free(value.node()) && (source->inputs.empty() || source->inputs[0] == kWhole)) return;
      offer(producer, source);
    }
    for (const Dataflow::Use& use : flow_->uses(value)) {
      if (use.node == kOutside) continue;
      for (const Link& candidate : flow_->vertices[use.node].links) {
        if (candidate.inputs[use.input] == axis) offer(use.node, &candidate);
      }
    }
  };
  for (size_t next = 0; next < queue.size(); ++next) {
    const ir::Node& node = flow_->node(queue[next]);
    const Link& chosen = *links_[queue[next]];
    for (size_t i = 0; i < chosen.inputs.size(); ++i) visit(node.inputs()[i], chosen.inputs[i]);
    visit(node.output(), chosen.output);
  }
}

bool Cut::adds_partial_sums(int node) const {
  if (!flow_->node(node).is(ir::kAdd)) return false;
  const ir::Values& terms = flow_->node(node).inputs();
  auto is_partial = [&](const ir::Value& term) {
    const int from = flow_->producer(term);
    return from != kOutside && links_[from] != nullptr && links_[from]->combiner == ir::Combiner::add &&
           flow_->uses(term).size() == 1;
  };
  return is_partial(terms[0]) && is_partial(terms[1]) &&
         times_[flow_->producer(terms[0])] == times_[flow_->producer(terms[1])];
}

/// Everything runs as early as it can.
void Cut::assign_times() {
  int last_effect = 0;
  for (int index = 0; index < flow_->size(); ++index) {
    const ir::Node& node = flow_->node(index);
    if (adds_partial_sums(index)) links_[index] = merged_sum_.get();
    const Link*& link = links_[index];
    int time = ir::has_effect(node) ? last_effect : 0;
    bool continues_stage = false;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const int from = flow_->producer(node.inputs()[i]);
      if (from == kOutside) continue;
      const bool by_slices =
          link != nullptr && links_[from] != nullptr &&
          (merges_sums(index) || (link->inputs[i] != kWhole && link->inputs[i] == links_[from]->output));
      time = std::max(time, by_slices ? times_[from] : times_[from] + times_[from] % 2);
      continues_stage = continues_stage || by_slices;
    }
    if (is_free(node) && !continues_stage) link = nullptr;
    times_[index] = link != nullptr ? time | 1 : time;
    if (ir::has_effect(node)) last_effect = time;
    if (link == nullptr) continue;
    const size_t stage = times_[index] / 2;
    if (stages_.size() <= stage) stages_.resize(stage + 1);
    stages_[stage].push_back(index);
  }
}

void Cut::find_escapes() {
  for (int index = flow_->size() - 1; index >= 0; --index) {
    if (links_[index] == nullptr) continue;
    for (const Dataflow::Use& use : flow_->uses(flow_->node(index).output())) {
      const bool leaves = use.node == kOutside || times_[use.node] != times_[index];
      if (leaves || (is_view(flow_->node(use.node)) && escapes_[use.node])) escapes_[index] = true;
    }
  }
}

Slice slice_stage(const Cut& cut, const std::vector<int>& stage, Size extent, bool own_constants) {
  return Slicer(cut, extent, own_constants).slice(stage);
}

}  // namespace plait::compiler
