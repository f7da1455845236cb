#include "compiler/fuse.h"

#include <numeric>
#include <queue>

#include "compiler/view.h"
#include "primitives/builder.h"

// Each node gets a depth: how many trips through memory lie between it and the end of the graph, when it runs as late
// as it can. A path that leaves a depth never returns to it, so nodes of one depth merge without making a cycle.

namespace plait::compiler {
namespace {

/// Code generation is superlinear in the size of a body, and a larger one gains nothing.
constexpr int kLargestGroup = 400;
constexpr int kNoNode = -1;

/// Whether a loopable node reads `input` at the position that it is working on.
bool reads_in_step(const ir::Node& node, const ir::Value& input) {
  return !node.is(ir::kGather) || (input != node.input(0) && input.rank() == node.output().rank());
}

class Fusion {
 public:
  explicit Fusion(const ir::Graph& graph) : nodes_(graph.nodes()), count_(static_cast<int>(nodes_.size())) {
    for (int i = 0; i < count_; ++i) index_.emplace(nodes_[i]->id(), i);
    parent_.resize(count_);
    std::iota(parent_.begin(), parent_.end(), 0);
    reduced_axes_.resize(count_);
    assign_depths();
    join_at_equal_depth();
    split_large_groups();
    pull_toward_producers();
  }

  /// Follows program order where the dependencies allow, since that tends to keep few values live.
  std::vector<ir::Nodes> ordered_groups() {
    const std::vector<std::vector<int>> groups = members();
    std::vector<std::vector<int>> followers(count_);
    std::vector<int> waiting(count_);
    auto depend = [&](int node, int on) {
      if (on == kNoNode || group(on) == group(node)) return;
      followers[group(on)].push_back(group(node));
      ++waiting[group(node)];
    };
    int last_effect = kNoNode;
    for (int i = 0; i < count_; ++i) {
      for (const ir::Value& input : nodes_[i]->inputs()) depend(i, producer(input));
      if (ir::has_effect(*nodes_[i])) depend(i, std::exchange(last_effect, i));
    }

    std::priority_queue<int, std::vector<int>, std::greater<>> ready;  // Each group by its last node.
    for (int g = 0; g < count_; ++g) {
      if (!groups[g].empty() && waiting[g] == 0) ready.push(groups[g].back());
    }
    std::vector<ir::Nodes> order;
    while (!ready.empty()) {
      const int g = group(ready.top());
      ready.pop();
      order.emplace_back();
      for (int member : groups[g]) order.back().push_back(nodes_[member]);
      for (int follower : followers[g]) {
        if (--waiting[follower] == 0) ready.push(groups[follower].back());
      }
    }
    return order;
  }

 private:
  int producer(const ir::Value& value) const {
    const auto found = index_.find(value.node().id());
    return found == index_.end() ? kNoNode : found->second;
  }

  /// Whether `to` can take `from`'s result in a register.
  bool fusible(int from, int to) const {
    const ir::Node& source = *nodes_[from];
    const ir::Node& sink = *nodes_[to];
    if (!is_loopable(source) || source.is(ir::kReduce) || !is_loopable(sink)) return false;
    return !sink.is(ir::kGather) || (&sink.input(0).node() != &source && reads_in_step(sink, sink.input(1)));
  }

  int group(int node) {
    while (parent_[node] != node) node = parent_[node] = parent_[parent_[node]];
    return node;
  }

  std::vector<std::vector<int>> members() {
    std::vector<std::vector<int>> groups(count_);
    for (int i = 0; i < count_; ++i) groups[group(i)].push_back(i);
    return groups;
  }

  /// Merges the group of `node` into that of `into`, unless they reduce different axes.
  bool join(int into, int node) {
    const int target = group(into);
    const int source = group(node);
    const Ints*& axes = reduced_axes_[target];
    if (axes && reduced_axes_[source] && *axes != *reduced_axes_[source]) return false;
    if (!axes) axes = reduced_axes_[source];
    parent_[source] = target;
    return true;
  }

  void assign_depths() {
    depth_.assign(count_, 0);
    for (int i = count_ - 1; i >= 0; --i) {
      for (const ir::Value& input : nodes_[i]->inputs()) {
        const int from = producer(input);
        if (from == kNoNode) continue;
        const bool free = fusible(from, i) || is_view(*nodes_[from]);
        depth_[from] = std::max(depth_[from], depth_[i] + (free ? 0 : 1));
      }
    }
  }

  /// Elementwise nodes join their neighbours first. Reductions, which end a depth, then join where their axes fit.
  void join_at_equal_depth() {
    ir::ValueMap<int> last_reader;
    for (const bool reductions : {false, true}) {
      for (int i = 0; i < count_; ++i) {
        const ir::Node& node = *nodes_[i];
        if (!is_loopable(node) || node.is(ir::kReduce) != reductions) continue;
        if (reductions) reduced_axes_[i] = &node[ir::attr::axes];
        for (const ir::Value& input : node.inputs()) {
          if (!reads_in_step(node, input)) continue;
          const int from = producer(input);
          if (from != kNoNode && fusible(from, i) && depth_[from] == depth_[i]) {
            join(from, i);
          } else if (!input.is(ir::kBroadcast) && !input.node().is(ir::kZeros) && input.rank() > 0) {
            // Two readers of one array share its load.
            const int reader = std::exchange(last_reader.try_emplace(input.id(), i).first->second, i);
            if (depth_[reader] == depth_[i]) join(reader, i);
          }
        }
      }
    }
  }

  /// Runs of consecutive members depend on each other in one direction only.
  void split_large_groups() {
    for (const std::vector<int>& large : members()) {
      if (large.size() <= kLargestGroup) continue;
      const Ints* axes = reduced_axes_[group(large[0])];
      for (size_t i = 0; i < large.size(); ++i) {
        parent_[large[i]] = large[i - i % kLargestGroup];
        reduced_axes_[large[i]] = axes;
      }
    }
  }

  /// A group that waits only for one other, and reads it element by element, need not run late: it joins that one.
  void pull_toward_producers() {
    std::vector<int> origin(count_);  // The node behind a chain of views.
    for (int i = 0; i < count_; ++i) {
      origin[i] = nodes_[i]->inputs().empty() ? kNoNode : i;
      if (!is_view(*nodes_[i])) continue;
      const int from = producer(nodes_[i]->input(0));
      origin[i] = from == kNoNode ? kNoNode : origin[from];
    }

    const std::vector<std::vector<int>> groups = members();
    std::vector<int> order;
    std::vector<size_t> sizes(count_);
    for (int g = 0; g < count_; ++g) {
      sizes[g] = groups[g].size();
      if (!groups[g].empty() && is_loopable(*nodes_[g])) order.push_back(g);
    }
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return depth_[a] > depth_[b]; });

    for (int g : order) {
      int latest = kNoNode;
      bool alone = false;
      for (int member : groups[g]) {
        for (const ir::Value& input : nodes_[member]->inputs()) {
          const int from = producer(input);
          if (from == kNoNode || origin[from] == kNoNode || group(from) == g) continue;
          const int source = group(origin[from]);
          if (latest == kNoNode || depth_[source] < depth_[latest]) {
            latest = source;
            alone = true;
          }
          if (depth_[source] == depth_[latest]) alone = alone && source == latest && fusible(from, member);
        }
      }
      // At equal depth the two were kept apart on purpose.
      if (!alone || depth_[latest] == depth_[g] || sizes[latest] + sizes[g] > kLargestGroup) continue;
      if (join(latest, g)) sizes[latest] += sizes[g];
    }
  }

  const ir::Nodes& nodes_;
  int count_;
  ir::ValueMap<int> index_;
  std::vector<int> depth_;
  std::vector<int> parent_;
  std::vector<const Ints*> reduced_axes_;
};

}  // namespace

bool is_loopable(const ir::Node& node) {
  return node.primitive().elementwise || node.is(ir::kReduce) || node.is(ir::kGather);
}

const Shape& loop_shape(const ir::Node& node) {
  return node.is(ir::kReduce) ? node.input(0).shape() : node.types()[0].shape;
}

std::vector<ir::Nodes> fuse(const ir::Graph& graph) { return Fusion(graph).ordered_groups(); }

}  // namespace plait::compiler
