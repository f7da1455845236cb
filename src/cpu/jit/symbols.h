#pragma once

#include <string>
#include <string_view>

// The functions outside generated code that it may call: SLEEF's, the C library's, and complex elementary functions.

namespace plait::cpu {

/// The name of a function that takes the address of two complex128 arguments, overwrites the first with the result of
/// the primitive called `primitive`, and returns the address. Throws if there is none.
std::string complex_function_symbol(std::string_view primitive);

/// Null if there is no such function.
void* find_symbol(const std::string& name);

}  // namespace plait::cpu
