#pragma once

namespace plait {

/// Sets how many threads a computation may use. Results do not depend on it.
void set_num_threads(int count);
/// Defaults to the number of processors in the process's affinity mask.
int get_num_threads();

}  // namespace plait
