#include "cpu/library/lapack.h"
#include "primitives/linalg.h"

namespace plait::cpu {
namespace {

using Arrays = std::vector<Array>;

/// Copies each right-hand side to its solution, and has `solve_in_place(i, solution)` finish it.
template <typename T, typename Solve>
void for_each_system(const Matrices<T>& b, const Matrices<T>& x, const Solve& solve_in_place) {
  if (x.size() == 0) return;
  for_matrix_ranges(x.count(), 1.0 * x.rows * x.size(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::copy_n(b[i], b.size(), x[i]);
      solve_in_place(i, x[i]);
    }
  });
}

void triangular_solve_kernel(const ir::Attributes& attributes, const Arrays& inputs, const Arrays& outputs) {
  ir::Triangle triangle = attributes[ir::attr::triangle];
  bool transposed = attributes[ir::attr::transposed];
  with_element_type(inputs[0].dtype, [&]<typename T>() {
    Matrices<T> a(inputs[0]), b(inputs[1]);
    for_each_system(b, Matrices<T>(outputs[0]),
                    [&](int64_t i, T* x) { substitute(a[i], triangle, transposed, x, b.rows, b.columns); });
  });
}

void solve_kernel(const ir::Attributes& attributes, const Arrays& inputs, const Arrays& outputs) {
  bool transposed = attributes[ir::attr::transposed];
  with_element_type(inputs[0].dtype, [&]<typename T>() {
    Matrices<T> packed(inputs[1]), b(inputs[3]);
    Items<int64_t> pivots(inputs[2], 1);
    for_each_system(b, Matrices<T>(outputs[0]), [&](int64_t i, T* x) {
      auto swap_rows = [&](int64_t row) {
        int64_t other = std::clamp<int64_t>(pivots[i][row], 0, b.rows - 1);
        if (other != row) std::swap_ranges(x + row * b.columns, x + (row + 1) * b.columns, x + other * b.columns);
      };
      if (transposed) {
        substitute(packed[i], ir::Triangle::upper, true, x, b.rows, b.columns);
        substitute(packed[i], ir::Triangle::unit_lower, true, x, b.rows, b.columns);
        for (int64_t row = b.rows - 1; row >= 0; --row) swap_rows(row);
      } else {
        for (int64_t row = 0; row < b.rows; ++row) swap_rows(row);
        substitute(packed[i], ir::Triangle::unit_lower, false, x, b.rows, b.columns);
        substitute(packed[i], ir::Triangle::upper, false, x, b.rows, b.columns);
      }
    });
  });
}

const LibraryEntry kTriangularSolveEntry(ir::kTriangularSolve, triangular_solve_kernel);
const LibraryEntry kSolveEntry(ir::kSolve, solve_kernel);

}  // namespace
}  // namespace plait::cpu
