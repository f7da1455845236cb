#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "ir/value.h"
#include "plait/tensor/tensor.h"

// A tensor is a base, or a view of another tensor. A base has memory, or else a recorded value.
//
// Outside a transform a view of memory is a base of its own, at another address and strides; a recording finds such
// aliases by their addresses. A recording never changes a base that has memory, so threads may share those.

namespace plait {

using ImplRef = std::shared_ptr<Tensor::Impl>;

/// What a recording knows of a base's elements.
struct Contents {
  ir::Value value;
  /// When it was last written, by the recording's clock. Zero if never.
  int64_t written_at = 0;
  /// For memory, the time up to which it has seen the writes to overlapping memory. For an argument, the id of its
  /// source's contents when the two last agreed.
  int64_t seen = 0;
  /// Whether an argument holds a write that its source has not had.
  bool ahead = false;
};

/// How a view derives from its parent.
struct View {
  enum class Kind : uint8_t {
    /// Picks or rearranges elements.
    movement,
    /// A movement that may show one element several times. It has no `write`.
    repetition,
    /// Keeps each element's position.
    elementwise,
    /// Hides the parent's derivatives, and has derivatives of its own once it is written to.
    detachment,
  };

  Kind kind;
  std::function<ir::Value(const ir::Value& parent)> read;
  /// `parent`, with the elements that the view shows replaced by `part`.
  std::function<ir::Value(const ir::Value& parent, const ir::Value& part)> write;
  /// False if its layout is nominal: no strides find its elements among the parent's.
  bool is_strided = true;

  /// Whether it is strided, and so is every view between it and the base.
  bool is_addressable = true;
  ImplRef parent;
  ImplRef base;
  /// The view's elements while the base's contents have the id `cached_for`.
  ir::Value cached;
  int64_t cached_for = 0;
  bool was_written = false;
};

/// Ties what a transform passes to its function to the caller's tensor, so that each sees the other's writes.
struct Link {
  Tensor source;
  /// The argument's value, given the source's.
  std::function<ir::Value(const ir::Value&)> enter;
  /// The source's value, given the argument's.
  std::function<ir::Value(const ir::Value&)> leave;
};

struct Tensor::Impl : std::enable_shared_from_this<Impl> {
  /// Releases a chain of any length without recursion.
  ~Impl();

  ir::Type type;
  /// The logical layout. No strides stand for those of `memory`, and without memory for row-major ones.
  Shape strides;
  Size offset;

  std::optional<Array> memory;
  std::optional<Scalar> number;
  /// Whether its value is computed from sizes alone, and promotes as a number does.
  bool is_symbolic_number = false;
  Contents contents;
  std::unique_ptr<View> view;
  std::unique_ptr<Link> link;

  /// The recording that made it, and when.
  int64_t recording = 0;
  int64_t made_at = 0;

  Impl& base() { return view ? *view->base : *this; }
  /// Whether its layout finds its elements in the base's memory.
  bool is_addressable() const { return !view || view->is_addressable; }
  /// Gives `elements`, which are row-major, to a base that had only a value.
  void adopt(Array elements);
};

Shape row_major_strides(const Shape& shape);

/// A base that holds `value`, whatever the grad mode is.
ImplRef make_base(ir::Value value);

/// The memory of an addressable tensor whose base has memory.
Array memory_of(Tensor::Impl& tensor);

/// Makes later reads of `tensor`, up to its next write, give `value`, which has the same elements.
void rename_value(const Tensor& tensor, ir::Value value);

/// As `view::write`, whatever the grad mode is.
void write_through(const Tensor& target, const ir::Value& value);

}  // namespace plait
