#include "io/safetensors_header.h"

#include <array>
#include <limits>
#include <set>

#include <nlohmann/json.hpp>

#include "core/axes.h"
#include "core/require.h"
#include "io/file.h"

namespace plait::io {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMetadataKey = "__metadata__";

constexpr std::array<std::pair<DType, std::string_view>, 11> kTypeNames{{
    {bool_, "BOOL"},
    {uint8, "U8"},
    {int8, "I8"},
    {int16, "I16"},
    {int32, "I32"},
    {int64, "I64"},
    {float16, "F16"},
    {bfloat16, "BF16"},
    {float32, "F32"},
    {float64, "F64"},
    {complex64, "C64"},
}};

std::string_view type_name(const SafetensorsHeader::Entry& entry) {
  for (const auto& [dtype, name] : kTypeNames) {
    if (dtype == entry.dtype) return name;
  }
  fail<TypeError>("the tensor '{}' is {}, which the format lacks. Save view_as_real of it instead", excerpt(entry.name),
                  entry.dtype);
}

/// Takes the parser's events, and throws at the first that does not belong. A tree of the whole text could take
/// gigabytes before it was found to be wrong.
class HeaderReader : public nlohmann::json_sax<Json> {
 public:
  SafetensorsHeader header;

  bool start_object(size_t /*size*/) override {
    return enter(place() == Place::header || place() == Place::entry || place() == Place::metadata, "an object");
  }
  bool start_array(size_t /*size*/) override {
    if (place() == Place::list) list().clear();
    return enter(place() == Place::list, "a list");
  }
  bool end_object() override {
    --depth_;
    if (place() == Place::entry) finish_entry();
    return true;
  }
  bool end_array() override {
    --depth_;
    return true;
  }

  bool key(std::string& key) override {
    if (depth_ == 1) {
      require<ValueError>(names_.insert(key).second, "the header names '{}' twice", excerpt(key));
      name_ = std::move(key);
      fields_.clear();
    } else if (depth_ == 2) {
      require<ValueError>(fields_.insert(key).second, "'{}' has the key '{}' twice", excerpt(name_), excerpt(key));
      field_ = std::move(key);
    }
    return true;
  }

  bool string(std::string& value) override {
    if (place() == Place::metadata_value) {
      header.metadata.emplace(field_, std::move(value));
    } else if (place() == Place::dtype) {
      dtype_ = dtype_named(value);
    } else {
      return skip("a string");
    }
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    if (place() != Place::list_item || value > std::numeric_limits<int64_t>::max()) return skip(text("{}", value));
    require<ShapeError>(std::ssize(list()) < kMaxRank, "the {} of '{}' has more than {} items", field_, excerpt(name_),
                        kMaxRank);
    list().push_back(static_cast<int64_t>(value));
    return true;
  }

  bool null() override { return place() == Place::metadata || skip("null"); }
  bool boolean(bool /*value*/) override { return skip("a boolean"); }
  bool number_integer(int64_t value) override { return skip(text("{}", value)); }
  bool number_float(double /*value*/, const std::string& spelling) override { return skip(excerpt(spelling)); }
  bool binary(Json::binary_t& /*value*/) override { return skip("binary data"); }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view message = error.what();
    fail<ValueError>("the header is not valid JSON:{}", excerpt(message.substr(message.find(']') + 1)));
  }

 private:
  enum class Place : uint8_t { header, metadata, metadata_value, entry, dtype, list, list_item, unknown_field };

  /// What the next value is.
  Place place() const {
    if (depth_ == 0) return Place::header;
    if (name_ == kMetadataKey) return depth_ == 1 ? Place::metadata : Place::metadata_value;
    if (depth_ == 1) return Place::entry;
    if (field_ == "dtype") return Place::dtype;
    if (field_ == "shape" || field_ == "data_offsets") return depth_ == 2 ? Place::list : Place::list_item;
    return Place::unknown_field;
  }

  Ints& list() { return field_ == "shape" ? shape_ : offsets_; }

  /// Passes over a value that is of no use. As in the format's own reader, only an unknown field may hold one.
  bool skip(std::string_view value) const {
    if (place() == Place::unknown_field) return true;
    const std::string field = text("the {} of '{}'", excerpt(field_), excerpt(name_));
    require<ValueError>(depth_ > 1, "expected an object for {}, but got {}",
                        depth_ == 0 ? "the header" : text("'{}'", excerpt(name_)), value);
    const bool is_list = place() == Place::list || place() == Place::list_item;
    fail<ValueError>("expected {} for {}, but got {}", is_list ? "a list of integers from 0 to 2^63" : "a string",
                     field, value);
  }

  bool enter(bool is_expected, std::string_view container) {
    constexpr int kDeepest = 128;
    if (!is_expected) skip(container);
    require<ValueError>(++depth_ <= kDeepest, "the header is nested more than {} deep", kDeepest);
    return true;
  }

  DType dtype_named(std::string_view wanted) const {
    for (const auto& [dtype, name] : kTypeNames) {
      if (name == wanted) return dtype;
    }
    fail<TypeError>("the tensor '{}' is {}, which plait has no dtype for", excerpt(name_), excerpt(wanted));
  }

  void finish_entry() {
    for (const char* field : {"dtype", "shape", "data_offsets"}) {
      require<ValueError>(fields_.contains(field), "the tensor '{}' has no {}", excerpt(name_), field);
    }
    require<ValueError>(offsets_.size() == 2 && offsets_.front() <= offsets_.back(),
                        "expected a begin and an end as the data_offsets of '{}', but got {}", excerpt(name_),
                        offsets_);
    header.entries.push_back({name_, dtype_, shape_, offsets_.front(), offsets_.back()});
  }

  int depth_ = 0;
  /// The latest key at each of the two outer levels, and all of them so far.
  std::string name_, field_;
  std::set<std::string> names_, fields_;
  DType dtype_ = float32;
  Ints shape_, offsets_;
};

}  // namespace

SafetensorsHeader parse_safetensors_header(std::string_view json) {
  // The parser would take it for the end.
  require<ValueError>(json.find('\0') == json.npos, "the header is not valid JSON: it holds a null character");
  HeaderReader reader;
  Json::sax_parse(json, &reader);
  return std::move(reader.header);
}

std::string to_json(const SafetensorsHeader& header) {
  Json json = Json::object();
  if (!header.metadata.empty()) json[kMetadataKey] = header.metadata;
  for (const SafetensorsHeader::Entry& entry : header.entries) {
    require<ValueError>(entry.name != kMetadataKey, "the name '{}' is reserved by the format", kMetadataKey);
    json[entry.name] = {
        {"dtype", type_name(entry)}, {"shape", entry.shape}, {"data_offsets", {entry.begin, entry.end}}};
  }
  try {
    return json.dump();
  } catch (const Json::type_error&) {
    fail<ValueError>("expected the names and the metadata to be valid UTF-8");
  }
}

}  // namespace plait::io
