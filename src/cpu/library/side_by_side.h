#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace plait::cpu {

/// One number from each of several problems, in the vector that every processor has. Code that is generic in its
/// number type solves them all at once with it.
template <typename Real>
class SideBySide {
  static constexpr int kBytes = 16;
  // GCC drops the attribute from an alias declaration of a dependent type.
  typedef Real Vector __attribute__((vector_size(kBytes)));  // NOLINT(modernize-use-using)

 public:
  static constexpr int64_t kLanes = kBytes / sizeof(Real);

  SideBySide() = default;
  template <typename T>
    requires std::is_arithmetic_v<T>
  SideBySide(T number) : lanes_(Vector{} + static_cast<Real>(number)) {}

  /// Functions such as `cos` see the first lane only, which serves for coefficients that all lanes share.
  operator double() const { return lanes_[0]; }

  /// Copy between `count` of these and as many numbers in each of the `lanes`.
  static void load(SideBySide* items, std::array<Real*, kLanes> lanes, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      Vector item;
      for (int64_t lane = 0; lane < kLanes; ++lane) item[lane] = lanes[lane][i];
      items[i].lanes_ = item;
    }
  }
  static void store(const SideBySide* items, std::array<Real*, kLanes> lanes, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane][i] = items[i].lanes_[lane];
    }
  }

  SideBySide& operator+=(SideBySide other) { return *this = *this + other; }
  SideBySide& operator-=(SideBySide other) { return *this = *this - other; }
  SideBySide& operator*=(SideBySide other) { return *this = *this * other; }
  friend SideBySide operator-(SideBySide a) { return SideBySide(-a.lanes_); }
  friend SideBySide operator+(SideBySide a, SideBySide b) { return SideBySide(a.lanes_ + b.lanes_); }
  friend SideBySide operator-(SideBySide a, SideBySide b) { return SideBySide(a.lanes_ - b.lanes_); }
  friend SideBySide operator*(SideBySide a, SideBySide b) { return SideBySide(a.lanes_ * b.lanes_); }
  friend SideBySide operator*(SideBySide a, double b) { return a * SideBySide(b); }
  friend SideBySide operator*(size_t a, SideBySide b) { return SideBySide(a) * b; }

 private:
  explicit SideBySide(Vector lanes) : lanes_(lanes) {}

  Vector lanes_{};
};

}  // namespace plait::cpu
