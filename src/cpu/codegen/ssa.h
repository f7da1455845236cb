#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "plait/core/scalar.h"
#include "plait/core/size.h"

// The few things that kernels need from LLVM, written as arithmetic on vectors.

namespace llvm {
class Module;
class Value;
}  // namespace llvm

namespace plait::cpu {

class Emitter;

/// A vector of bools, integers, float32s or float64s in generated code. One of width 1 is a scalar, and stands for the
/// same number in every lane when it meets a wider one. Addresses are int64 scalars.
struct Reg {
  Emitter* emitter = nullptr;
  llvm::Value* value = nullptr;
  DType dtype = int64;
  int64_t width = 1;

  explicit operator bool() const { return value != nullptr; }
};
using Regs = std::vector<Reg>;

/// A register, or a number that takes the dtype of the register beside it.
struct Input {
  Input(Reg reg) : reg(reg) {}
  template <typename T>
    requires std::convertible_to<T, Scalar>
  Input(T number) : number(number) {}

  Reg reg;
  Scalar number = 0;
};

/// Writes one function, `void name(const int64_t* words)`, into a module.
class Emitter {
 public:
  Emitter(llvm::Module& module, const std::string& name);
  /// Ends the function.
  ~Emitter();
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;

  /// One of the function's arguments.
  Reg word(int64_t index);
  /// The argument at `offset` in a struct of words.
  Reg field(size_t offset) { return word(static_cast<int64_t>(offset / sizeof(int64_t))); }
  Reg constant(Scalar number, DType dtype);
  /// 0, 1, ..., width - 1.
  Reg lane_numbers(DType dtype, int64_t width);
  /// The address of memory that lasts as long as the call.
  Reg stack(int64_t bytes);

  using Body = std::function<Regs(Reg index, const Regs& carried)>;
  /// Runs `body` for index = 0, step, ... below `end`, and at least once. Gives what the last run carried out.
  Regs loop(Reg end, int64_t step, const Regs& carried, const Body& body);
  /// Runs `body` for as long as `condition` gives a true scalar. That is told how often it has run.
  void loop_while(const std::function<Reg(Reg runs)>& condition, const std::function<void()>& body);
  enum class Likelihood : uint8_t { even, rare };
  /// What `then` gives if the scalar `condition` holds, and else what `otherwise` gives.
  Regs branch(Reg condition, const std::function<Regs()>& then, const std::function<Regs()>& otherwise,
              Likelihood likelihood = Likelihood::even);
  void fence();
  /// Calls an external function or an intrinsic whose result has the type of its first argument. An intrinsic takes the
  /// arguments' bits as its own types.
  Reg call(const std::string& symbol, const Regs& arguments);

  struct Builder;
  Builder& builder() { return *builder_; }

 private:
  std::unique_ptr<Builder> builder_;
};

/// Consecutive elements, aligned as single ones are. Not bool. Lanes outside a `mask` touch no memory, and read as 0.
Reg load(Reg address, DType dtype, int64_t width = 1, Reg mask = {});
void store(Reg address, Reg value, Reg mask = {});
/// Stores whole, aligned cache lines past the caches. Other threads see them only after `Emitter::fence`.
void stream(Reg address, Reg value);
/// From a table of int64s.
Reg entry(Reg table, Reg index);
/// Starts to fetch memory. The address need not be valid.
void prefetch(Reg address, bool for_writing);

// Floating operations follow IEEE 754, except that a product may fuse into a sum that is its only use.
// Integers wrap. Integer division, remainder and shifts are undefined where C's are.
Reg operator-(Reg x);
Reg operator+(Input a, Input b);
Reg operator-(Input a, Input b);
Reg operator*(Input a, Input b);
Reg operator/(Input a, Input b);
Reg operator%(Input a, Input b);
/// a b + c, rounded once where the processor can do that.
Reg multiply_add(Reg a, Input b, Input c);
Reg operator~(Reg x);
Reg operator&(Input a, Input b);
Reg operator|(Input a, Input b);
Reg operator^(Input a, Input b);
Reg operator<<(Input x, Input count);
/// Arithmetic for signed dtypes.
Reg operator>>(Input x, Input count);
Reg shift_right_logical(Input x, Input count);

Reg equal(Input a, Input b);
Reg operator<(Input a, Input b);
Reg operator<=(Input a, Input b);
inline Reg operator>(Input a, Input b) { return b < a; }
inline Reg operator>=(Input a, Input b) { return b <= a; }
Reg is_nan(Reg x);
/// A scalar: whether `condition` holds in some lane.
Reg any(Reg condition);
Reg select(Reg condition, Input a, Input b);
/// `x`, or `bound` where that is smaller or larger. NaN in `x` stays.
inline Reg at_most(Reg x, Input bound) { return select(bound < x, bound, x); }
inline Reg at_least(Reg x, Input bound) { return select(bound > x, bound, x); }

Reg abs(Reg x);
Reg sqrt(Reg x);
Reg floor(Reg x);
Reg round_to_even(Reg x);
Reg copysign(Input magnitude, Input sign);

/// Converts the value. Floating to integer saturates, and gives 0 for NaN; to bool it tests for zero.
Reg cast(Reg x, DType dtype);
/// Keeps the bits.
Reg bitcast(Reg x, DType dtype);
/// Between float32 and the int16 bits of a float16.
Reg from_float16_bits(Reg bits);
Reg to_float16_bits(Reg x);

Reg splat(Reg x, int64_t width);
Reg lane(Reg x, int64_t index);
/// The lanes at `indices`; -1 leaves one undefined.
Reg shuffle(Reg x, const Ints& indices);
/// The lanes of all the parts, which have one width, end to end.
Reg concatenate(const Regs& parts);

}  // namespace plait::cpu
