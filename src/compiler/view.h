#pragma once

#include "compiler/sizes.h"
#include "rewrite/patterns.h"

namespace plait::compiler {

/// Where the elements of a value come from.
struct View {
  enum class Source : uint8_t {
    memory,
    /// Each element is its own address, as an int64: an `iota` under any movement.
    position,
    /// Each element is `number`.
    constant,
  };

  Source source = Source::memory;
  /// An index into the plan's buffers. Buffer 0 lies at address 0.
  int buffer = 0;
  /// In elements, as the strides are.
  Size offset = 0;
  DType dtype = float32;
  Shape shape;
  Shape strides;
  Scalar number = 0;

  static View constant(Scalar number, DType dtype, const Shape& shape);
  static View row_major(DType dtype, const Shape& shape);

  /// The distance between addresses that a stride of 1 stands for.
  int64_t unit() const { return source == Source::memory ? itemsize(dtype) : 1; }
  /// False where that cannot be proved.
  bool is_contiguous() const;
  /// Whether both provably name the same memory, element by element.
  bool coincides_with(const View& other) const;
};

/// The address of each element, in row-major order.
Ints addresses_of(const View& view);

/// The strides of a dense array whose axes run, from outermost to innermost, as in `order`.
Shape strides_in_order(const Shape& shape, const Ints& order);
/// The axes from outermost to innermost, as most of `layouts` have them. Ties keep the logical order.
Ints memory_order(const std::vector<const Shape*>& layouts, int64_t rank);

using rewrite::is_view;
/// The result of a view; nothing for a reshape that the strides do not allow.
std::optional<View> view_through(const ir::Node& node, const View& input);

View broadcast(const View& view, const Shape& shape, const Ints& axes);
View transposed(const View& view, const Ints& axes);
std::optional<View> reshaped(const View& view, const Shape& shape);
View sliced(const View& view, const Shape& starts, const Shape& shape, const Ints& steps);
View sliced(const View& view, int64_t axis, Size start, Size size);
View diagonal(const View& view, int64_t first, int64_t second);
/// `shape` is that of the result.
View windows(const View& view, const Shape& shape, const Ints& axes, const Ints& steps, const Ints& dilations);

}  // namespace plait::compiler
