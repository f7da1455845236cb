#pragma once

#include <bit>
#include <filesystem>
#include <string>
#include <string_view>

#include "plait/core/array.h"

// Reading and writing files. Errors leave the path to the caller's `ErrorContext`.

namespace plait::io {

static_assert(std::endian::native == std::endian::little, "elements are read and written as they lie in memory");

/// What an error in the course of `function(path)` is to begin with.
std::string describe_call(std::string_view function, const std::filesystem::path& path);

/// Text out of a file, made short and printable for a message.
std::string excerpt(std::string_view raw);

/// Closes itself.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return number_; }

 private:
  int number_;
};

/// Reads a regular file from front to back. It allocates only what the file can fill; `part` names what is being read
/// for the error if it cannot.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  int64_t remaining() const { return size_ - position_; }
  void require_remaining(uint64_t bytes, std::string_view part) const;

  std::string read_text(uint64_t bytes, std::string_view part);
  /// A little-endian unsigned integer.
  uint64_t read_integer(int bytes, std::string_view part);
  /// Row-major elements.
  Array read_array(DType dtype, const Ints& shape, std::string_view part);

  /// Throws that the file is not of `format`, and says what it is instead if that can be told.
  [[noreturn]] void fail_as_not(std::string_view format);

 private:
  void read(void* target, int64_t bytes);

  Descriptor descriptor_;
  int64_t size_ = 0;
  int64_t position_ = 0;
};

/// Writes beside `path`, which changes only in `commit`.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);
  ~OutputFile();

  void write(std::string_view bytes);
  /// A little-endian unsigned integer.
  void write_integer(uint64_t value, int bytes);
  /// In row-major order.
  void write_array(const Array& array);
  void commit();

 private:
  std::filesystem::path destination_;
  /// Empty once it is renamed.
  std::filesystem::path temporary_;
  Descriptor descriptor_;
};

}  // namespace plait::io
