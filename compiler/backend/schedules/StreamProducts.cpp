#include "compiler/backend/schedules/StreamProducts.h"

namespace tenon::backend {

/// Adds the products of the operands from `first` on to `sums`.
static Val multiply(Val sums, Val rows, int64_t first, int64_t count,
                    function_ref<Val(int64_t)> operand) {
  for (int64_t k = first; k < first + count; ++k)
    sums = rows.owner().make<tile::MmaOp>(operand(k), rows.slice(2 * k, 2), sums);
  return sums;
}

/// The right operands of a record's four `mma`. A lane that is not wanted reads zeros.
Val StreamProducts::loadRows(Val start, function_ref<Val(int64_t)> isWanted) const {
  SmallVector<Val> halves;
  for (int64_t half : {0, 1}) {
    Val address = start.at(half * PackedWeight::kColumns);
    halves.push_back(lane.owner().make<tile::LoadMatrixOp>(
        isWanted ? select(isWanted(half), address, zeros) : address));
  }
  return join(halves);
}

/// The tensor cores truncate their sums, which would add up over a long chain. So each record
/// starts from zero.
void StreamProducts::addValues(int64_t first) const {
  int64_t groups = std::ssize(totals) / tiles();
  std::vector<SmallVector<Fragments::Operands, 1>> terms(tiles());
  for (int64_t group = 0; group < groups; ++group) {
    Val input;
    for (int64_t t = 0; t < tiles(); ++t) {
      if (group == 0)
        terms[t] = decoders[t].values(recordOf(first + t));
      if (t == 0 || !sameRows)
        input = loadRows(inputOf(first + t, group));
      Val sums = lane.owner().f32(0, 4);
      for (const auto &operands : terms[t])
        sums = multiply(sums, input, 0, 4, [&](int64_t k) { return operands[k]; });
      totals[t * groups + group].set(totals[t * groups + group].get() + sums);
    }
  }
}

/// What the rows are multiplied by to take off the bias, and to give their sums for the offsets.
static double biasOrOne(const Fragments &decoder) {
  return decoder.bias() != 0 ? decoder.bias() : 1;
}

Val StreamProducts::biasOperand() const {
  int64_t half = llvm::bit_cast<uint32_t>(static_cast<float>(-biasOrOne(decoders[0]))) >> 16;
  return lane.owner().i32(half * 0x10001, 4);
}

/// Adds one group's share to the `term` of an item, which may be null. The first half of the lanes
/// is for the thread's first row of weights.
Val StreamProducts::scale(const Fragments::Line &line, int64_t group, Val sums, Val biases,
                          Val term) const {
  int64_t each = sums.lanes() / 2;
  auto owners =
      llvm::map_to_vector(llvm::seq(2 * each), [&](int64_t i) { return 2 * group + i / each; });
  term = term ? fma(sums, line.slopes.pick(owners), term) : sums * line.slopes.pick(owners);
  if (!line.offsets)
    return term;
  // Both rows of weights have the same sums of the bias.
  Val plain = biases.slice(0, each) * (-1 / biasOrOne(decoders[0]));
  return fma(join({plain, plain}), line.offsets.pick(owners), term);
}

void StreamProducts::addScaled(int64_t first) const {
  Val zero = lane.owner().f32(0, 4), input;
  int64_t together = decoders[0].together();
  SmallVector<Val> biases(4 / together);
  for (int64_t t = 0; t < tiles(); ++t) {
    Fragments::Operands codes = decoders[t].codes(recordOf(first + t));
    Fragments::Line line = decoders[t].line(recordOf(first + t));
    bool fresh = t == 0 || !sameRows;
    if (fresh)
      input = loadRows(inputOf(first + t, 0));
    Val term;
    for (int64_t group = 0; group < std::ssize(biases); ++group) {
      if (fresh && (line.offsets || decoders[t].bias() != 0))
        biases[group] = multiply(zero, input, group * together, together,
                                 [&](int64_t) { return biasOperand(); });
      Val sums = multiply(decoders[t].bias() != 0 ? biases[group] : zero, input, group * together,
                          together, [&](int64_t k) { return codes.at(k); });
      term = scale(line, group, sums, biases[group], term);
    }
    totals[t].set(totals[t].get() + term);
  }
}

/// Right operands in which each column of a batch has only the inputs of its own groups.
Val StreamProducts::gatherGroups(int64_t first, int64_t count) const {
  int64_t together = decoders[0].together();
  Val start = inputOf(min(lane % 8 / 2, count - 1) + first, 0);
  if (together == 4)
    return loadRows(start);
  // The lane is already at operand `lane / 16`.
  constexpr int64_t kOperandBytes = 32;
  Val skipped = together == 2 ? lane % 2 * 2 : lane / 16 + lane % 2;
  return lane.owner().make<tile::LoadMatrixOp>(start.at(skipped, kOperandBytes));
}

/// One row would leave seven of the eight columns of an `mma` unused, and four lanes would all
/// scale the same sums. So each item gets two columns for two of its groups, with zeros in all
/// others, and each of the four lanes scales one item. The bits are those of `addScaled`.
void StreamProducts::addBatch(int64_t first, int64_t count) const {
  Builder &b = lane.owner();
  int64_t together = decoders[0].together(), span = std::min<int64_t>(2 * together, 4);
  Fragments::Line line = decoders[0].line(recordOf(min(lane % 4, count - 1) + first));
  Val groups = line.offsets || decoders[0].bias() != 0 ? gatherGroups(first, count) : Val();
  SmallVector<Val> inputs;
  SmallVector<Fragments::Operands> codes;
  for (int64_t i = 0; i < count; ++i) {
    // A lane names the row of a matrix that becomes the column `lane % 8`.
    inputs.push_back(loadRows(inputOf(first + i, 0), [&](int64_t half) {
      return lane % 8 == (lane / 16 + 2 * half) / together % 2 + 2 * i;
    }));
    codes.push_back(decoders[(first + i) % tiles()].codes(recordOf(first + i)));
  }

  Val term;
  for (int64_t k = 0; k < 4; k += span) {
    Val zero = b.f32(0, 4), biases = zero;
    if (groups)
      biases = multiply(zero, groups, k / span, together, [&](int64_t) { return biasOperand(); });
    // Two chains, since each `mma` waits for the one before.
    std::array<Val, 2> chains;
    chains.fill(decoders[0].bias() != 0 ? biases : zero);
    for (int64_t i = 0; i < count; ++i)
      chains.at(i % 2) =
          multiply(chains.at(i % 2), inputs[i], k, span, [&](int64_t j) { return codes[i].at(j); });
    Val sums = count > 1 ? select(lane % 2 == 0, chains[0], chains[1]) : chains[0];
    for (int64_t own = 0; own < span / together; ++own)
      term = scale(line, k / together + own, sums.pick({own, own + 2}), biases[own], term);
  }
  for (int64_t i = 0; i < count; ++i) {
    Val shown = eachLane(term, [&](Val part) { return fromLane(part, lane / 4 * 4 + i); });
    const Var &total = totals[(first + i) % tiles()];
    total.set(total.get() + shown.pick({0, 0, 1, 1}));
  }
}

void StreamProducts::add() const {
  if (zeros && items > 1) {
    for (int64_t first = 0; first < items; first += kBatch)
      addBatch(first, std::min(items - first, kBatch));
    return;
  }
  for (int64_t first = 0; first < items; first += tiles())
    weight.line ? addScaled(first) : addValues(first);
}

} // namespace tenon::backend
