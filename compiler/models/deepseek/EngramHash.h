// The constants of Engram's hash, which the checkpoint does not store.
#pragma once

#include <cstdint>
#include <vector>

namespace tenon::models {

/// The first `count` primes that are at least `from`.
std::vector<int64_t> consecutivePrimes(int64_t from, int64_t count);

/// A layer's odd multipliers, one for each token of the longest n-gram. Their products with an id
/// below `vocabulary` fit in 63 bits.
std::vector<int64_t> engramMultipliers(int64_t layer, int64_t vocabulary, int64_t count);

} // namespace tenon::models
