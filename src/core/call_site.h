#pragma once

#include <string>

// Where C++ code called the library from. Finding the address is cheap, and its line is looked up only for an error.

namespace plait {

/// The innermost caller outside the library, as "program+0x1234". Empty if there is none.
std::string native_call_site();

/// "file:line" for such a site, if its program has debug information. Any other location is returned as it is.
std::string readable_location(const std::string& location);

}  // namespace plait
