#include "runtime/model/Costs.h"

#include <cmath>

namespace tenon {
namespace {

/// How many times `cost` is due for the positions [first, end) of one sequence.
int64_t countEntries(const fb::Cost &cost, int64_t first, int64_t end) {
  if (cost.per() == fb::Per::Entry)
    return std::min(end / cost.ratio(), cost.limit() + (end - first - 1) * cost.picks());
  int64_t pairs = 0;
  for (int64_t position = first; position < end; ++position)
    pairs += std::min<int64_t>((position + 1) / cost.ratio(), cost.limit());
  return pairs;
}

double count(const fb::Cost &cost, const PlacedLaunch &launch, Step step) {
  double rows = launch.rowEnd - launch.rowBegin;
  if (cost.per() == fb::Per::Row)
    return rows;
  if (cost.per() == fb::Per::Slice) {
    double missed = std::max(0.0, 1 - static_cast<double>(cost.picks()) / cost.limit());
    return cost.limit() * (1 - std::pow(missed, rows));
  }
  int64_t total = 0;
  int32_t row = 0;
  for (const StepPart &part : step) {
    int32_t first = std::max(launch.rowBegin - row, 0);
    int32_t end = std::min(launch.rowEnd - row, part.rows);
    if (first < end)
      total += countEntries(cost, part.start + first, part.start + end);
    row += part.rows;
  }
  return static_cast<double>(total);
}

} // namespace

Work workOf(const fb::TargetT &target, const PlacedLaunch &launch, Step step) {
  Work work;
  for (const fb::Cost &cost : target.kernels[launch.launch->kernel]->costs) {
    double amount = static_cast<double>(cost.amount()) * count(cost, launch, step);
    (cost.measure() == fb::Measure::Flops ? work.flops : work.bytes) += amount;
    if (cost.measure() == fb::Measure::WeightBytes || cost.measure() == fb::Measure::CacheBytes)
      work.storedBytes += amount;
  }
  return work;
}

double storedBytes(const fb::TargetT &target, Step step) {
  int32_t rows = countRows(step);
  double bytes = 0;
  for (const auto &launch : pickProgram(target, rows).launches)
    bytes += workOf(target, {launch.get(), 0, rows}, step).storedBytes;
  return bytes;
}

int64_t decodeBytes(const fb::TargetT &target, int64_t batch, int64_t length) {
  std::vector<StepPart> step(batch, {.start = static_cast<int32_t>(length - 1), .rows = 1});
  return std::llround(storedBytes(target, step));
}

} // namespace tenon
