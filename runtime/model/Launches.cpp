#include "runtime/model/Launches.h"

#include "runtime/model/MemoryPlan.h"

namespace tenon {
namespace {

/// The count of rows if none is needed.
int32_t firstNeededRow(Step step, int32_t reach) {
  if (reach == -1)
    return 0;
  int32_t row = 0;
  for (const StepPart &part : step) {
    int32_t position = std::max(part.start, part.firstWanted - reach);
    if (position < part.end())
      return row + position - part.start;
    row += part.rows;
  }
  return row;
}

int64_t countBlocks(const fb::LaunchT &launch, int64_t rows) {
  int64_t blocks = 0;
  for (const fb::GridTerm &term : launch.grid)
    blocks +=
        checkedProduct(term.blocks(), divideUp(rows * term.scale(), term.tile()) + term.extra());
  if (blocks > INT32_MAX)
    fail("a step of {} rows needs a grid of {} blocks, which is too large. Lower --chunk.", rows,
         blocks);
  return blocks;
}

} // namespace

const fb::ProgramT &pickProgram(const fb::TargetT &target, int64_t rows, int candidate) {
  auto first = std::ranges::find_if(target.programs, [&](const auto &program) {
    return !program->drafts && (program->max_rows == 0 || rows <= program->max_rows);
  });
  if (first == target.programs.end())
    fail("the artifact has no program for a step of {} rows", rows);
  auto other = std::find_if(first, target.programs.end(), [&](const auto &program) {
    return !program->drafts && program->max_rows == (*first)->max_rows &&
           program->candidate == candidate;
  });
  return other == target.programs.end() ? **first : **other;
}

const fb::ProgramT *draftProgram(const fb::TargetT &target) {
  auto found = std::ranges::find_if(target.programs, &fb::ProgramT::drafts);
  return found == target.programs.end() ? nullptr : found->get();
}

std::vector<PlacedLaunch> placeLaunches(const fb::ProgramT &program, Step step, int32_t span,
                                        int64_t slabBytes) {
  int32_t rows = countRows(step);
  std::vector<PlacedLaunch> placed;
  auto slab = program.slabs.begin();
  for (int first = 0; first < std::ssize(program.launches);) {
    int count = 1;
    int32_t rowsAtOnce = rows;
    if (slab != program.slabs.end() && slab->first() == first) {
      count = slab->count();
      rowsAtOnce =
          static_cast<int32_t>(std::min<int64_t>(rows, slabBytes / slabRowBytes(*slab, span)));
      ++slab;
    }
    auto group = std::span(program.launches).subspan(first, count);
    for (int32_t begin = firstNeededRow(step, group[0]->reach); begin < rows; begin += rowsAtOnce) {
      int32_t end = std::min(rows, begin + rowsAtOnce);
      for (const auto &launch : group)
        if (int64_t blocks = countBlocks(*launch, end - begin); blocks > 0)
          placed.push_back({launch.get(), begin, end, blocks});
    }
    first += count;
  }
  return placed;
}

} // namespace tenon
