#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plait {

struct SizeExpression;

namespace detail {

/// A counted reference to an interned object, which is freed with the last one. Null costs only a test.
template <typename T>
class Interned {
 public:
  constexpr Interned() = default;
  explicit Interned(const T* item) noexcept : item_(item) {
    if (item_ != nullptr) [[unlikely]]
      retain(item_);
  }
  Interned(const Interned& other) noexcept : Interned(other.item_) {}
  Interned& operator=(Interned other) noexcept {
    std::swap(item_, other.item_);
    return *this;
  }
  constexpr ~Interned() {
    if (item_ != nullptr) [[unlikely]]
      release(item_);
  }

  operator const T*() const { return item_; }
  const T* operator->() const { return item_; }

  /// The one object that has the hash of `item`.
  static Interned of(T item);

 private:
  static void retain(const T* item) noexcept;
  static void release(const T* item) noexcept;

  const T* item_ = nullptr;
};

}  // namespace detail

/// An integer that may be symbolic: an extent, a stride or an offset. Arithmetic that overflows throws.
///
/// A comparison that the symbols' ranges settle just answers. One that they do not is answered for the sizes being
/// traced, and recorded as a guard that every later call checks.
class Size {
 public:
  constexpr Size(int64_t value = 0) : value_(value) {}
  /// The unknown called `name`, which lies in [min, max].
  static Size symbol(std::string_view name, int64_t min = 0, int64_t max = std::numeric_limits<int64_t>::max());

  bool is_symbolic() const { return expression_ != nullptr; }
  /// The integer, if this is not symbolic.
  std::optional<int64_t> known() const { return is_symbolic() ? std::nullopt : std::optional(value_); }
  /// The integer. On a symbolic size this records a guard that pins it, so prefer arithmetic on `Size`.
  int64_t value() const { return is_symbolic() ? pin() : value_; }

  /// Expressions are interned in a normal form, so equal ones share an address for as long as a size holds them.
  const SizeExpression* expression() const { return expression_; }
  static Size of(SizeExpression expression);

  Size& operator+=(Size other);
  Size& operator-=(Size other);
  Size& operator*=(Size other);

 private:
  int64_t pin() const;

  int64_t value_;
  detail::Interned<SizeExpression> expression_;
};

Size operator-(Size a);
Size operator+(Size a, Size b);
Size operator-(Size a, Size b);
Size operator*(Size a, Size b);
/// Rounds toward negative infinity, as Python's `//`.
Size operator/(Size a, Size b);
/// Takes the divisor's sign, as Python's `%`.
Size operator%(Size a, Size b);
Size ceil_div(Size a, Size b);
Size min(Size a, Size b);
Size max(Size a, Size b);

bool operator==(Size a, Size b);
bool operator<(Size a, Size b);
inline bool operator>(Size a, Size b) { return b < a; }
inline bool operator<=(Size a, Size b) { return !(b < a); }
inline bool operator>=(Size a, Size b) { return !(a < b); }

/// Comparisons that record no guard: false where the answer is unknown.
bool provably_equal(Size a, Size b);
bool provably_less(Size a, Size b);

using Shape = std::vector<Size>;
/// Axes, steps and other integers that are never symbolic.
using Ints = std::vector<int64_t>;

Size numel(const Shape& shape);
bool provably_equal(const Shape& a, const Shape& b);

std::string to_string(Size size);
std::string to_string(const Shape& shape);
std::string to_string(const Ints& ints);

}  // namespace plait
