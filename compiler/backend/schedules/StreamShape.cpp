#include "compiler/backend/schedules/StreamShape.h"

#include "compiler/backend/schedules/StreamProducts.h"
#include "compiler/backend/tiling/Relay.h"

#include <numeric>

namespace tenon::backend {
namespace {

constexpr int64_t kStageBytes = 16384, kMostSums = 32, kMostStages = 12, kBarrierBytes = 512;
/// What keeps one multiprocessor busy. Much more delays the loads that others wait for.
constexpr int64_t kBytesInFlight = 52L * 1024;

struct Costs {
  Costs(const Contraction &c, int64_t reserved)
      : c(c), reserved(reserved), sorted(c.routes && c.tiling.maxRows > 1),
        cores(c.fused->hasAttr(kCoresAttr) ? tile::integerOf(c.fused, kCoresAttr)
                                           : c.tiling.target.cores),
        stageGoal(c.tiling.maxRows > abi::kReproducibleRows
                      ? kStageBytes
                      : c.tiling.choose("stage_bytes", {kStageBytes, 8192, 24576})) {}

  /// Fills in what follows from the choices.
  void complete(StreamShape &shape, int64_t rowScratch) const;
  /// What a warp needs for a stage.
  int64_t warpNanoseconds(const StreamShape &shape) const;
  /// About the nanoseconds that the slowest block takes.
  double estimate(const StreamShape &shape) const;

  const Contraction &c;
  int64_t reserved;
  bool sorted;
  int64_t cores;
  /// With more rows it decides the order of the sums, so it cannot be tuned.
  int64_t stageGoal;
};

void Costs::complete(StreamShape &s, int64_t rowScratch) const {
  s.together = std::min(s.tilesPerWarp * (StreamShape::kWarps / s.slices), s.tiles);
  s.weightBytes = s.together * c.weight.bytesOfRecords(s.records);
  s.stageBytes = roundUp(s.weightBytes + (s.wholeInputBytes ? 0 : s.rows * s.inputStride()), 128);
  // Sorted rows are guessed to have a tile for each pick, until every slice has one.
  int64_t rowTiles =
      sorted ? std::min(c.tiling.maxRows * c.parts, c.slices()) : c.parts / c.spanned;
  s.rounds = rowTiles * ceilDiv(c.width, s.columns);
  s.blocks = sorted ? cores : ceilDiv(s.rounds, ceilDiv(s.rounds, cores));

  int64_t room =
      relayScratch(c.tiling.target) - kBarrierBytes - reserved - s.wholeInputBytes - rowScratch;
  int64_t uses =
      ceilDiv(s.rounds, s.blocks) * ceilDiv(s.tiles, s.together) * c.weight.records / s.records;
  s.stages = std::min({room / s.stageBytes, kMostStages, sorted ? kMostStages : uses});
  if (s.stages < std::min<int64_t>(uses, 2))
    s.stages = 0;
}

int64_t Costs::warpNanoseconds(const StreamShape &s) const {
  constexpr int64_t kRecord = 45, kMoreRows = 70, kCodes = 35, kScales = 70;
  int64_t time = s.items() * (kRecord + kMoreRows * (ceilDiv(s.rows, StreamShape::kMmaRows) - 1));
  if (!c.weight.line)
    return time;
  return time + s.items() * kCodes +
         ceilDiv(s.items(), s.rows == 1 ? StreamProducts::kBatch : 1) * kScales;
}

double Costs::estimate(const StreamShape &s) const {
  constexpr double kBusyRate = 23, kLoneRate = 45, kRoundNanoseconds = 500, kGapNanoseconds = 1500,
                   kFullRing = 96 * 1024;
  auto real = [](int64_t n) { return static_cast<double>(n); };
  double rounds = real(ceilDiv(s.rounds, s.blocks)), passes = real(ceilDiv(s.tiles, s.together));
  double bytes = rounds * real(s.tiles * c.weight.tileBytes());
  // Idle multiprocessors leave their bandwidth to the others, but these do not use all of it.
  double share = real(s.rounds) / rounds / real(cores);
  double time = std::max(bytes / kBusyRate * (0.3 + 0.7 * share), bytes / kLoneRate);

  double filled = real(s.tiles) / (passes * real(s.together));
  double held = real(s.stages * s.weightBytes) * filled;
  double busyWarps =
      filled * real(s.together) / real(s.tilesPerWarp * StreamShape::kWarps / s.slices);
  double inputs = real(s.stageBytes - s.weightBytes) / real(s.weightBytes) / filled;
  double copy = real(c.weight.bytesOfRecords(s.records));
  time *= 1 + 0.2 * inputs + 0.1 * (1 - busyWarps) + 80 / copy +
          0.01 * std::abs(std::log2(real(s.weightBytes) / real(stageGoal))) +
          std::max(0.0, 1 - (held - real(s.weightBytes)) / std::min(bytes, real(kBytesInFlight))) *
              (held < bytes ? 0.5 : 0);
  // A warp's records, and the copies of a stage, come one after the other.
  double stages = rounds * passes * real(c.weight.records / s.records);
  double perStage = std::max(50 + real(warpNanoseconds(s)), 20 * real(s.together));
  return std::max(time, 1.3 * stages * perStage) + 4 * stages +
         rounds * kRoundNanoseconds * (s.sharers > 1 ? 3 : 1) +
         kGapNanoseconds * (1 - std::min(1.0, held / std::min(bytes, kFullRing)));
}

} // namespace

StreamShape StreamShape::choose(const Contraction &c, Task &task, int64_t reserved) {
  Costs costs(c, reserved);
  StreamShape s{};
  s.rows = std::min(c.tiling.maxRows, c.routes ? kMmaRows : c.tiling.maxRows);
  bool whole = c.hasPrologue() || c.spanned > 1;
  s.wholeInputBytes = whole ? 2 * (c.spanned > 1 ? widthOf(c.input) : c.depth) : 0;
  int64_t prologue = whole ? c.prologueBytes(task) : 0, perSegment = c.epilogueBytes(task);
  int64_t mostSlices = std::gcd(c.weight.records, kWarps), groups = ceilDiv(s.rows, kMmaRows);
  int64_t fewestSlices = c.tiling.maxRows > abi::kReproducibleRows ? 1 : mostSlices;

  // A tile's small codebook takes as many registers as the sums of two more groups of rows.
  int64_t perTile = 4 * groups + (c.weight.storage.codebookEntries() == 16 ? 8 : 0);

  std::optional<StreamShape> best, smallest;
  double least = kInfinity;
  bool shared = isTooWide(c.members, c.unit, c.tiling.target.cores) && !c.routes && c.parts == 1;
  for (s.columns = PackedWeight::kRows; s.columns < std::min<int64_t>(c.width, 1024) + c.unit;
       s.columns += PackedWeight::kRows) {
    if (s.columns % c.unit != 0 && !(shared && c.unit % s.columns == 0))
      continue;
    s.sharers = ceilDiv(c.unit, s.columns);
    s.tiles = c.count() * c.spanned * s.columns / PackedWeight::kRows;
    for (s.slices = mostSlices; s.slices >= fewestSlices; s.slices /= 2) {
      int64_t epilogue = s.sumBytes() + perSegment * ceilDiv(s.columns, c.unit) * s.rows;
      for (s.tilesPerWarp = 1;
           perTile * s.tilesPerWarp <= kMostSums && s.tilesPerWarp * (kWarps / s.slices) <= kWarp;
           ++s.tilesPerWarp) {
        // A warp's stage is unrolled.
        int64_t step = std::max(s.slices, c.weight.run);
        for (s.records = step; s.items() <= 6; s.records += step) {
          if (c.weight.records % s.records != 0)
            continue;
          costs.complete(s, std::max(prologue, epilogue) + RowProgram::kMarginBytes);
          smallest = smallest.value_or(s);
          if (double time = s.stages ? costs.estimate(s) : kInfinity; time < least)
            std::tie(best, least) = std::pair(s, time);
        }
      }
    }
  }
  // What does not fit in a relay takes a whole multiprocessor.
  s = best.value_or(*smallest);
  s.stages = best ? s.stages : 2;
  int64_t inFlight = c.tiling.choose("bytes_in_flight", {72L << 10, kBytesInFlight, 96L << 10});
  s.stagesInFlight = std::max<int64_t>(inFlight * costs.cores / s.blocks / s.weightBytes, 2);
  return s;
}

} // namespace tenon::backend
