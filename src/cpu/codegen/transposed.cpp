#include "cpu/codegen/transposed.h"

#include "core/axes.h"

namespace plait::cpu {

Regs regrouped(const Regs& parts, int64_t width) {
  Regs vectors;
  const int64_t parts_per_vector = std::max<int64_t>(width / parts[0].width, 1);
  for (auto part = parts.begin(); part != parts.end(); part += parts_per_vector) {
    const Reg whole = concatenate(Regs(part, part + parts_per_vector));
    for (int64_t first = 0; first < whole.width; first += width)
      vectors.push_back(shuffle(whole, range(first, first + width)));
  }
  return vectors;
}

// Interleaving the two halves of an array moves the top bit of each index to the bottom, so doing that once for each
// bit of the row number transposes a matrix.
Regs transposed(const Regs& rows) {
  const int64_t width = std::max(std::ssize(rows), rows[0].width);
  Ints interleaving;
  for (int64_t lane = 0; lane < 2 * width; ++lane) interleaving.push_back(lane / 2 + lane % 2 * width);
  Regs vectors = regrouped(rows, width);
  for (size_t bit = 1; bit < rows.size(); bit *= 2) {
    Regs pairs;
    const size_t half = vectors.size() / 2;
    for (size_t i = 0; i < half; ++i)
      pairs.push_back(shuffle(concatenate({vectors[i], vectors[i + half]}), interleaving));
    vectors = regrouped(pairs, width);
  }
  return regrouped(vectors, std::ssize(rows));
}

}  // namespace plait::cpu
