// Guesses at the next tokens, which one step of several rows then checks.
#pragma once

#include "runtime/model/Sequence.h"

namespace tenon {

/// For one sequence, whose tokens end with the one just drawn, which is not in its caches yet.
class Drafter {
public:
  virtual ~Drafter() = default;
  /// At most `most` tokens. No step is in flight.
  virtual std::vector<int32_t> propose(const Sequence &sequence, int32_t most) = 0;
  /// Whether the next step should wait for the token in flight, so that it can have drafts.
  virtual bool isWorthWaiting(const Sequence &) { return true; }
};

enum class DraftKind : uint8_t { None, Lookup, Head };

struct DraftOptions {
  DraftKind kind = DraftKind::None;
  /// With the token drawn, that makes the most rows whose bits are those of plain decoding.
  int32_t most = abi::kReproducibleRows - 1;
};

/// Fails if the model cannot draft so. Null for `None`.
std::shared_ptr<Drafter> makeDrafter(Model &model, DraftKind kind);

/// Fails unless the rings can take back this many rejected tokens.
void checkDraftLength(const Model &model, int32_t most);
/// Fails as a request with these options would.
void checkDraftOptions(Model &model, const DraftOptions &options);

/// Runs the draft head, and returns the rows of these outputs.
std::vector<std::string> runDraftHead(const Sequence &sequence, int32_t anchor,
                                      std::span<const size_t> ports);

} // namespace tenon
