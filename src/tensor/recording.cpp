#include "tensor/recording.h"

#include <algorithm>
#include <atomic>

#include "core/axes.h"
#include "core/interrupt.h"
#include "core/require.h"
#include "cpu/program.h"
#include "primitives/constants.h"
#include "tensor/meta.h"
#include "tensor/operation.h"
#include "tensor/overlap.h"
#include "tensor/random.h"
#include "tensor/watched.h"

namespace plait {
namespace {

constexpr size_t kFewTensors = 1024;

thread_local Recording* current_recording = nullptr;
std::atomic<int64_t> next_recording_id{1};

/// Whether `argument` stands, at any remove, for elements that `base` holds.
bool stands_for(Tensor::Impl& argument, const Tensor::Impl& base) {
  Tensor::Impl* ancestor = &argument;
  while (ancestor->link) {
    ancestor = &ancestor->link->source.impl().base();
    if (ancestor == &base) return true;
  }
  return ancestor->memory && base.memory && may_overlap(*ancestor->memory, *base.memory);
}

bool has_symbolic_size(const ir::Node* node) {
  return node->is(ir::kSizeValue) || std::ranges::any_of(node->types(), [](const ir::Type& type) {
           return std::ranges::any_of(type.shape, &Size::is_symbolic);
         });
}

void forget_expired(std::vector<std::weak_ptr<Tensor::Impl>>& tensors) {
  std::erase_if(tensors, [](const std::weak_ptr<Tensor::Impl>& tensor) { return tensor.expired(); });
}

ir::Values contents_held_by(const std::vector<ImplRef>& bases) {
  ir::Values held;
  for (const ImplRef& base : bases) held.push_back(base->contents.value);
  return held;
}

/// Those of `bases` that have a value: not one for each example, or for each compiled call.
std::vector<ImplRef> only_concrete(std::vector<ImplRef> bases) {
  if (bases.empty()) return bases;
  const ParameterDependence is_abstract(contents_held_by(bases));
  std::erase_if(bases, [&](const ImplRef& base) { return is_abstract(base->contents.value); });
  return bases;
}

/// Makes bases of the views among `tensors` that could not share their base's memory.
void copy_unaddressable(std::vector<ImplRef> tensors) {
  std::erase_if(tensors, [](const ImplRef& tensor) { return tensor->is_addressable(); });
  for (const ImplRef& tensor : tensors) tensor->contents.value = value_of(Tensor(tensor));
  for (const ImplRef& tensor : tensors) {
    tensor->view.reset();
    tensor->strides.clear();
    tensor->offset = 0;
  }
}

}  // namespace

ir::Values at_present_sizes(const ir::Values& values) {
  const GuardScope* guards = GuardScope::current();
  if (guards == nullptr || std::ranges::none_of(ir::nodes_behind(values), has_symbolic_size)) return values;
  for (const auto& [symbol, extent] : guards->bindings()) symbol.value();
  return ir::substitute(ir::Graph({}, values), guards->bindings()).results();
}

Recording::Recording(Purpose purpose)
    : id_(next_recording_id.fetch_add(1, std::memory_order_relaxed)),
      purpose_(purpose),
      outer_(std::exchange(current_recording, this)) {}

Recording::~Recording() {
  if (!made_.empty() && !is_nested()) freeze_survivors();
  current_recording = outer_;
}

Recording* Recording::current() { return current_recording; }

Recording::Pause::Pause() : hidden_(std::exchange(current_recording, nullptr)) {}
Recording::Pause::~Pause() { current_recording = hidden_; }

void Recording::add(Tensor::Impl& tensor) {
  require_tensor_count(++tensor_count_);
  tensor.recording = id_;
  tensor.made_at = clock_;
  if (!is_tracing() || (tensor.view && tensor.is_addressable())) return;
  // A weak pointer keeps the tensor's own bytes, and most tensors are soon dropped.
  if (made_.size() == made_.capacity() && made_.size() >= kFewTensors) {
    forget_expired(made_);
    made_.reserve(2 * made_.size());
  }
  made_.push_back(tensor.weak_from_this());
}

void Recording::bind(Tensor::Impl& base, ir::Value value) {
  roots_.emplace(&base, Root{base.shared_from_this(), value, {value}});
}

Recording::Root& Recording::root_of(Tensor::Impl& base) {
  if (!roots_.contains(&base)) bind(base, ir::capture(*base.memory));
  return roots_.at(&base);
}

Contents& Recording::contents_of(Tensor::Impl& base) { return base.memory ? root_of(base).contents : base.contents; }

void Recording::remember(Tensor::Impl& base) { history_.push_back({base.weak_from_this(), contents_of(base)}); }

ir::Value Recording::read(Tensor::Impl& base) {
  if (!written_arguments_.empty()) collect_writes(base);
  if (base.memory) return read_root(root_of(base));
  if (base.recording != id_) {
    ThreadClaim::respect(base.recording);
    has_read_meta_ |= is_meta_value(base.contents.value);
  }
  return base.link && base.recording == id_ ? read_argument(base) : base.contents.value;
}

ir::Value Recording::read_root(Root& root) {
  for (const Root* other : written_roots_) {
    if (other == &root || other->contents.written_at <= root.contents.seen) continue;
    if (!may_overlap(*root.owner->memory, *other->owner->memory)) continue;
    history_.push_back({root.owner, root.contents});
    root.contents.value =
        after_write(*root.owner->memory, root.contents.value, *other->owner->memory, other->contents.value);
  }
  root.contents.seen = clock_;
  return root.contents.value;
}

ir::Value Recording::read_argument(Tensor::Impl& argument) {
  // Whatever touches the source collects the argument's writes first, so one that is ahead has missed nothing.
  if (argument.contents.ahead || history_.empty()) return argument.contents.value;
  const Link& link = *argument.link;
  const int64_t source_id = read(link.source.impl().base()).id();
  if (source_id != argument.contents.seen) {
    remember(argument);
    argument.contents.value = link.enter(value_of(link.source));
    argument.contents.seen = source_id;
  }
  return argument.contents.value;
}

void Recording::collect_writes(Tensor::Impl& base) {
  while (true) {
    // The innermost goes first, since its source may be an argument too.
    ImplRef innermost;
    for (const ImplRef& argument : written_arguments_) {
      if (!argument->contents.ahead || !stands_for(*argument, base)) continue;
      if (!innermost || argument->made_at > innermost->made_at) innermost = argument;
    }
    if (!innermost) return;
    remember(*innermost);
    innermost->contents.ahead = false;
    const Link& link = *innermost->link;
    write_through(link.source, link.leave(innermost->contents.value));
    innermost->contents.seen = contents_of(link.source.impl().base()).value.id();
  }
}

void Recording::write(Tensor::Impl& base, ir::Value value) {
  if (base.memory) require_writable(*base.memory);
  // A meta tensor may stand for memory on another device, which is owed the write.
  if (!base.memory && is_meta_value(base.contents.value)) bind(base, base.contents.value);
  remember(base);
  Contents& contents = contents_of(base);
  contents.value = std::move(value);
  contents.written_at = ++clock_;
  if (base.memory) {
    contents.seen = clock_;
    std::erase(written_roots_, &root_of(base));
    written_roots_.push_back(&root_of(base));
  } else if (base.link) {
    contents.ahead = true;
    const ImplRef argument = base.shared_from_this();
    if (std::ranges::count(written_arguments_, argument) == 0) written_arguments_.push_back(argument);
  }
}

void Recording::rename(Tensor::Impl& base, ir::Value value) { contents_of(base).value = std::move(value); }

bool Recording::is_in_memory(Tensor::Impl& base) {
  // What `compile` reads has to be guarded, so it goes through `evaluate`.
  if (!base.memory || purpose_ == Purpose::compile) return false;
  return history_.empty() || read(base) == root_of(base).initial;
}

void Recording::undo(size_t mark) {
  if (history_.size() == mark) return;
  for (; history_.size() > mark; history_.pop_back()) {
    if (const ImplRef base = history_.back().base.lock()) contents_of(*base) = std::move(history_.back().before);
  }
  std::erase_if(written_roots_, [](const Root* root) { return root->contents.written_at == 0; });
  std::ranges::sort(written_roots_, {}, [](const Root* root) { return root->contents.written_at; });
}

ir::Values Recording::older_writes(size_t mark, int64_t time) {
  ir::Values values;
  for (size_t i = mark; i < history_.size(); ++i) {
    const ImplRef base = history_[i].base.lock();
    if (!base || (!base->memory && base->made_at >= time)) continue;
    if (const Contents& contents = contents_of(*base); contents.written_at > time) values.push_back(contents.value);
  }
  return values;
}

void Recording::rename_writes(size_t mark, const ir::Values& values, const ir::Values& renamed) {
  for (size_t i = mark; i < history_.size(); ++i) {
    const ImplRef base = history_[i].base.lock();
    if (!base) continue;
    const auto found = std::ranges::find(values, contents_of(*base).value);
    if (found != values.end()) rename(*base, renamed[found - values.begin()]);
  }
}

std::vector<ImplRef> Recording::survivors() {
  forget_expired(made_);
  std::vector<ImplRef> alive;
  for (const auto& weak : made_) {
    if (ImplRef tensor = weak.lock()) alive.push_back(std::move(tensor));
  }
  return alive;
}

std::vector<Array> Recording::run(const ir::Values& values, const ir::Values& effects,
                                  std::span<const Array> destinations) const {
  const Pause pause;
  if (ir::any_watched(values)) {
    std::vector<Array> known;
    for (const ir::Value& evaluation : evaluations_) known.push_back(ir::captured_array(evaluation.node()));
    std::vector<Array> arrays = run_watched(ir::Graph(evaluated_, values, effects), known);
    cpu::write_back(arrays, destinations);
    return arrays;
  }
  if (evaluated_.empty()) return cpu::evaluate(values, effects, cpu::Fusion::when_it_pays, destinations);
  ir::EffectScope remaining;
  const ir::Values rest = ir::call(ir::Graph(evaluated_, values, effects), evaluations_);
  return cpu::evaluate(rest, remaining.take(), cpu::Fusion::when_it_pays, destinations);
}

Array Recording::evaluate(const ir::Value& value) {
  const ir::Graph pending(evaluated_, {value});
  ir::ValueMap<bool> is_pending;
  ir::Values wanted{value};
  ir::Values effects;
  for (const ir::Node* node : pending.nodes()) {
    if (node->is(ir::kParameter)) {
      fail<UnreadableError>(
          "the value of a tensor is not available because it {}. Use where or cond instead of a branch, and "
          "where instead of a shape that depends on data, as that of x[mask] does",
          (*node)[ir::attr::role]);
    }
    if (node->is(ir::kCapture)) {
      inspected_.push_back(ir::captured_array(*node));
    } else if (ir::has_effect(*node)) {
      effects.push_back(node->output());
      wanted = join(std::move(wanted), node->outputs());
    } else {
      is_pending[node->id()] = true;
    }
  }
  if (purpose_ == Purpose::compile) return run(at_present_sizes({value}), {})[0];

  // A loop that tests its state on each turn would otherwise start from the beginning each time.
  for (const ImplRef& tensor : survivors()) {
    const ir::Value& held = tensor->contents.value;
    if (held && held != value && is_pending.erase(held.node().id()) > 0) wanted.push_back(held);
  }
  std::vector<Array> arrays = run(wanted, effects);
  for (size_t i = 1; i < wanted.size(); ++i) {
    evaluated_.push_back(wanted[i]);
    evaluations_.push_back(ir::capture(std::move(arrays[i])));
  }
  return std::move(arrays[0]);
}

const ir::Value& Recording::root_key() {
  if (!key_) {
    key_ = purpose_ == Purpose::compile ? ir::parameter({int64, {}}, "is drawn afresh on each compiled call")
                                        : ir::capture(draw_key(current_key_source()));
  }
  return key_;
}

void Recording::release_escapees() {
  for (const auto& weak : std::exchange(escapees_, {})) {
    if (const std::shared_ptr<Escapee> escapee = weak.lock()) escapee->escape();
  }
}

void Recording::freeze_survivors() noexcept {
  const Uninterrupted no_second_exception;
  try {
    release_escapees();
    std::vector<ImplRef> bases = survivors();
    std::erase_if(bases, [](const ImplRef& base) { return base->memory || base->view; });
    bases = only_concrete(std::move(bases));
    const ir::Values frozen = on_copies_of_captures(contents_held_by(bases));
    for (size_t i = 0; i < bases.size(); ++i) bases[i]->contents.value = frozen[i];
  } catch (const std::exception&) {
    for (const ImplRef& base : survivors()) {
      if (!base->memory && !base->view) base->contents = {ir::parameter(base->type, "escaped from a call that failed")};
    }
  }
}

void Recording::finish(const Tensors& results) {
  release_escapees();
  copy_unaddressable(survivors());

  std::vector<ImplRef> bases;
  ir::Values values;
  auto want = [&](Tensor::Impl& base) {
    // Clearing `recording` keeps a base from being wanted twice.
    if (base.memory || base.recording != id_) return;
    base.recording = 0;
    if (has_read_meta_) {
      base.contents = {meta_value(base.type)};
      return;
    }
    bases.push_back(base.shared_from_this());
    values.push_back(base.contents.value);
  };
  for (const Tensor& result : results) {
    if (result.defined()) want(result.impl().base());
  }

  // A tensor that escaped has to be evaluated now, before the memory that it reads can change.
  std::vector<ImplRef> escaped = survivors();
  std::erase_if(escaped, [&](const ImplRef& base) { return base->recording != id_; });
  for (const ImplRef& base : only_concrete(std::move(escaped))) want(*base);

  if (has_read_meta_) effects_.take();
  std::vector<Array> destinations;
  for (const Root* root : written_roots_) {
    values.push_back(root->contents.value);
    destinations.push_back(*root->owner->memory);
  }
  std::vector<Array> arrays;
  if (!values.empty() || !effects_.effects().empty()) arrays = run(values, effects_.take(), destinations);
  for (size_t i = 0; i < bases.size(); ++i) bases[i]->adopt(std::move(arrays[i]));
  made_.clear();

  // A view's cache would keep the whole record alive, and with it the caller's memory.
  for (const Tensor& result : results) {
    if (!result.defined()) continue;
    Tensor::Impl& tensor = result.impl();
    if (!tensor.view || tensor.recording != id_ || !tensor.base().memory) continue;
    tensor.memory = memory_of(tensor);
    tensor.view.reset();
  }
}

Level::Level() : recording_(*Recording::current()), mark_(recording_.mark()), opened_at_(++recording_.clock_) {
  if (!recording_.claim_) recording_.claim_.emplace(recording_.id_);
  recording_.levels_.push_back(this);
  ++recording_.open_levels_;
}

Level::~Level() {
  for (const ImplRef& argument : arguments_) argument->link.reset();
  std::erase_if(recording_.written_arguments_, [](const ImplRef& argument) { return !argument->link; });
  recording_.levels_.pop_back();
  --recording_.open_levels_;
}

Level::Lowered::Lowered(const Level& level) : recording_(level.recording_), levels_(recording_.levels_) {
  recording_.levels_.erase(std::ranges::find(recording_.levels_, &level), recording_.levels_.end());
}

Level::Lowered::~Lowered() { recording_.levels_ = std::move(levels_); }

Tensor Level::argument(Link link, Shape strides) {
  Tensor::Impl& source = link.source.impl();
  const ImplRef argument = make_base(link.enter(value_of(link.source)));
  argument->strides = std::move(strides);
  argument->offset = source.offset;
  if (!source.number) {
    argument->contents.seen = recording_.read(source.base()).id();
    argument->link = std::make_unique<Link>(std::move(link));
  }
  arguments_.push_back(argument);
  return Tensor(argument);
}

std::vector<Level::Write> Level::release_arguments() {
  std::vector<Write> writes;
  for (size_t i = 0; i < arguments_.size(); ++i) {
    Tensor::Impl& argument = *arguments_[i];
    if (argument.contents.ahead) writes.push_back({i, argument.link->source, argument.contents.value});
    argument.link.reset();
  }
  arguments_.clear();
  return writes;
}

ParameterDependence::ParameterDependence(const ir::Values& roots) {
  for (const ir::Node* node : ir::nodes_behind(roots)) {
    const auto is_dependent = [&](const ir::Value& input) { return (*this)(input); };
    if (node->is(ir::kParameter) || std::ranges::any_of(node->inputs(), is_dependent)) dependent_[node->id()] = true;
  }
}

}  // namespace plait
