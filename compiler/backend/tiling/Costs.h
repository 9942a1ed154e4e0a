// The least that a fused op must move and multiply, whatever its schedule. Profiles compare with
// it.
#pragma once

#include "compiler/backend/tiling/Task.h"

namespace tenon::backend {

/// Gives the function of each task its `plan::kCostsAttr`. A cost goes to the task that takes the
/// buffers concerned.
void describeCosts(FusedOp fused, Tiling &tiling);

} // namespace tenon::backend
