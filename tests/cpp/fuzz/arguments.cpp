#include "fuzz/arguments.h"

#include <array>
#include <limits>

#include "core/axes.h"
#include "core/require.h"

namespace plait::fuzz {
namespace {

using registry::Argument;

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
constexpr int64_t kSmallest = std::numeric_limits<int64_t>::min();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::string_view kSequence = "Sequence[";

constexpr std::array kWords{
    "",        "{}",      "{0!r}",     "%s%n",       "\xff\xfe",  "none",     "sum",     "mean",   "max",
    "prod",    "amax",    "batchmean", "floor",      "trunc",     "tanh",     "same",    "valid",  "constant",
    "zeros",   "border",  "reflect",   "reflection", "replicate", "circular", "nearest", "linear", "bilinear",
    "bicubic", "area",    "trilinear", "lower",      "midpoint",  "left",     "right",   "fro",    "nuc",
    "ortho",   "forward", "reduced",   "complete",   "r",         "L",        "U",       "ij",     "xy",
    "ii",      "ij,jk",   "ij,jk->ik", "...->...",   "i...,...i", "->",       "ij->kk",  "....",   "i,i,i->i"};

/// One of the alternatives of "A | B", none of which is None unless it stands alone.
std::vector<std::string_view> alternatives(std::string_view annotation) {
  std::vector<std::string_view> found;
  size_t begin = 0;
  int depth = 0;
  for (size_t i = 0; i < annotation.size(); ++i) {
    depth += static_cast<int>(annotation[i] == '[') - static_cast<int>(annotation[i] == ']');
    if (depth > 0 || annotation[i] != '|') continue;
    found.push_back(annotation.substr(begin, i - 1 - begin));
    begin = i + 2;
  }
  found.push_back(annotation.substr(begin));
  return found;
}

}  // namespace

std::string describe(const Argument& argument) {
  if (argument.is<Tensor>()) return text("{}{}", argument.as<Tensor>().dtype(), argument.as<Tensor>().shape());
  if (argument.is<Scalar>()) return to_string(argument.as<Scalar>());
  if (argument.is<DType>()) return text("{}", argument.as<DType>());
  if (argument.is<std::string>()) return text("'{}'", argument.as<std::string>());
  if (argument.is<Ellipsis>()) return "...";
  if (argument.is<Slice>()) {
    const auto& [start, stop, step] = argument.as<Slice>();
    return text("{}:{}:{}", start ? to_string(*start) : "", stop ? to_string(*stop) : "", step);
  }
  if (!argument.is<Argument::List>()) return "None";
  std::string items;
  for (const Argument& item : argument.as<Argument::List>()) items += (items.empty() ? "" : ", ") + describe(item);
  return text("({})", items);
}

Call Generator::fresh(const registry::Overload& overload) {
  is_wild_ = false;
  extent_ = pick({1, 2, 2, 3, 4});
  rank_ = pick({0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5});
  Call call;
  for (const registry::Parameter& parameter : overload.parameters) {
    call.push_back(parameter.default_value && !one_in(5) ? *parameter.default_value : draw(parameter.annotation));
  }
  return call;
}

Call Generator::mutated(Call call, const registry::Overload& overload) {
  for (int changes = pick({1, 1, 2}); changes > 0 && !call.empty(); --changes) {
    is_wild_ = one_in(2);
    const size_t i = below(call.size());
    call[i] = one_in(20) ? anything() : changed(call[i], overload.parameters[i].annotation);
  }
  return call;
}

Argument Generator::draw(std::string_view annotation) {
  const std::vector<std::string_view> kinds = alternatives(annotation);
  const std::string_view kind = kinds[below(kinds.size())];
  if (kind.starts_with(kSequence)) {
    Argument::List items(is_wild_ && one_in(20) ? 70 : pick({0, 1, 1, 2, 2, 2, 3, 4, 6}));
    for (Argument& item : items) item = draw(kind.substr(kSequence.size(), kind.size() - kSequence.size() - 1));
    return {std::move(items)};
  }
  if (kind == "Tensor") return {filled(Ints(one_in(3) ? below(5) : rank_, extent_), one_in(5) ? int64 : float32)};
  if (kind == "int" || (kind == "Number" && one_in(2))) return {Scalar(integer())};
  if (kind == "float" || kind == "Number") return {Scalar(real())};
  if (kind == "bool") return {Scalar(one_in(2))};
  if (kind == "dtype") return {dtype()};
  if (kind == "str") return {std::string(kWords[below(kWords.size())])};
  return kind == "None" ? Argument{} : anything();
}

Argument Generator::anything(int depth) {
  if (depth < 3 && one_in(3)) {
    Argument::List items(below(4));
    for (Argument& item : items) item = anything(depth + 1);
    return {std::move(items)};
  }
  const auto bound = [&] { return one_in(3) ? std::nullopt : std::optional<Size>(integer()); };
  if (one_in(6)) return {Slice{bound(), bound(), integer()}};
  if (one_in(12)) return {ellipsis};
  if (one_in(12)) return {Scalar(std::complex(real(), real()))};
  return draw("Tensor | int | float | bool | dtype | str | None");
}

Argument Generator::changed(const Argument& argument, std::string_view annotation) {
  if (argument.is<Tensor>() && !one_in(8)) return {changed(argument.as<Tensor>())};
  if (!argument.is<Argument::List>() || argument.as<Argument::List>().empty() || one_in(3)) return draw(annotation);
  Argument::List items = argument.as<Argument::List>();
  Argument& item = items[below(items.size())];
  item = changed(item, item.is<Scalar>() ? "int" : "Any");
  return {std::move(items)};
}

int64_t Generator::integer() {
  if (!is_wild_) return pick<int64_t>({0, 0, 1, 1, 1, 2, 2, 3, 4, -1, -1, -2, extent_});
  return pick<int64_t>({0, -1, -7, 65, int64_t{1} << 31, int64_t{1} << 32, int64_t{1} << 40, int64_t{1} << 62,
                        -(int64_t{1} << 62), kLargest, kLargest - 1, kSmallest, kSmallest + 1});
}

double Generator::real() {
  if (!is_wild_) return pick({0.0, 0.25, 0.5, 1.0, 2.0, -1.0});
  return pick({0.0, -0.0, -2.5, 1e-300, 1e10, 1e19, 1e300, -1e300, kInfinity, -kInfinity,
               std::numeric_limits<double>::quiet_NaN()});
}

DType Generator::dtype() { return static_cast<DType>(below(static_cast<size_t>(complex128) + 1)); }

Tensor Generator::filled(const Ints& shape, DType dtype) {
  const Array array = Array::allocate(dtype, shape);
  for (int64_t i = 0; i < array.numel(); ++i) {
    const Scalar tame = is_inexact(dtype) ? Scalar(0.1 * static_cast<double>(1 + below(9))) : Scalar(below(2));
    const Scalar element = !is_wild_ || one_in(2) ? tame : is_inexact(dtype) ? Scalar(real()) : Scalar(integer());
    element.store(array.data.get() + i * itemsize(dtype), dtype);
  }
  return Tensor(array);
}

Tensor Generator::changed(const Tensor& tensor) {
  Ints shape = to_ints(tensor.shape());
  if (one_in(4)) return filled(shape, pick({dtype(), dtype(), tensor.dtype(), int64, bool_}));
  if (shape.size() < 6 && (shape.empty() || one_in(4))) {
    shape.insert(shape.begin() + static_cast<int64_t>(below(shape.size() + 1)), pick<int64_t>({0, 1, extent_}));
  } else if (one_in(3)) {
    shape.erase(shape.begin() + static_cast<int64_t>(below(shape.size())));
  } else {
    shape[below(shape.size())] = pick({0, 0, 1, 2, 3, 4, 6, 8});
  }
  return filled(shape, tensor.dtype());
}

}  // namespace plait::fuzz
