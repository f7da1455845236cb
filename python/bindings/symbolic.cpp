// Symbolic sizes, floats and booleans as Python numbers, and shapes without data.

#include "plait/tensor/symbolic.h"

#include <nanobind/operators.h>

#include "callback.h"
#include "core/axes.h"
#include "core/require.h"
#include "plait/func/flat.h"

namespace plait::python {
namespace {

std::optional<SymbolicFloat> to_float(nb::handle object) {
  if (const std::optional<Size> size = to_size(object)) return SymbolicFloat(*size);
  if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  if (nb::isinstance<SymbolicFloat>(object)) return nb::cast<SymbolicFloat>(object);
  return std::nullopt;
}

std::optional<SymbolicBool> to_bool(nb::handle object) {
  if (PyBool_Check(object.ptr())) return object.is(nb::bool_(true));
  if (nb::isinstance<SymbolicBool>(object)) return nb::cast<SymbolicBool>(object);
  return std::nullopt;
}

/// The plain number that `object` is in this call, which pins the sizes that it depends on.
nb::object pinned(nb::handle object) {
  if (nb::isinstance<Size>(object)) return nb::int_(nb::cast<Size>(object).value());
  if (nb::isinstance<SymbolicFloat>(object)) return nb::float_(nb::cast<SymbolicFloat>(object).value());
  if (nb::isinstance<SymbolicBool>(object)) return nb::bool_(static_cast<bool>(nb::cast<SymbolicBool>(object)));
  return nb::borrow(object);
}

/// One of Python's binary operators. Each form gives a null object where it does not apply, or is itself null.
struct Binary {
  /// In the module `operator`.
  const char* name;
  nb::object (*on_sizes)(Size, Size) = nullptr;
  nb::object (*on_floats)(const SymbolicFloat&, const SymbolicFloat&) = nullptr;
  nb::object (*on_bools)(const SymbolicBool&, const SymbolicBool&) = nullptr;

  nb::object operator()(nb::handle a, nb::handle b) const {
    nb::object result = attempt(on_sizes, to_size, a, b);
    if (!result) result = attempt(on_floats, to_float, a, b);
    if (!result) result = attempt(on_bools, to_bool, a, b);
    if (result) return result;
    // A tensor takes a symbolic number as it is.
    const auto is_number = [](nb::handle x) { return to_float(x) || to_bool(x) || PyComplex_Check(x.ptr()); };
    if (!is_number(a) || !is_number(b)) return nb::not_implemented();
    return nb::module_::import_("operator").attr(text("__{}__", name).c_str())(pinned(a), pinned(b));
  }

  template <typename Form, typename Convert>
  static nb::object attempt(Form form, Convert convert, nb::handle a, nb::handle b) {
    if (!form) return {};
    const auto left = convert(a);
    const auto right = convert(b);
    return left && right ? form(*left, *right) : nb::object();
  }
};

template <typename Operation>
nb::object to_sizes(Size a, Size b) {
  return from_size(Operation()(a, b));
}

template <typename Operation, typename T>
nb::object to_object(const T& a, const T& b) {
  return nb::cast(Operation()(a, b));
}

nb::object size_power(Size base, Size exponent) {
  constexpr int64_t kLargestExponent = 62;
  const std::optional<int64_t> count = exponent.known();
  if (count && *count < 0) return {};
  if (!count || *count > kLargestExponent) return nb::int_(base.value()).attr("__pow__")(exponent.value());
  return from_size(numel(Shape(*count, base)));
}

/// A plain bool where the ranges settle it.
template <typename Relation>
nb::object compare_sizes(Size a, Size b) {
  if (provably_equal(a, b)) return nb::bool_(Relation()(0, 0));
  if (provably_less(a, b)) return nb::bool_(Relation()(0, 1));
  if (provably_less(b, a)) return nb::bool_(Relation()(1, 0));
  return {};
}

template <typename Relation>
constexpr Binary relation(const char* name) {
  return {name, compare_sizes<Relation>, to_object<Relation, SymbolicFloat>};
}

constexpr Binary kArithmetic[] = {
    {"add", to_sizes<std::plus<>>, to_object<std::plus<>, SymbolicFloat>},
    {"sub", to_sizes<std::minus<>>, to_object<std::minus<>, SymbolicFloat>},
    {"mul", to_sizes<std::multiplies<>>, to_object<std::multiplies<>, SymbolicFloat>},
    {"truediv", nullptr, to_object<std::divides<>, SymbolicFloat>},
    {"floordiv", to_sizes<std::divides<>>},
    {"mod", to_sizes<std::modulus<>>},
    {"pow", size_power, [](const SymbolicFloat& a, const SymbolicFloat& b) { return nb::cast(pow(a, b)); }},
    {"and", nullptr, nullptr, to_object<std::bit_and<>, SymbolicBool>},
    {"or", nullptr, nullptr, to_object<std::bit_or<>, SymbolicBool>},
    {"xor"},
    {"lshift"},
    {"rshift"},
};

constexpr Binary kRelations[] = {
    relation<std::equal_to<>>("eq"),   relation<std::not_equal_to<>>("ne"), relation<std::less<>>("lt"),
    relation<std::less_equal<>>("le"), relation<std::greater<>>("gt"),      relation<std::greater_equal<>>("ge"),
};

/// The methods in `pinning` are those of the plain number.
template <typename T>
nb::class_<T> bind_number(nb::module_& module, const char* name, const char* doc,
                          const std::vector<const char*>& pinning) {
  nb::class_<T> type(module, name, doc);
  for (const Binary& binary : kArithmetic) {
    type.def(text("__{}__", binary.name).c_str(), [&binary](nb::handle a, nb::handle b) { return binary(a, b); });
    type.def(text("__r{}__", binary.name).c_str(), [&binary](nb::handle b, nb::handle a) { return binary(a, b); });
  }
  for (const Binary& binary : kRelations) {
    type.def(
        text("__{}__", binary.name).c_str(), [&binary](nb::handle a, nb::handle b) { return binary(a, b); },
        nb::arg().none());
  }
  for (const char* method : join<const char*>({"__hash__", "__float__", "__round__"}, pinning)) {
    type.def(method, [method](nb::handle self, const nb::args& args) { return pinned(self).attr(method)(*args); });
  }
  return type;
}

Size truncated(const SymbolicFloat& number) {
  const Size below = floor(number);
  return provably_less(-1, below) ? below : max(below, 0) + min(ceil(number), 0);
}

void bind_symbol(nb::module_& module) {
  nb::class_<Symbol> type(module, "Symbol",
                          "A named size that may vary between `min` and `max`, both included. A dimension that follows "
                          "from it is written `2 * symbol + 1`.");
  nb::enum_<Symbol::Leeway>(type, "Leeway")
      .value("none", Symbol::Leeway::none)
      .value("merge", Symbol::Leeway::merge)
      .value("merge_or_fix", Symbol::Leeway::merge_or_fix);
  type.def(
          "__init__",
          [](Symbol* self, const std::string& name, int64_t min, std::optional<int64_t> max, Symbol::Leeway leeway) {
            Symbol symbol = max ? Symbol(name, min, *max) : Symbol(name, min);
            require<ValueError>(0 <= min && min <= symbol.max, "Symbol: expected 0 <= min <= max, but got {} and {}",
                                min, symbol.max);
            symbol.leeway = leeway;
            new (self) Symbol(symbol);
          },
          nb::arg("name"), nb::arg("min") = 0, nb::arg("max") = nb::none(), nb::kw_only(),
          nb::arg("leeway") = Symbol::Leeway::none)
      .def_ro("name", &Symbol::name, "What the dimension is called. Dimensions of one name have one size.")
      .def(nb::self * int64_t())
      .def(int64_t() * nb::self)
      .def(nb::self + int64_t())
      .def(int64_t() + nb::self)
      .def(nb::self - int64_t())
      .def("__repr__", [](const Symbol& self) {
        const bool is_bounded = self.max != Symbol("").max;
        return text("{}Symbol('{}', min={}{}){}", self.scale == 1 ? "" : text("{}*", self.scale), self.name, self.min,
                    is_bounded ? text(", max={}", self.max) : "", self.offset == 0 ? "" : text("{:+}", self.offset));
      });
}

Size to_extent(nb::handle object) {
  if (nb::isinstance<nb::str>(object)) return Size::symbol(nb::cast<std::string>(object));
  if (nb::isinstance<Symbol>(object)) return nb::cast<const Symbol&>(object).size();
  const std::optional<Size> size = to_size(unwrap_symbolic(object));
  require<TypeError>(size.has_value(), "expected a size to be an int, a name or a Symbol, but got {}", kind_of(object));
  return *size;
}

}  // namespace

nb::object unwrap_symbolic(nb::handle object) {
  if (!nb::hasattr(object, "node")) return nb::borrow(object);
  return nb::getattr(nb::getattr(object, "node"), "plait_number", object);
}

std::optional<Tensor> to_symbolic_number(nb::handle object) {
  if (nb::isinstance<SymbolicFloat>(object)) return Tensor(nb::cast<SymbolicFloat>(object));
  if (nb::isinstance<SymbolicBool>(object)) return nb::cast<SymbolicBool>(object).operator Tensor();
  return std::nullopt;
}

nb::object pin_symbolic(nb::handle object) {
  if (!PyTuple_Check(object.ptr())) return pinned(unwrap_symbolic(object));
  if (std::string_view(kind_of(object)) != "torch.Size") return nb::borrow(object);
  nb::list sizes;
  for (const nb::handle size : object) sizes.append(pin_symbolic(size));
  return object.type()(sizes);
}

void bind_symbolic(nb::module_& module) {
  bind_number<Size>(module, "SymbolicSize",
                    "An extent that varies between calls. Arithmetic and comparisons keep it symbolic; any other use "
                    "pins it to its present value.",
                    {})
      .def("__index__", &Size::value)
      .def("__int__", &Size::value)
      .def("__abs__", [](Size self) { return from_size(max(self, -self)); })
      .def("__floor__", &from_size)
      .def("__ceil__", &from_size)
      .def("__trunc__", &from_size)
      .def("__bool__", [](Size self) { return self != 0; })
      .def("__neg__", [](Size self) { return from_size(-self); })
      .def("__format__", [](Size self, const nb::str& /*specification*/) { return to_string(self); })
      .def("__repr__", [](Size self) { return to_string(self); });
  bind_number<SymbolicFloat>(module, "SymbolicFloat", "A float that is computed from symbolic sizes.",
                             {"__abs__", "__format__"})
      .def("__bool__", [](const SymbolicFloat& self) { return static_cast<bool>(self != 0); })
      .def("__int__", [](const SymbolicFloat& self) { return truncated(self).value(); })
      .def("__floor__", [](const SymbolicFloat& self) { return from_size(floor(self)); })
      .def("__ceil__", [](const SymbolicFloat& self) { return from_size(ceil(self)); })
      .def("__trunc__", [](const SymbolicFloat& self) { return from_size(truncated(self)); })
      .def("__neg__", [](const SymbolicFloat& self) { return self * -1; });
  bind_number<SymbolicBool>(
      module, "SymbolicBool",
      "A comparison of symbolic sizes. A branch on it records a guard; `where` and `cond` take it "
      "without one.",
      {"__int__", "__abs__", "__format__"})
      .def("__bool__", [](const SymbolicBool& self) { return static_cast<bool>(self); })
      .def("__invert__", [](const SymbolicBool& self) { return !self; });
  module.def("sym_float", [](nb::handle number) { return to_float(number); });
  module.def("sym_min",
             [](nb::handle a, nb::handle b) { return from_size(min(to_size(a).value(), to_size(b).value())); });
  module.def("sym_max",
             [](nb::handle a, nb::handle b) { return from_size(max(to_size(a).value(), to_size(b).value())); });
  module.def(
      "to_symbolic_number", [](nb::handle object) { return to_symbolic_number(unwrap_symbolic(object)); },
      nb::arg().none());

  bind_symbol(module);
  module.def("meta", [](const Objects& sizes, DType dtype) {
    const ErrorContext context("meta");
    Shape shape;
    for (const nb::object& size : sizes) shape.push_back(to_extent(size));
    return meta(std::move(shape), dtype);
  });
  module.def("eval_shape", [](nb::handle function, const Tensors& inputs) {
    return flat::eval_shape([&](const Tensors& traced) { return call_back<Tensors>(function, traced); }, inputs);
  });
}

}  // namespace plait::python
