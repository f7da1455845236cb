#pragma once

namespace plait {

/// Sets how many threads a computation may use. Results do not depend on it.
void set_num_threads(int count);
/// Defaults to the processors in the process's affinity mask, or OpenMP's limit if that is lower.
int get_num_threads();

}  // namespace plait
