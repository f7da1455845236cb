#include "cpu/jit/symbols.h"

#include <cmath>
#include <complex>
#include <map>

#include <dlfcn.h>

#include "core/require.h"

namespace plait::cpu {
namespace {

using Z = std::complex<double>;

constexpr std::string_view kComplexPrefix = "plait.complex.";

Z expm1(Z z) {
  const double half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

Z log1p(Z z) {
  if (!(std::abs(z) < 0.5)) return std::log(1.0 + z);
  return {std::log1p(z.real() * (2 + z.real()) + z.imag() * z.imag()) / 2, std::atan2(z.imag(), 1 + z.real())};
}

template <auto function>
Z* in_place(Z* arguments) {
  arguments[0] = function(arguments[0], arguments[1]);
  return arguments;
}

void* complex_function(std::string_view name) {
  static const std::map<std::string_view, Z* (*)(Z*)> kFunctions = {
      {"pow", in_place<[](Z z, Z w) { return w == 0.0 ? Z(1) : std::pow(z, w); }>},
      {"sqrt", in_place<[](Z z, Z) { return std::sqrt(z); }>},
      {"exp", in_place<[](Z z, Z) { return std::exp(z); }>},
      {"expm1", in_place<[](Z z, Z) { return expm1(z); }>},
      {"log", in_place<[](Z z, Z) { return std::log(z); }>},
      {"log1p", in_place<[](Z z, Z) { return log1p(z); }>},
      {"sin", in_place<[](Z z, Z) { return std::sin(z); }>},
      {"cos", in_place<[](Z z, Z) { return std::cos(z); }>},
      {"tan", in_place<[](Z z, Z) { return std::tan(z); }>},
      {"asin", in_place<[](Z z, Z) { return std::asin(z); }>},
      {"acos", in_place<[](Z z, Z) { return std::acos(z); }>},
      {"atan", in_place<[](Z z, Z) { return std::atan(z); }>},
      {"sinh", in_place<[](Z z, Z) { return std::sinh(z); }>},
      {"cosh", in_place<[](Z z, Z) { return std::cosh(z); }>},
      {"tanh", in_place<[](Z z, Z) { return std::tanh(z); }>},
      {"asinh", in_place<[](Z z, Z) { return std::asinh(z); }>},
      {"acosh", in_place<[](Z z, Z) { return std::acosh(z); }>},
      {"atanh", in_place<[](Z z, Z) { return std::atanh(z); }>},
      {"logistic", in_place<[](Z z, Z) { return 1.0 / (1.0 + std::exp(-z)); }>},
  };
  const auto found = kFunctions.find(name);
  require<NotImplementedError>(found != kFunctions.end(), "there is no kernel for {} on complex numbers", name);
  return reinterpret_cast<void*>(found->second);
}

}  // namespace

std::string complex_function_symbol(std::string_view primitive) {
  complex_function(primitive);
  return text("{}{}", kComplexPrefix, primitive);
}

void* find_symbol(const std::string& name) {
  if (name.starts_with(kComplexPrefix)) return complex_function(std::string_view(name).substr(kComplexPrefix.size()));
  return dlsym(RTLD_DEFAULT, name.c_str());
}

}  // namespace plait::cpu
