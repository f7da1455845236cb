#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/hash.h"
#include "core/symbols.h"
#include "plait/core/scalar.h"
#include "plait/core/size.h"

namespace plait::ir {

class Graph;

/// An attribute that the IR cannot look into, such as a host function. It is compared and hashed by address.
struct Opaque {
  virtual ~Opaque() = default;
};

using GraphRef = std::shared_ptr<const Graph>;
using OpaqueRef = std::shared_ptr<const Opaque>;

struct Attribute {
  std::string_view name;
  std::variant<int64_t, DType, Scalar, Size, Ints, Shape, std::string, GraphRef, OpaqueRef> value;
};

/// Names an attribute and fixes its type. `attr::axes({0, 1})` makes one and `node[attr::axes]` reads it.
/// An enumeration other than `DType` is stored as an integer.
template <typename T>
struct Key {
  static constexpr bool kAsInteger = (std::is_enum_v<T> && !std::is_same_v<T, DType>) || std::is_same_v<T, bool>;
  using Stored = std::conditional_t<kAsInteger, int64_t, T>;
  using Read = std::conditional_t<kAsInteger, T, const T&>;

  std::string_view name;

  Attribute operator()(T value) const { return {name, static_cast<Stored>(std::move(value))}; }
};

/// The static arguments of a node.
class Attributes {
 public:
  Attributes();
  Attributes(std::initializer_list<Attribute> items);
  Attributes(const Attributes&);
  Attributes(Attributes&&) noexcept;
  Attributes& operator=(const Attributes&);
  Attributes& operator=(Attributes&&) noexcept;
  ~Attributes();

  template <typename T>
  typename Key<T>::Read operator[](Key<T> key) const {
    return static_cast<typename Key<T>::Read>(std::get<typename Key<T>::Stored>(find(key.name).value));
  }
  const std::vector<Attribute>& items() const { return items_; }

  /// A copy in which `item` replaces its namesake.
  Attributes with(Attribute item) const;
  /// A copy with the bound symbols replaced, in subgraphs too.
  Attributes substituted(const Bindings& bindings) const;
  void hash_into(HashBuilder& hash) const;

 private:
  const Attribute& find(std::string_view name) const;

  std::vector<Attribute> items_;
};

/// The keys that several families share. A family's header adds its own.
namespace attr {
inline constexpr Key<int64_t> axis{"axis"};
inline constexpr Key<Ints> axes{"axes"};
inline constexpr Key<DType> dtype{"dtype"};
inline constexpr Key<Shape> shape{"shape"};
inline constexpr Key<GraphRef> body{"body"};
}  // namespace attr

}  // namespace plait::ir
