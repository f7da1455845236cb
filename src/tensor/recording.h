#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/limits.h"
#include "ir/graph.h"
#include "plait/core/error.h"
#include "tensor/impl.h"
#include "tensor/thread_claim.h"

namespace plait {

class Level;

/// Holds recorded values, and may outlive the recording.
struct Escapee {
  virtual ~Escapee() = default;
  /// Called if it is about to, for it to let go of the memory that those values read, which may change.
  virtual void escape() = 0;
};

/// A read of a value that does not exist yet. A front end answers it by running foreign code as a host callback.
struct UnreadableError : TraceError {
  using TraceError::TraceError;
};

/// What one outermost operator or transform has read and written. The caller's memory changes only in `finish`.
class Recording {
 public:
  enum class Purpose : uint8_t { run_once, compile };

  /// A base with memory, as this recording sees it.
  struct Root {
    ImplRef owner;
    /// What stands for the memory before any write.
    ir::Value initial;
    Contents contents;
  };

  /// Becomes the thread's current recording.
  explicit Recording(Purpose purpose = Purpose::run_once);
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  /// Null if nothing records on this thread.
  static Recording* current();

  /// Hides the current recording, so that what runs meanwhile (a host callback) is eager.
  class Pause {
   public:
    Pause();
    ~Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    Recording* hidden_;
  };

  int64_t id() const { return id_; }
  Purpose purpose() const { return purpose_; }
  bool is_tracing() const { return open_levels_ > 0; }
  bool is_nested() const { return outer_ != nullptr; }
  /// The transforms that are running, outermost first.
  const std::vector<Level*>& levels() const { return levels_; }

  /// Notes that `tensor` was made here.
  void add(Tensor::Impl& tensor);
  void add(const std::shared_ptr<Escapee>& escapee) { escapees_.push_back(escapee); }
  /// Makes `value` stand for the memory of `base`, which has not been read yet.
  void bind(Tensor::Impl& base, ir::Value value);

  /// The elements of `base`, with every alias's writes.
  ir::Value read(Tensor::Impl& base);
  /// Replaces the elements of `base`, which has just been read.
  void write(Tensor::Impl& base, ir::Value value);
  /// As `write`, for a value with the same elements: no memory and no source changes.
  void rename(Tensor::Impl& base, ir::Value value);
  /// Whether the elements of `base` are those in its memory.
  bool is_in_memory(Tensor::Impl& base);

  /// A point that writes can be undone to.
  size_t mark() const { return history_.size(); }
  void undo(size_t mark);
  /// The current values of the bases that were made before `time` and written after `mark`.
  ir::Values older_writes(size_t mark, int64_t time);
  /// Renames what was written after `mark`: each base that holds one of `values` gets its counterpart among `renamed`.
  void rename_writes(size_t mark, const ir::Values& values, const ir::Values& renamed);

  const std::unordered_map<const Tensor::Impl*, Root>& roots() const { return roots_; }
  /// In the order in which to write them back.
  const std::vector<Root*>& written_roots() const { return written_roots_; }
  ir::Values take_effects() { return effects_.take(); }

  /// The elements of `value`, now. What this computes is not computed again.
  Array evaluate(const ir::Value& value);
  /// The captured arrays that `evaluate` has read.
  const std::vector<Array>& inspected() const { return inspected_; }

  /// The key that all random numbers here derive from; null until `root_key` is called.
  const ir::Value& key() const { return key_; }
  const ir::Value& root_key();
  int64_t count_draw() { return draws_++; }

  /// Empty once it has been removed.
  using Hook = std::shared_ptr<std::function<Tensor(const Tensor&)>>;
  /// The hooks on each value's gradient, and the calls that have been put in for them.
  ir::ValueMap<std::vector<Hook>> hooks;
  ir::ValueMap<bool> hook_calls;
  /// What the running derivatives differentiate by.
  ir::Values variables;
  /// Whether a derivative may call the user's code.
  bool has_user_rules = false;
  /// Whether a value depends on where elements lie: on strides, and on storage offsets too.
  bool reads_strides = false;
  bool reads_offsets = false;

  /// Runs the effects, gives memory to `results` and to the tensors that escaped, and makes the writes.
  void finish(const Tensors& results);

 private:
  friend class Level;

  struct Change {
    std::weak_ptr<Tensor::Impl> base;
    Contents before;
  };

  Root& root_of(Tensor::Impl& base);
  Contents& contents_of(Tensor::Impl& base);
  void remember(Tensor::Impl& base);
  ir::Value read_root(Root& root);
  ir::Value read_argument(Tensor::Impl& argument);
  /// Hands down the writes of the arguments that stand for `base`.
  void collect_writes(Tensor::Impl& base);
  /// The bases made under a transform that something still holds.
  std::vector<ImplRef> survivors();
  void release_escapees();
  /// For a recording that ends without `finish`: makes what escapes read copies of the memory, which may change.
  void freeze_survivors() noexcept;
  /// The last of `values` are stored in `destinations`.
  std::vector<Array> run(const ir::Values& values, const ir::Values& effects,
                         std::span<const Array> destinations = {}) const;

  int64_t id_;
  Purpose purpose_;
  Recording* outer_;
  ir::EffectScope effects_;
  int64_t clock_ = 1;
  std::vector<Level*> levels_;
  /// Counts the hidden ones too.
  int open_levels_ = 0;
  bool has_read_meta_ = false;
  int64_t tensor_count_ = 0;
  /// Made when the first level opens.
  std::optional<ThreadClaim> claim_;

  std::unordered_map<const Tensor::Impl*, Root> roots_;
  std::vector<Root*> written_roots_;
  std::vector<ImplRef> written_arguments_;
  std::vector<std::weak_ptr<Tensor::Impl>> made_;
  std::vector<std::weak_ptr<Escapee>> escapees_;
  std::vector<Change> history_;

  ir::Values evaluated_;
  ir::Values evaluations_;
  std::vector<Array> inspected_;

  ir::Value key_;
  int64_t draws_ = 0;
};

/// One running transform, inside the current recording.
class Level {
 public:
  Level();
  virtual ~Level();
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;

  /// The key that a draw uses inside this level, given the one outside it.
  virtual ir::Value random_key(const ir::Value& outer) { return outer; }

  /// Hides a level and those inside it while it lives.
  class Lowered {
   public:
    explicit Lowered(const Level& level);
    ~Lowered();
    Lowered(const Lowered&) = delete;
    Lowered& operator=(const Lowered&) = delete;

   private:
    Recording& recording_;
    std::vector<Level*> levels_;
  };

 protected:
  /// A tensor for the function to take in place of `link.source`.
  Tensor argument(Link link, Shape strides);

  struct Write {
    /// Counts the calls of `argument`.
    size_t argument;
    Tensor source;
    /// As the function sees it.
    ir::Value value;
  };
  /// Unties the arguments, and gives the writes that their sources are owed.
  std::vector<Write> release_arguments();
  /// The current values of the tensors from outside this level that were written inside it.
  ir::Values shared_writes() const { return recording_.older_writes(mark_, opened_at_); }

  Recording& recording() const { return recording_; }

 private:
  Nesting nesting_;
  Recording& recording_;
  size_t mark_;
  int64_t opened_at_;
  std::vector<ImplRef> arguments_;
};

/// `values` for the sizes being traced, which become guards if the values depend on any.
ir::Values at_present_sizes(const ir::Values& values);

/// Which of the values behind `roots` depend on a parameter.
class ParameterDependence {
 public:
  explicit ParameterDependence(const ir::Values& roots);
  bool operator()(const ir::Value& value) const { return dependent_.contains(value.node().id()); }

 private:
  ir::ValueMap<bool> dependent_;
};

}  // namespace plait
