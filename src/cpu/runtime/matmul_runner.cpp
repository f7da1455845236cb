#include <span>

#include "compiler/sizes.h"
#include "core/pool.h"
#include "cpu/codegen/kernels.h"
#include "cpu/parallel.h"
#include "cpu/runtime/executable.h"
#include "cpu/runtime/packer.h"

namespace plait::cpu {
namespace {

using compiler::ceil_div;
using compiler::Matmul;

/// The rows of `a` that are packed side by side. The kernel finds each through a table, so its strip may be another.
constexpr int64_t kPackedRows = 8;

/// The byte offsets, in one operand, of the entries along some axes taken as one.
class Offsets {
 public:
  Offsets(const Matmul::Axes& axes, Size Matmul::Axis::* operand, int64_t itemsize) {
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis)
      axes_.emplace_back(axis->extent.value(), ((*axis).*operand).value() * itemsize);
    if (const int64_t count = compiler::extent(axes).value(); count <= kLongestTable) {
      Ints table;
      block(0, count, table);
      table_ = std::move(table);
    }
  }

  int64_t operator[](int64_t index) const {
    if (!table_.empty()) return table_[index];
    int64_t offset = 0;
    for (const auto& [extent, stride] : axes_) {
      offset += index % extent * stride;
      index /= extent;
    }
    return offset;
  }

  /// Long axes have no table, and use `scratch`.
  std::span<const int64_t> block(int64_t begin, int64_t count, Ints& scratch) const {
    if (!table_.empty()) return {table_.data() + begin, static_cast<size_t>(count)};
    scratch.resize(count);
    const auto [extent, stride] = axes_.empty() ? std::pair<int64_t, int64_t>(1, 0) : axes_[0];
    for (int64_t i = 0; i < count;) {
      int64_t offset = (*this)[begin + i];
      for (const int64_t end = std::min(count, i + extent - (begin + i) % extent); i < end; offset += stride)
        scratch[i++] = offset;
    }
    return scratch;
  }

 private:
  static constexpr int64_t kLongestTable = 4096;

  /// Extents and strides, innermost first.
  std::vector<std::pair<int64_t, int64_t>> axes_;
  Ints table_;
};

/// Memory for packed blocks, whose size the cache bounds.
std::byte* packing_space(int64_t bytes) {
  thread_local std::shared_ptr<std::byte> space;
  thread_local int64_t capacity = 0;
  if (bytes > capacity) {
    space = allocate_buffer(bytes);
    capacity = bytes;
  }
  return space.get();
}

class MatmulRunner : public Runner {
 public:
  MatmulRunner(const Matmul& matmul, const compiler::Plan& plan, KernelBatch& kernels)
      : matmul_(matmul),
        itemsize_(itemsize(matmul.c.dtype)),
        lanes_(plan.machine.lanes(matmul.c.dtype)),
        rows_(compiler::extent(matmul.rows).value()),
        columns_(compiler::extent(matmul.columns).value()),
        depth_(compiler::extent(matmul.depth).value()),
        batch_(compiler::extent(matmul.batch).value()),
        row_blocks_(ceil_div(rows_, matmul.row_block)),
        column_blocks_(ceil_div(columns_, matmul.column_block)),
        a_{{matmul.a, plan},
           along(matmul.batch, &Matmul::Axis::a),
           along(matmul.rows, &Matmul::Axis::a),
           along(matmul.depth, &Matmul::Axis::a)},
        b_{{matmul.b, plan},
           along(matmul.batch, &Matmul::Axis::b),
           along(matmul.depth, &Matmul::Axis::b),
           along(matmul.columns, &Matmul::Axis::b)},
        c_{{matmul.c, plan},
           along(matmul.batch, &Matmul::Axis::c),
           along(matmul.rows, &Matmul::Axis::c),
           along(matmul.columns, &Matmul::Axis::c)} {
    auto request = [&](int64_t columns, bool masked) {
      return kernels.request(matmul_kernel(matmul, columns, masked));
    };
    whole_panel_ = request(matmul.panel, false);
    if (matmul.masked) {
      for (int64_t columns = lanes_; columns <= matmul.panel; columns += lanes_)
        last_panels_.push_back(request(columns, true));
    } else if (columns_ % matmul.panel != 0) {
      last_panels_.push_back(request(columns_ % matmul.panel, false));
    }
    if (matmul.pack_b)
      b_packer_.emplace(matmul, &Matmul::Axis::b, matmul.columns, matmul.packed_columns, matmul.panel, lanes_, kernels);
    if (matmul.pack_a) {
      a_packer_.emplace(matmul, &Matmul::Axis::a, matmul.rows, matmul.row_block, kPackedRows, lanes_, kernels);
    }
  }

  void run(Bases bases) const override {
    const int64_t blocks = row_blocks_ * column_blocks_;
    const int64_t tasks = ceil_div(batch_, matmul_.batch_block) * blocks;
    if (tasks == 1) return run_block(bases, 0, 0, 0);
    auto task = [&](int64_t index) {
      run_block(bases, index / blocks, index % blocks / column_blocks_, index % column_blocks_);
    };
    parallel_for(tasks, task, matmul_.parallel ? available_threads() : 1);
  }

 private:
  /// A batch of matrices.
  struct Operand {
    Location location;
    Offsets batch, rows, columns;
  };

  Offsets along(const Matmul::Axes& axes, Size Matmul::Axis::* operand) const { return {axes, operand, itemsize_}; }

  const Kernel& kernel_for(int64_t columns) const {
    return columns == matmul_.panel ? *whole_panel_ : *last_panels_[matmul_.masked ? (columns - 1) / lanes_ : 0];
  }

  /// Where the panel at `column` is packed. The first of each group packs them all.
  Address packed_panel(Address packed, Address b, std::span<const int64_t> depths, std::span<const int64_t> columns,
                       int64_t column) const {
    const int64_t within = column % matmul_.packed_columns;
    const int64_t count = std::min(matmul_.packed_columns, std::ssize(columns) - column);
    if (within == 0) b_packer_->pack(packed, b, depths, columns.subspan(column, count));
    return packed + b_packer_->across_offsets()[within];
  }

  void run_block(Bases bases, int64_t batch_block, int64_t row_block, int64_t column_block) const {
    const int64_t first_batch = batch_block * matmul_.batch_block;
    const int64_t end_batch = std::min(first_batch + matmul_.batch_block, batch_);
    const int64_t first_row = row_block * matmul_.row_block;
    const int64_t rows = std::min(matmul_.row_block, rows_ - first_row);
    const int64_t first_column = column_block * matmul_.column_block;
    const int64_t columns = std::min(matmul_.column_block, columns_ - first_column);
    std::array<Ints, 5> scratch;
    const auto a_rows = a_.rows.block(first_row, rows, scratch[0]);
    const auto c_rows = c_.rows.block(first_row, rows, scratch[1]);
    const auto b_columns = b_.columns.block(first_column, columns, scratch[2]);

    const int64_t b_bytes = b_packer_ ? b_packer_->bytes() : 0;
    const int64_t a_bytes = a_packer_ ? a_packer_->bytes() : 0;
    const Address packed_b = a_bytes + b_bytes > 0 ? address_of(packing_space(a_bytes + b_bytes)) : 0;
    const Address packed_a = packed_b + b_bytes;

    for (int64_t first_depth = 0; first_depth < depth_; first_depth += matmul_.depth_block) {
      const int64_t depth = std::min(matmul_.depth_block, depth_ - first_depth);
      const auto a_depths = a_.columns.block(first_depth, depth, scratch[3]);
      const auto b_depths = b_.rows.block(first_depth, depth, scratch[4]);
      MatmulWords words{
          .a_rows = address_of(a_packer_ ? a_packer_->across_offsets().data() : a_rows.data()),
          .a_depths = address_of(a_packer_ ? a_packer_->depth_offsets().data() : a_depths.data()),
          .b_depths = address_of(b_packer_ ? b_packer_->depth_offsets().data() : b_depths.data()),
          .c_rows = address_of(c_rows.data()),
          .rows = rows,
          .depth = depth,
          .accumulate = static_cast<int64_t>(matmul_.accumulate || first_depth > 0),
          .prefetch = static_cast<int64_t>(matmul_.prefetch_c),
      };
      for (int64_t batch = first_batch; batch < end_batch; ++batch) {
        const Address a = a_.location.in(bases) + a_.batch[batch];
        const Address b = b_.location.in(bases) + b_.batch[batch];
        const Address c = c_.location.in(bases) + c_.batch[batch] + first_column * itemsize_;
        if (a_packer_) a_packer_->pack(packed_a, a, a_depths, a_rows);
        words.a = a_packer_ ? packed_a : a;
        for (int64_t column = 0; column < columns; column += matmul_.panel) {
          words.columns = std::min(matmul_.panel, columns - column);
          words.b = b_packer_ ? packed_panel(packed_b, b, b_depths, b_columns, column) : b + b_columns[column];
          words.c = c + column * itemsize_;
          kernel_for(words.columns).entry(&words);
        }
      }
    }
  }

  Matmul matmul_;
  int64_t itemsize_, lanes_, rows_, columns_, depth_, batch_, row_blocks_, column_blocks_;
  Operand a_, b_, c_;
  std::shared_ptr<const Kernel> whole_panel_;
  /// Masked kernels for one vector, two, and so on; or the one that fits the last panel exactly.
  std::vector<std::shared_ptr<const Kernel>> last_panels_;
  std::optional<Packer> a_packer_, b_packer_;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const Matmul& matmul, const compiler::Plan& plan, KernelBatch& kernels) {
  return std::make_unique<MatmulRunner>(matmul, plan, kernels);
}

}  // namespace plait::cpu
