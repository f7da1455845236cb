// The field numbers are those of onnx.proto.

#include "onnx/model.h"

#include <array>

#include <protozero/pbf_writer.hpp>

#include "core/require.h"
#include "cpu/program.h"

namespace plait::onnx {
namespace {

using Writer = protozero::pbf_writer;

constexpr int64_t kIrVersion = 10;
constexpr int64_t kOpset = 21;
constexpr int64_t kLargestMessage = (int64_t{1} << 31) - 1;
/// Shape inference reads small constants, and does not follow them out of the file.
constexpr int64_t kSmallestExternal = 1024;
/// Lets a runtime map the data instead of copying it.
constexpr int64_t kPageBytes = 4096;

/// The message that `fill` writes. Unlike protozero's nested writers, this keeps one that is empty.
template <typename Fill>
std::string message(const Fill& fill) {
  std::string bytes;
  Writer writer(bytes);
  fill(writer);
  return bytes;
}

std::string encode(const Graph& graph);

std::string encode(const Port& port) {
  const std::string shape = message([&](Writer& dims) {
    for (const Size& size : port.type.shape) {
      Writer dim(dims, 1);
      size.is_symbolic() ? dim.add_string(2, to_string(size)) : dim.add_int64(1, size.value());
    }
  });
  return message([&](Writer& info) {
    info.add_string(1, port.name);
    Writer type(info, 2);
    Writer tensor(type, 1);
    tensor.add_int64(1, element_type(port.type.dtype));
    tensor.add_message(2, shape);
  });
}

std::string encode(const Attribute& attribute) {
  return message([&](Writer& writer) {
    writer.add_string(1, std::string(attribute.name));
    if (const auto* number = std::get_if<int64_t>(&attribute.value)) writer.add_int64(3, *number);
    if (const auto* word = std::get_if<std::string>(&attribute.value)) writer.add_string(4, *word);
    if (const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&attribute.value)) {
      writer.add_message(6, encode(**graph));
    }
    if (const auto* numbers = std::get_if<Ints>(&attribute.value)) {
      for (const int64_t each : *numbers) writer.add_int64(8, each);
    }
    constexpr std::array kTypes{/*INT*/ 2, /*INTS*/ 7, /*STRING*/ 3, /*GRAPH*/ 5};
    writer.add_enum(20, kTypes[attribute.value.index()]);
  });
}

std::string encode(const Graph& graph) {
  return message([&](Writer& writer) {
    for (const Node& node : graph.nodes) {
      Writer entry(writer, 1);
      for (const Name& name : node.inputs) entry.add_string(1, name);
      for (const Name& name : node.outputs) entry.add_string(2, name);
      entry.add_string(4, std::string(node.op));
      for (const Attribute& attribute : node.attributes) entry.add_message(5, encode(attribute));
    }
    writer.add_string(2, "plait");
    for (const Port& port : graph.inputs) writer.add_message(11, encode(port));
    for (const Port& port : graph.outputs) writer.add_message(12, encode(port));
  });
}

int64_t byte_count(const Array& array) { return array.numel() * itemsize(array.dtype); }

std::string encode(const Initializer& initializer, std::optional<DataFile>& data) {
  Array array = initializer.array;
  if (!array.is_contiguous()) {
    array = Array::allocate(array.dtype, array.shape);
    cpu::copy(array, initializer.array);
  }
  const std::string_view elements(array.as<char>(), byte_count(array));
  return message([&](Writer& tensor) {
    for (const int64_t extent : array.shape) tensor.add_int64(1, extent);
    tensor.add_int64(2, element_type(array.dtype));
    tensor.add_string(8, initializer.name);
    if (!data || std::ssize(elements) < kSmallestExternal) return tensor.add_bytes(9, elements.data(), elements.size());

    const auto describe = [&](const char* key, const std::string& value) {
      Writer entry(tensor, 13);
      entry.add_string(1, key);
      entry.add_string(2, value);
    };
    const int64_t gap = (kPageBytes - data->size % kPageBytes) % kPageBytes;
    describe("location", data->name);
    describe("offset", std::to_string(data->size + gap));
    describe("length", std::to_string(elements.size()));
    tensor.add_enum(14, /*EXTERNAL*/ 1);
    data->append(std::string(gap, '\0'));
    data->append(elements);
    data->size += gap + std::ssize(elements);
  });
}

}  // namespace

int64_t element_type(DType dtype) {
  constexpr std::array kCodes{9, 2, 3, 5, 6, 7, 10, 16, 1, 11, 14, 15};
  return kCodes[static_cast<size_t>(dtype)];
}

bool needs_data_file(const Model& model) {
  int64_t bytes = std::ssize(encode(model.graph));
  for (const Initializer& each : model.initializers) {
    bytes += byte_count(each.array) + std::ssize(each.name) + kSmallestExternal;  // The last bounds its other fields.
  }
  return bytes > kLargestMessage;
}

std::string encode(const Model& model, std::optional<DataFile> data) {
  std::string graph = encode(model.graph);
  for (const Initializer& each : model.initializers) Writer(graph).add_message(5, encode(each, data));
  require<ValueError>(std::ssize(graph) < kLargestMessage, "the graph takes {} bytes, but ONNX allows 2 GiB",
                      graph.size());

  return message([&](Writer& writer) {
    writer.add_int64(1, kIrVersion);
    writer.add_string(2, "plait");
    writer.add_message(7, graph);
    Writer opset(writer, 8);
    opset.add_string(1, "");
    opset.add_int64(2, kOpset);
  });
}

}  // namespace plait::onnx
