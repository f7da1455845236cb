// A safetensors file is the length of a header, that header in JSON, and the tensors' elements with no gaps.

#include <algorithm>

#include "core/require.h"
#include "io/file.h"
#include "io/safetensors_header.h"
#include "tensor/layout.h"

namespace plait {
namespace {

using Entry = io::SafetensorsHeader::Entry;

constexpr int kLengthBytes = 8;
/// The format's own limit.
constexpr uint64_t kLongestHeader = 100'000'000;

/// No byte may serve two tensors, so a small file cannot ask for much memory.
void require_tiling(const std::vector<Entry>& entries, const io::InputFile& file) {
  int64_t end = 0;
  for (const Entry& entry : entries) {
    const std::string name = io::excerpt(entry.name);
    const int64_t bytes = checked_byte_count(entry.dtype, entry.shape);
    require<ValueError>(entry.end - entry.begin == bytes,
                        "the {} tensor '{}' of shape {} takes {} bytes, but its data_offsets span {}", entry.dtype,
                        name, entry.shape, bytes, entry.end - entry.begin);
    require<ValueError>(entry.begin == end, "the tensor '{}' {}: expected it to begin at byte {}, but got {}", name,
                        entry.begin < end ? "overlaps another" : "follows a gap", end, entry.begin);
    end = entry.end;
  }
  file.require_remaining(end, "the tensors");
  require<ValueError>(file.remaining() == end, "{} more bytes follow the last tensor", file.remaining() - end);
}

/// With the entries in the order of their elements.
io::SafetensorsHeader read_header(io::InputFile& file) {
  const uint64_t length = file.read_integer(kLengthBytes, "the header's length");
  if (length > kLongestHeader) file.fail_as_not("safetensors");
  io::SafetensorsHeader header = io::parse_safetensors_header(file.read_text(length, "the header"));
  std::ranges::sort(header.entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  require_tiling(header.entries, file);
  return header;
}

}  // namespace

NamedTensors load_safetensors(const std::filesystem::path& path) {
  const std::string call = io::describe_call("load_safetensors", path);
  const ErrorContext context(call);
  io::InputFile file(path);
  NamedTensors tensors;
  for (const Entry& entry : read_header(file).entries) {
    tensors.emplace(entry.name, file.read_array(entry.dtype, entry.shape, "a tensor"));
  }
  return tensors;
}

Metadata load_safetensors_metadata(const std::filesystem::path& path) {
  const std::string call = io::describe_call("load_safetensors_metadata", path);
  const ErrorContext context(call);
  io::InputFile file(path);
  return read_header(file).metadata;
}

void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors, const Metadata& metadata) {
  const std::string call = io::describe_call("save_safetensors", path);
  const ErrorContext context(call);
  std::vector<std::pair<std::string, Array>> arrays;
  for (const auto& [name, tensor] : tensors) arrays.emplace_back(name, tensor.array());
  // With the widest elements first, each tensor is aligned for a reader that maps the file.
  std::ranges::stable_sort(arrays, std::greater(), [](const auto& named) { return itemsize(named.second.dtype); });

  io::SafetensorsHeader header{.metadata = metadata};
  int64_t end = 0;
  for (const auto& [name, array] : arrays) {
    const int64_t begin = end;
    end = (Size(begin) + checked_byte_count(array.dtype, array.shape)).value();
    header.entries.push_back({name, array.dtype, array.shape, begin, end});
  }
  std::string json = io::to_json(header);
  json.append(-json.size() % kLengthBytes, ' ');
  require<ValueError>(json.size() <= kLongestHeader, "the header would take {} bytes, but the format allows {}",
                      json.size(), kLongestHeader);

  io::OutputFile file(path);
  file.write_integer(json.size(), kLengthBytes);
  file.write(json);
  for (const auto& [name, array] : arrays) file.write_array(array);
  file.commit();
}

}  // namespace plait
