#include "cpu/program/family.h"

#include "compiler/compile.h"
#include "cpu/jit/target.h"
#include "cpu/lru_cache.h"
#include "primitives/effects.h"
#include "transforms/control_flow.h"

namespace plait::cpu {
namespace {

using rewrite::Shortcuts;

constexpr int64_t kMostCachedNodes = 200'000;
/// What a family weighs beyond its nodes. One that is optimized at once has machine code of its own.
constexpr int64_t kFamilyWeight = 40;
constexpr int64_t kCompiledFamilyWeight = 200;
/// Enough for all the batch sizes that sampling gives.
constexpr size_t kMostVariants = 512;
constexpr size_t kMostBlueprints = 32;

std::atomic<int64_t> optimized_plans = 0;

/// After how many runs on generic kernels optimizing would have paid. Waiting that long costs at most twice what
/// knowing the future would.
int64_t break_even(const ir::Graph& graph) {
  constexpr double kCyclesPerPlan = 2e7;
  constexpr double kCyclesPerNode = 3e5;
  const double compilation = kCyclesPerPlan + kCyclesPerNode * static_cast<double>(graph.nodes().size());
  return static_cast<int64_t>(compilation / (1 + compiler::unfused_cycles(graph, target().machine)));
}

bool calls_host(const ir::Graph& graph) {
  return std::ranges::any_of(graph.effects(), [](const ir::Value& effect) {
    return effect.is(ir::kHostCall) ||
           (ir::is_control_flow(effect.node()) && calls_host(*effect.node()[ir::attr::body]));
  });
}

}  // namespace

std::shared_ptr<Family> Family::of(const Trace& trace, Fusion fusion) {
  static auto* const cache = new LruCache<Family>(kMostCachedNodes);  // Threads may outlive static objects.
  std::shared_ptr<Family> family = cache->find(trace.key());
  if (!family) {
    family = std::make_shared<Family>(trace);
    const int64_t weight = fusion == Fusion::always ? kCompiledFamilyWeight : kFamilyWeight;
    cache->insert(trace.key(), family, weight + std::ssize(family->structure_.nodes()));
  }
  return family;
}

// Starting again would repeat a host call.
Family::Family(const Trace& trace)
    : structure_(trace.structure()),
      shortcuts_(calls_host(structure_) ? Shortcuts::unchecked_products : Shortcuts::sums) {
  for (const Leaf& leaf : trace.leaves()) {
    const std::string_view contents = leaf.foldable();
    steady_leaves_.push_back(contents.empty() ? std::nullopt : std::optional<std::string>(contents));
  }
}

Family::Family(const Family& bolder, Shortcuts shortcuts)
    : structure_(bolder.structure_), shortcuts_(shortcuts), steady_leaves_(bolder.steady_leaves_) {}

Family& Family::safer() {
  const std::lock_guard lock(fork_safe_mutex<Family>());
  if (!safer_) safer_.reset(new Family(*this, shortcuts_ == Shortcuts::sums ? Shortcuts::products : Shortcuts::none));
  return *safer_;
}

std::vector<Array> Family::run(const Inputs& inputs, Fusion fusion) {
  try {
    return variant_for(inputs, fusion)->run(inputs);
  } catch (const rewrite::ShortcutFailed&) {
    if (shortcuts_ == Shortcuts::none) throw;
  }
  return safer().run(inputs, fusion);
}

void Family::forget_changed(const std::vector<Leaf>& leaves) {
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (steady_leaves_[i] && *steady_leaves_[i] != leaves[i].foldable()) steady_leaves_[i].reset();
  }
}

std::shared_ptr<Variant> Family::find(const Inputs& inputs, Fusion fusion, bool& optimize) {
  const std::lock_guard lock(fork_safe_mutex<Family>());
  for (const bool optimized : {true, false}) {
    if (fusion == (optimized ? Fusion::never : Fusion::always)) continue;
    const auto found = std::find_if(variants_.begin(), variants_.end(), [&](const std::shared_ptr<Variant>& variant) {
      return variant->is_optimized() == optimized && variant->serves(inputs);
    });
    if (found == variants_.end()) continue;
    std::rotate(variants_.begin(), found, found + 1);
    if (!optimized) forget_changed(inputs.leaves);
    optimize = fusion != Fusion::never && !variants_[0]->spend_run();
    return optimize ? nullptr : variants_[0];
  }
  optimize = fusion == Fusion::always;
  return nullptr;
}

std::shared_ptr<const Blueprint> Family::optimized(const Inputs& inputs) {
  ir::Flags folded;
  std::vector<std::shared_ptr<const Blueprint>> known;
  {
    const std::lock_guard lock(fork_safe_mutex<Family>());
    forget_changed(inputs.leaves);
    for (const std::optional<std::string>& contents : steady_leaves_) folded.push_back(contents.has_value());
    known = blueprints_;
  }
  for (const std::shared_ptr<const Blueprint>& blueprint : known) {
    if (blueprint->serves(inputs)) return blueprint;
  }

  auto blueprint = std::make_shared<const Blueprint>(Blueprint::optimized(structure_, inputs, folded, shortcuts_));
  ++optimized_plans;
  if (blueprint->is_symbolic()) {
    known.clear();
    const std::lock_guard lock(fork_safe_mutex<Family>());
    known = blueprints_;  // Freeing a plan takes another lock, so the oldest outlives this one.
    if (blueprints_.size() == kMostBlueprints) blueprints_.pop_back();
    blueprints_.insert(blueprints_.begin(), blueprint);
  }
  return blueprint;
}

std::shared_ptr<const Variant> Family::variant_for(const Inputs& inputs, Fusion fusion) {
  bool optimize = false;
  std::shared_ptr<Variant> variant = find(inputs, fusion, optimize);
  if (variant) return variant;

  if (!optimize) {
    const Blueprint generic = Blueprint::generic(structure_, inputs);
    const int64_t runs = break_even(generic.graph());
    if (runs > 0 || fusion == Fusion::never) variant = std::make_shared<Variant>(generic, inputs, runs - 1);
  }
  if (!variant) variant = std::make_shared<Variant>(*optimized(inputs), inputs, 0);

  std::shared_ptr<Variant> evicted;  // Unloading its code takes another lock, so it outlives this one.
  const std::lock_guard lock(fork_safe_mutex<Family>());
  if (variants_.size() == kMostVariants) {
    evicted = std::move(variants_.back());
    variants_.pop_back();
  }
  variants_.insert(variants_.begin(), variant);
  return variant;
}

int64_t optimized_plan_count() { return optimized_plans; }

}  // namespace plait::cpu
