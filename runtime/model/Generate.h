// A fixed batch of requests, from start to end.
#pragma once

#include "runtime/model/Scheduler.h"

namespace tenon {

struct Generation : Scheduler::Counts {
  /// Why each request ended.
  std::vector<Stop> stops;
  /// Until the first tokens were known.
  double prefillSeconds = 0;
  double decodeSeconds = 0;
};

/// Gets each token of a request, an end token included. Returning false ends that request.
using TokenCallback = std::function<bool(size_t request, int32_t token)>;

/// Continues the sequences as one batch. Afterwards each holds its prompt and all its new tokens
/// but the last, for which the context still has room. A request that does not fit is refused
/// before anything changes. `goesOn` is asked before each step, and may end them all.
Generation generate(Model &model, std::span<const Request> requests, const TokenCallback &onToken,
                    const std::function<bool()> &goesOn = {});

} // namespace tenon
