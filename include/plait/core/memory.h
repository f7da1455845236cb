#pragma once

namespace plait {

/// Returns to the system the freed buffers that plait keeps for reuse.
void release_memory();

}  // namespace plait
