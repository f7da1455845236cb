#include "core/axes.h"

#include <numeric>

#include "core/require.h"

namespace plait {

Ints range(int64_t begin, int64_t end) {
  Ints items(std::max<int64_t>(end - begin, 0));
  std::iota(items.begin(), items.end(), begin);
  return items;
}

Ints complement(const Ints& axes, int64_t rank) { return without(range(rank), axes); }

Ints inverse_permutation(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

Ints shifted(Ints axes, int64_t by) {
  for (int64_t& axis : axes) axis += by;
  return axes;
}

Ints sorted(Ints axes) {
  std::ranges::sort(axes);
  return axes;
}

int64_t product(const Ints& extents) {
  int64_t total = 1;
  bool overflows = false;
  for (int64_t extent : extents) {
    if (extent == 0) return 0;
    overflows |= __builtin_mul_overflow(total, extent, &total);
  }
  require<ShapeError>(!overflows, "the number of elements of the shape {} overflows 64 bits", extents);
  return total;
}

Ints either(Ints a, const Ints& b) {
  for (int64_t label : b) {
    if (!contains(a, label)) a.push_back(label);
  }
  return a;
}

Ints both(Ints a, const Ints& b) {
  std::erase_if(a, [&](int64_t label) { return !contains(b, label); });
  return a;
}

Ints without(Ints a, const Ints& b) {
  std::erase_if(a, [&](int64_t label) { return contains(b, label); });
  return a;
}

Ints positions(const Ints& all, const Ints& some) {
  Ints found;
  found.reserve(some.size());
  for (int64_t label : some) found.push_back(position(all, label));
  return found;
}

Ints to_ints(const Shape& shape) {
  Ints extents;
  extents.reserve(shape.size());
  for (Size size : shape) extents.push_back(size.value());
  return extents;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  for (int64_t back = 1; back <= std::ssize(shorter); ++back) {
    Size& size = result.end()[-back];
    Size other = shorter.end()[-back];
    // What can be proved comes first, so that no needless guard is recorded.
    if (provably_equal(other, 1)) continue;
    if (provably_equal(size, 1)) {
      size = other;
    } else if (size != other && other != 1) {
      require<ShapeError>(size == 1, "the shapes {} and {} do not broadcast: in dimension {} the sizes are {} and {}",
                          a, b, -back, a.end()[-back], b.end()[-back]);
      size = other;
    }
  }
  return result;
}

}  // namespace plait
