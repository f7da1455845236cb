#include "cpu/library/lapack.h"

#include <limits>

#include "core/require.h"

namespace plait::cpu {

int lapack_count(int64_t count) {
  require<ShapeError>(count <= std::numeric_limits<int>::max(),
                      "the matrix is too large for LAPACK's 32-bit integers, which would have to hold {}", count);
  return static_cast<int>(count);
}

void for_matrix_ranges(int64_t count, double work, const std::function<void(int64_t, int64_t)>& body) {
  constexpr double kCallOverhead = 500;
  // The count is the whole library's, so another user of it may have raised it since the last call.
  if (openblas_get_num_threads() != 1) openblas_set_num_threads(1);
  for_ranges(count, work + kCallOverhead, body);
}

void fill_with_nan(const std::vector<Array>& outputs, int64_t batch_rank, int64_t i) {
  for (const Array& output : outputs) {
    with_element_type(output.dtype, [&]<typename T>() {
      Items<T> items(output, std::ssize(output.shape) - batch_rank);
      std::fill_n(items[i], items.size(), T{1} * std::numeric_limits<Real<T>>::quiet_NaN());
    });
  }
}

}  // namespace plait::cpu
