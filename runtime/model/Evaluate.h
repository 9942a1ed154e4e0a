// Feeding known rows to sequences: prefill and scoring.
#pragma once

#include "runtime/model/Sequence.h"

namespace tenon {

/// New rows for one sequence.
struct Feed {
  Sequence *sequence;
  int64_t rows = 0;
  /// The rows of each input port.
  std::vector<const char *> inputs;
  /// Outputs are wanted for this many rows at the end.
  int64_t wanted = 0;
  abi::Sampling sampling = kGreedy;
};

/// The `count` tokens at an address that need not be aligned, as in a file.
std::vector<int32_t> copyTokens(const char *from, size_t count);

/// Fails unless the model takes tokens and these are in its vocabulary. They are borrowed.
Feed feedTokens(Sequence &sequence, std::span<const int32_t> tokens, int64_t wanted);

/// The wanted rows of one feed, for each port asked for.
using FeedOutputs = std::vector<std::string>;

/// Runs the feeds as one ragged batch, cut into as many steps as the model's limits need, and
/// reads back the output `ports`. A feed that does not fit is refused before anything changes.
///
/// With a `schedule`, no sequence adds more rows at once than its next size. The last size repeats.
std::vector<FeedOutputs> evaluate(Model &model, std::span<const Feed> feeds,
                                  std::span<const size_t> ports,
                                  std::span<const int64_t> schedule = {});

/// Feeds tokens whose outputs are not wanted.
void append(Sequence &sequence, std::span<const int32_t> tokens);

/// Goes back to any length. What the rings have lost is computed again, from the latest snapshot
/// before that point.
void rewind(Sequence &sequence, int64_t length);

} // namespace tenon
