// Drawing tokens: the loop behind `run`, `bench` and the C API.
#pragma once

#include "runtime/model/Sequence.h"

namespace tenon {

enum class Stop : uint8_t { EndToken, Length, Context, Caller };

struct Request {
  Sequence *sequence;
  /// At least one token.
  std::span<const int32_t> prompt;
  /// Negative for no limit.
  int64_t maxTokens = -1;
  abi::Sampling sampling = kGreedy;
  std::vector<int32_t> endTokens;

  bool endsOn(int32_t token) const {
    return std::ranges::find(endTokens, token) != endTokens.end();
  }
};

struct Generation {
  /// Why each request ended.
  std::vector<Stop> stops;
  /// Until the first tokens were known.
  double prefillSeconds = 0;
  double decodeSeconds = 0;
  int64_t decodeSteps = 0;
};

/// Gets each token of a request, an end token included. Returning false ends that request.
using TokenCallback = std::function<bool(size_t request, int32_t token)>;

/// Continues the sequences as one batch. Afterwards each holds its prompt and all its new tokens
/// but the last, for which the context still has room. A request that does not fit is refused
/// before anything changes.
Generation generate(Model &model, std::span<const Request> requests, const TokenCallback &onToken);

} // namespace tenon
