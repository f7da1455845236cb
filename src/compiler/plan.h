#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/machine.h"
#include "compiler/view.h"
#include "primitives/reduction.h"

// What the compiler hands a back end: steps that run in order over numbered buffers. Its sizes may be symbolic until
// `fit` has run.

namespace plait::compiler {

/// One operation on single elements. Its inputs are earlier instructions, by index.
struct Instruction {
  enum class Op : uint8_t {
    /// Reads `operand`, at the row that input 0 names if the operand has a lookup.
    load,
    constant,
    apply,
    /// Writes input 0 to `operand`, at the row that input 1 names if the operand has a lookup.
    store,
  };
  static constexpr int kNone = -1;

  Op op;
  DType dtype;
  std::array<int, 3> inputs = {kNone, kNone, kNone};
  const ir::Primitive* primitive = nullptr;
  int operand = kNone;
  /// In elements from the operand's current one.
  int64_t offset = 0;
  Scalar number = 0;
};

/// A nest of loops around one body. One of the loops steps by whole vectors; where its extent is not a multiple of
/// `width`, the last vector overlaps the one before.
struct Loop {
  struct Lookup {
    Size rows;
    Size stride;
  };
  struct Operand {
    /// One stride for each loop. Its shape is not used.
    View view;
    std::optional<Lookup> lookup;
    /// For a store: combines the values over the reduced loops, and writes once.
    std::optional<ir::Combiner> reduction;
    /// For a store: combines with what the memory holds.
    std::optional<ir::Combiner> accumulation;
    /// From one chunk to the next.
    Size chunk_stride = 0;
    /// For a store: whether it bypasses the caches, which could not keep its buffer anyway. `fit` chooses.
    bool streams = false;
  };

  /// Outermost first. None is zero.
  Shape extents;
  std::vector<Operand> operands;
  std::vector<Instruction> body;

  /// The loops from this one inward are reduced.
  int64_t first_reduced = 0;
  int64_t vector_loop = 0;
  int64_t width = 1;
  /// Whether the kernel has to allow for an overlapping last vector.
  bool ragged = false;
  /// Where the stages after the first start in the body. If there are any, each goes through all `width` elements,
  /// `stage_width` at a time, before the next begins.
  Ints stage_starts;
  int64_t stage_width = 0;
  /// If set, the body runs not once but for as long as this operand, a bool, holds in any lane.
  std::optional<int> condition;

  /// For a copy whose source is contiguous along the loop just outside the vector loop: that loop steps by so many
  /// rows, as the vector loop does, and each block is transposed in registers. Otherwise 1. Where this or
  /// `width` is no power of two, the block is dense in the operand that is contiguous along it.
  int64_t block_rows = 1;

  /// `chunked_loop` is cut into `chunks` independent runs of `chunk_extent`; the last also takes the remainder.
  int64_t chunked_loop = 0;
  Size chunk_extent = 0;
  Size chunks = 1;
  bool parallel = false;

  int64_t register_width() const { return stage_starts.empty() ? width : std::min(stage_width, width); }
};

/// Whether the operand's elements, if `stride` apart along the vectors, are close enough to be moved in whole vectors
/// with a mask.
bool is_masked(const Loop::Operand& operand, int64_t stride);

/// c[batch, rows, columns] (+)= sum over depth of a[batch, rows, depth] * b[batch, depth, columns], where each role is
/// any number of axes. Vectors run along the columns, which are contiguous in `c`.
struct Matmul {
  struct Axis {
    Size extent;
    /// Strides in the three operands.
    Size a, b, c;
  };
  using Axes = std::vector<Axis>;

  /// Only their dtypes and first elements are used.
  View a, b, c;
  Axes batch, rows, columns, depth;
  bool accumulate = false;
  /// Whether each element of a factor is two bfloat16s.
  bool in_pairs = false;

  /// The kernel holds `strip` rows by `panel` columns in registers.
  int64_t strip = 1, panel = 1;
  /// Whether a last, narrower panel takes a kernel that serves any number of columns, instead of one of its own.
  bool masked = false;

  // `fit` chooses the rest.
  /// A task is one block each of the batch, the rows and the columns, and goes through the depth block by block.
  int64_t batch_block = 0, row_block = 0, column_block = 0, depth_block = 0;
  /// Whether a block of the operand is first copied into the order in which the kernel reads it.
  bool pack_a = false, pack_b = false;
  /// How many columns of `b` are packed at once: whole panels.
  int64_t packed_columns = 0;
  bool prefetch_c = false;
  bool parallel = false;
};
Size extent(const Matmul::Axes& axes);

/// A primitive that the back end has a hand-written routine for.
struct Call {
  const ir::Primitive* primitive;
  ir::Attributes attributes;
  std::vector<View> inputs, outputs;
};

struct Plan;

/// Runs a plan on one slice of an axis after another. Consecutive tiles make a group, which stays on one thread.
struct Tiles {
  /// The memory behind one of the body's arguments or results, for the first tile.
  struct Port {
    View view;
    Size tile_stride = 0;
    /// Each group accumulates into a dense copy of its own, which it first fills with `initial`.
    Size group_stride = 0;
    Scalar initial = 0;
  };

  /// The arguments, the results, then copies of arguments in other layouts.
  std::vector<Port> ports;
  Size tile_extent = 0;
  /// How many whole tiles there are.
  Size count = 0;
  Size groups = 1;
  /// Whether each example has a SIMD lane to itself.
  bool in_lanes = false;
  std::shared_ptr<const Plan> body;
  /// For a last, shorter tile; may be null.
  std::shared_ptr<const Plan> remainder;
};

/// Runs a plan again and again: a loop, or a branch if it runs at most once.
struct Repeat {
  static constexpr int64_t kUnbounded = INT64_MAX;

  /// The memory behind one of the body's arguments or results, for the first run.
  struct Port {
    View view;
    Size step_stride = 0;
  };

  /// The arguments, then the results.
  std::vector<Port> ports;
  int64_t first_result = 0;
  /// So many leading arguments are dense, and take over the leading results after each run.
  int64_t carries = 0;
  Size count = 0;
  /// Whether it also stops, before a run, if the bool in port 0 is false.
  bool conditional = false;
  View workspace;
  std::shared_ptr<const Plan> body;
};

using Step = std::variant<Loop, Matmul, Call, Tiles, Repeat>;

struct Buffer {
  enum class Kind : uint8_t {
    /// At a fixed address: that of `constant`'s data, which is null for buffer 0.
    fixed,
    /// Supplied by the caller, as its `port`th argument or result.
    port,
    /// At `offset` in the workspace.
    temporary,
  };

  Kind kind;
  int64_t port = 0;
  /// A port has those of the whole buffer that it is a part of, or 0 if they are not known.
  Size bytes = 0;
  int64_t offset = 0;
  Array constant;
};

struct Plan {
  Machine machine;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  int64_t workspace_bytes = 0;
};

/// Of a plan that has been fitted.
std::string to_string(const Plan& plan);

}  // namespace plait::compiler
