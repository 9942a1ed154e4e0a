#include "runtime/model/Drafts.h"

#include "runtime/Hash.h"
#include "runtime/model/Costs.h"
#include "runtime/model/Ports.h"

#include <cmath>

namespace tenon {
namespace {

/// Proposes what followed the last time that the text ended as it does now.
class LookupDrafter final : public Drafter {
public:
  std::vector<int32_t> propose(const Sequence &sequence, int32_t most) override {
    std::span<const int32_t> tokens = sequence.tokens();
    auto keyAt = [&](size_t end) {
      return xxh3({reinterpret_cast<const char *>(&tokens[end - kKeyTokens]),
                   kKeyTokens * sizeof(int32_t)});
    };
    for (; indexed < tokens.size(); ++indexed)
      ends[keyAt(indexed)] = indexed;
    auto found = tokens.size() > kKeyTokens ? ends.find(keyAt(tokens.size())) : ends.end();
    if (found == ends.end())
      return {};
    // Rejected rows cost time, so a draft is only as long as the match makes likely.
    size_t end = found->second, period = tokens.size() - end;
    std::vector<int32_t> drafts;
    for (size_t back = kKeyTokens; std::ssize(drafts) < most && back <= end; ++back) {
      if (tokens[end - back] != tokens[tokens.size() - back])
        break;
      drafts.push_back(tokens[end + drafts.size() % period]);
    }
    return drafts;
  }

  bool isWorthWaiting(const Sequence &sequence) override { return !propose(sequence, 1).empty(); }

private:
  static constexpr size_t kKeyTokens = 3;

  std::unordered_map<uint64_t, size_t> ends;
  size_t indexed = kKeyTokens;
};

const fb::ProgramT &requireDraftHead(const Model &model) {
  const fb::ProgramT *program = draftProgram(model.target);
  if (!program)
    fail("the artifact has no draft head. If the model has one, compile it with --draft-head.");
  return *program;
}

/// Checks as many of the head's proposals as give the most tokens for each byte that a step reads.
class HeadDrafter final : public Drafter {
public:
  explicit HeadDrafter(const Model &model) {
    int32_t rows = requireDraftHead(model).max_rows;
    ports = {findOutput(model.artifact, "draft_tokens", fb::Element::I32, 1),
             findOutput(model.artifact, "draft_confidence", fb::Element::F32, 1)};
    for (StepPart part{.rows = 1}; part.rows <= rows + 1; ++part.rows)
      stepBytes.push_back(storedBytes(model.target, {&part, 1}));
  }

  std::vector<int32_t> propose(const Sequence &sequence, int32_t most) override {
    std::vector<std::string> rows = runDraftHead(sequence, sequence.tokens().back(), ports);
    const auto *tokens = reinterpret_cast<const int32_t *>(rows[0].data());
    const auto *confidences = reinterpret_cast<const float *>(rows[1].data());
    double chance = 1, expected = 1, bestRate = 1 / stepBytes[0];
    int32_t best = 0;
    for (int32_t i = 0; i < most && i + 1 < std::ssize(stepBytes); ++i) {
      if (tokens[i] < 0 || tokens[i] >= sequence.model().artifact.vocabulary)
        break;
      chance /= 1 + std::exp(-confidences[i]);
      expected += chance;
      if (double rate = expected / stepBytes[i + 1]; rate > bestRate)
        std::tie(bestRate, best) = std::pair(rate, i + 1);
    }
    return {tokens, tokens + best};
  }

private:
  std::array<size_t, 2> ports;
  /// With no draft, one, and so on.
  std::vector<double> stepBytes;
};

} // namespace

std::shared_ptr<Drafter> makeDrafter(Model &model, DraftKind kind) {
  if (kind == DraftKind::Head)
    return std::make_shared<HeadDrafter>(model);
  return kind == DraftKind::Lookup ? std::make_shared<LookupDrafter>() : nullptr;
}

void checkDraftLength(const Model &model, int32_t most) {
  int32_t limit = std::min(kMostDrafts, model.pool.ringSlack.value_or(kMostDrafts));
  if (most < 1 || most > limit)
    fail("cannot draft {} tokens at a time: this model can take back from 1 to {}", most, limit);
}

void checkDraftOptions(Model &model, const DraftOptions &options) {
  if (makeDrafter(model, options.kind))
    checkDraftLength(model, options.most);
}

std::vector<std::string> runDraftHead(const Sequence &sequence, int32_t anchor,
                                      std::span<const size_t> ports) {
  Model &model = sequence.model();
  const fb::ProgramT &program = requireDraftHead(model);
  if (program.max_rows > model.plan.limits.outputRows)
    fail("the model was not loaded with room for a draft of {} tokens", program.max_rows);
  std::vector<int32_t> tokens(program.max_rows, anchor);
  StepPart part{.slot = sequence.state().slot,
                .start = sequence.length(),
                .rows = program.max_rows,
                .inputs = {reinterpret_cast<const char *>(tokens.data())}};
  model.executor.enqueue({&part, 1}, program);
  std::vector<std::string> rows(ports.size());
  for (auto [port, bytes] : std::views::zip(ports, rows))
    model.executor.read(model.executor.output(port),
                        part.rows * rowBytes(*model.artifact.outputs[port]), bytes);
  return rows;
}

} // namespace tenon
