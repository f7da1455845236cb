#pragma once

#include <stdexcept>

namespace plait {

/// The base of everything plait throws. A message gives the operator, what was expected and what came.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Sizes or ranks that do not fit together.
struct ShapeError : Error {
  using Error::Error;
};

/// A dimension or an index out of range.
struct IndexError : Error {
  using Error::Error;
};

/// A dtype or a kind of argument that the operation does not take.
struct TypeError : Error {
  using Error::Error;
};

/// An argument of the right kind with an invalid value.
struct ValueError : Error {
  using Error::Error;
};

/// Integer division or remainder by zero.
struct ZeroDivisionError : Error {
  using Error::Error;
};

/// A singular, indefinite or non-converging matrix.
struct LinAlgError : Error {
  using Error::Error;
};

/// A use of a traced tensor that its transform cannot honour, such as reading a batched value.
struct TraceError : Error {
  using Error::Error;
};

/// A NaN that `DebugNans` has traced to its operation.
struct FloatingPointError : Error {
  using Error::Error;
};

/// An allocation that the system cannot make.
struct MemoryError : Error {
  using Error::Error;
};

/// Transforms that nest too deeply, or a graph that is too large.
struct LimitError : Error {
  using Error::Error;
};

/// An operator or a rule that does not exist.
struct NotImplementedError : Error {
  using Error::Error;
};

}  // namespace plait
