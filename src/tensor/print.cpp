#include <algorithm>
#include <cmath>
#include <limits>
#include <ostream>

#include "plait/tensor/symbolic.h"
#include "tensor/operation.h"
#include "tensor/recording.h"

namespace plait {
namespace {

constexpr std::string_view kPrefix = "tensor(";
constexpr int64_t kLineWidth = 80;
/// A tensor with more elements shows only `kEdgeItems` at each end of each dimension.
constexpr int64_t kSummaryThreshold = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr int64_t kGap = -1;

/// The indices to show along one dimension, with `kGap` where some are left out.
Ints shown_indices(int64_t extent, bool summarize) {
  Ints indices;
  for (int64_t i = 0; i < extent; ++i) {
    if (summarize && extent > 2 * kEdgeItems && i == kEdgeItems) {
      indices.push_back(kGap);
      i = extent - kEdgeItems;
    }
    indices.push_back(i);
  }
  return indices;
}

/// One notation for all the real numbers of a tensor.
class Notation {
 public:
  explicit Notation(const std::vector<double>& numbers) {
    double smallest = std::numeric_limits<double>::infinity();
    double largest = 0;
    for (const double number : numbers) {
      if (!std::isfinite(number) || number == 0) continue;
      whole_ = whole_ && number == std::floor(number);
      smallest = std::min(smallest, std::abs(number));
      largest = std::max(largest, std::abs(number));
    }
    scientific_ = largest > 1e8 || smallest < 1e-4 || largest / smallest > 1e3;
  }

  std::string operator()(double number) const {
    if (std::isnan(number)) return "nan";
    if (scientific_) return text("{:.4e}", number);
    return whole_ && std::isfinite(number) ? text("{:.0f}.", number) : text("{:.4f}", number);
  }

 private:
  bool whole_ = true;
  bool scientific_;
};

std::vector<std::string> format_all(const std::vector<Scalar>& elements, DType dtype) {
  std::vector<double> real;
  std::vector<double> imag;
  for (const Scalar& element : elements) {
    real.push_back(element.to_complex().real());
    imag.push_back(element.to_complex().imag());
  }
  const Notation show_real(real);
  const Notation show_imag(imag);
  std::vector<std::string> texts;
  for (size_t i = 0; i < elements.size(); ++i) {
    if (dtype == bool_) {
      texts.emplace_back(elements[i].to_bool() ? "True" : "False");
    } else if (is_integer(dtype)) {
      texts.push_back(std::to_string(elements[i].to_int()));
    } else if (is_floating(dtype)) {
      texts.push_back(show_real(real[i]));
    } else {
      const std::string part = show_imag(imag[i]);
      texts.push_back(text("{}{}{}j", show_real(real[i]), part[0] == '-' ? "" : "+", part));
    }
  }
  return texts;
}

class Printer {
 public:
  explicit Printer(Array array) : array_(std::move(array)), summarize_(array_.numel() > kSummaryThreshold) {
    std::vector<Scalar> elements;
    collect(0, 0, elements);
    texts_ = format_all(elements, array_.dtype);
    for (const std::string& each : texts_) width_ = std::max(width_, std::ssize(each));
  }

  std::string print(int64_t axis = 0) {
    const int64_t rank = std::ssize(array_.shape);
    if (axis == rank) return text("{:>{}}", texts_[next_++], width_);
    const bool is_row = axis == rank - 1;
    const std::string indent(kPrefix.size() + axis + 1, ' ');
    const int64_t per_line = is_row ? std::max<int64_t>(1, (kLineWidth - std::ssize(indent) + 1) / (width_ + 2)) : 1;
    const std::string line_break = "," + std::string(std::max<int64_t>(1, rank - axis - 1), '\n') + indent;

    std::string result = "[";
    int64_t count = 0;
    for (const int64_t index : shown_indices(array_.shape[axis], summarize_)) {
      if (count > 0) result += count % per_line == 0 ? line_break : ", ";
      result += index != kGap ? print(axis + 1) : is_row ? " ..." : "...";
      ++count;
    }
    return result + "]";
  }

 private:
  void collect(size_t axis, int64_t offset, std::vector<Scalar>& elements) const {
    if (axis == array_.shape.size()) {
      elements.push_back(Scalar::load(array_.data.get() + offset * itemsize(array_.dtype), array_.dtype));
      return;
    }
    for (const int64_t index : shown_indices(array_.shape[axis], summarize_)) {
      if (index != kGap) collect(axis + 1, offset + index * array_.strides[axis], elements);
    }
  }

  Array array_;
  bool summarize_;
  std::vector<std::string> texts_;
  int64_t width_ = 0;
  size_t next_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "tensor(undefined)";
  if (is_meta(tensor)) return text("tensor(meta {})", tensor.impl().type);
  if (!tensor.impl().base().memory || is_tracing()) {
    const ir::Value value = value_of(tensor);
    if (ParameterDependence({value})(value)) return text("tensor(traced {})", value.type());
  }
  const DType dtype = tensor.dtype();
  const bool is_empty = tensor.numel() == 0;
  const bool is_default = dtype == float32 || (!is_empty && (dtype == int64 || dtype == bool_ || dtype == complex64));
  return text("{}{}{}{})", kPrefix, is_empty ? "[]" : Printer(tensor.array()).print(),
              is_empty && tensor.dim() != 1 ? text(", size={}", tensor.shape()) : "",
              is_default ? "" : text(", dtype={}", dtype));
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }
std::ostream& operator<<(std::ostream& stream, const Shape& shape) { return stream << to_string(shape); }
std::ostream& operator<<(std::ostream& stream, const Size& size) { return stream << to_string(size); }
std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

}  // namespace plait
