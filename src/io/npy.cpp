// A .npy file is a magic string, a version, the length of a header, a Python dict as that header, and the elements.

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "core/require.h"
#include "io/file.h"
#include "plait/io/files.h"
#include "tensor/layout.h"

namespace plait {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kAlignment = 64;
/// Only the headers of records, which plait does not read, are longer than a few hundred bytes.
constexpr uint64_t kLongestHeader = 1 << 20;

/// NumPy's type strings without their byte order. ml_dtypes, JAX and MLX store bfloat16 as two raw bytes.
constexpr std::array<std::pair<DType, std::string_view>, 12> kTypeStrings{{
    {bool_, "b1"},
    {uint8, "u1"},
    {int8, "i1"},
    {int16, "i2"},
    {int32, "i4"},
    {int64, "i8"},
    {float16, "f2"},
    {bfloat16, "V2"},
    {float32, "f4"},
    {float64, "f8"},
    {complex64, "c8"},
    {complex128, "c16"},
}};

struct Header {
  std::string_view descr;
  bool fortran_order;
  Ints shape;
};

/// Reads such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view header) : rest_(header) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Ints> shape;
    parse_items("{", "}", [&] {
      const std::string_view key = parse_string();
      expect(":");
      if (key == "descr" && !descr) {
        require<TypeError>(!accept("["), "the file holds records, which plait has no dtype for. Save each field alone");
        descr = parse_string();
      } else if (key == "fortran_order" && !fortran_order) {
        fortran_order = accept("True");
        if (!*fortran_order && !accept("False")) fail_expecting("True or False");
      } else if (key == "shape" && !shape) {
        shape = parse_shape();
      } else {
        fail<ValueError>("the header has the unknown or repeated key '{}'", io::excerpt(key));
      }
    });
    skip_space();
    if (!rest_.empty()) fail_expecting("its end");
    require<ValueError>(descr && fortran_order && shape, "the header lacks the key '{}'",
                        !descr   ? "descr"
                        : !shape ? "shape"
                                 : "fortran_order");
    return {*descr, *fortran_order, *std::move(shape)};
  }

 private:
  [[noreturn]] void fail_expecting(std::string_view expected) const {
    fail<ValueError>("the header is malformed: expected {}, but got \"{}\"", expected,
                     io::excerpt(rest_.substr(0, rest_.find_last_not_of(" \n") + 1)));
  }

  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail_expecting(text("'{}'", token));
  }

  /// A comma may follow the last item.
  template <typename ParseItem>
  void parse_items(std::string_view open, std::string_view close, const ParseItem& parse_item) {
    expect(open);
    while (!accept(close)) {
      parse_item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view parse_string() {
    skip_space();
    const size_t end = rest_.starts_with('\'') || rest_.starts_with('"') ? rest_.find(rest_[0], 1) : rest_.npos;
    if (end == rest_.npos) fail_expecting("a string");
    const std::string_view contents = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return contents;
  }

  Ints parse_shape() {
    Ints shape;
    parse_items("(", ")", [&] {
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), shape.emplace_back());
      if (error != std::errc()) fail_expecting("a size below 2^63");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 wrote long integers so.
    });
    return shape;
  }

  std::string_view rest_;
};

DType dtype_from(std::string_view descr) {
  const std::string_view type = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [dtype, name] : kTypeStrings) {
    if (name == type) return dtype;
  }
  require<TypeError>(!type.starts_with('O'), "the file holds pickled Python objects, not numbers");
  fail<TypeError>("plait has no dtype for NumPy's '{}'; convert the array to one that it has", io::excerpt(descr));
}

void swap_bytes(const Array& array) {
  const int64_t width = itemsize(real_dtype(array.dtype));
  std::byte* const end = array.data.get() + array.numel() * itemsize(array.dtype);
  for (std::byte* number = array.data.get(); number != end; number += width) std::reverse(number, number + width);
}

std::string read_header(io::InputFile& file) {
  const std::string magic = file.read_text(std::min(std::ssize(kMagic), file.remaining()), "the magic string");
  if (!kMagic.starts_with(magic)) file.fail_as_not(".npy");
  const uint64_t major = file.read_integer(1, "the version");
  const uint64_t minor = file.read_integer(1, "the version");
  require<ValueError>(major >= 1 && major <= 3 && minor == 0,
                      "expected version 1.0, 2.0 or 3.0 of the format, but got {}.{}", major, minor);
  const uint64_t length = file.read_integer(major == 1 ? 2 : 4, "the header's length");
  require<ValueError>(length <= kLongestHeader, "expected a header of at most {} bytes, but it claims {}",
                      kLongestHeader, length);
  return file.read_text(length, "the header");
}

/// Padded so that the elements are aligned. At any rank it is short enough for version 1.0.
std::string header_for(const Array& array, int64_t offset) {
  const std::string_view type =
      std::ranges::find(kTypeStrings, array.dtype, [](auto& entry) { return entry.first; })->second;
  std::string sizes;
  for (const int64_t extent : array.shape) sizes += text("{}, ", extent);
  std::string header = text("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                            itemsize(array.dtype) == 1 ? '|' : '<', type, sizes);
  header.append(kAlignment - 1 - (offset + std::ssize(header)) % kAlignment, ' ');
  return header + '\n';
}

}  // namespace

Tensor load_npy(const std::filesystem::path& path) {
  const std::string call = io::describe_call("load_npy", path);
  const ErrorContext context(call);
  io::InputFile file(path);
  const std::string header = read_header(file);
  const auto [descr, fortran_order, shape] = HeaderParser(header).parse();
  const DType dtype = dtype_from(descr);

  const int64_t bytes = checked_byte_count(dtype, shape);
  require<ValueError>(file.remaining() <= bytes, "{} more bytes follow the {} array of shape {}",
                      file.remaining() - bytes, dtype, shape);
  Array array = file.read_array(dtype, shape, text("the {} array of shape {}", dtype, shape));
  if (descr.starts_with('>')) swap_bytes(array);
  if (fortran_order) {
    array.strides = contiguous_strides({shape.rbegin(), shape.rend()});
    std::ranges::reverse(array.strides);
  }
  return Tensor(std::move(array));
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const std::string call = io::describe_call("save_npy", path);
  const ErrorContext context(call);
  const Array array = tensor.array();
  constexpr int kLengthBytes = 2;
  const std::string start = std::string(kMagic) + '\1' + '\0';
  const std::string header = header_for(array, std::ssize(start) + kLengthBytes);
  io::OutputFile file(path);
  file.write(start);
  file.write_integer(header.size(), kLengthBytes);
  file.write(header);
  file.write_array(array);
  file.commit();
}

}  // namespace plait
