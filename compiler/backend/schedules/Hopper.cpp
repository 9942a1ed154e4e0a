#include "compiler/backend/schedules/Hopper.h"

namespace tenon::backend {

Val Panels::descriptor(int64_t row, int64_t column) const {
  Builder &b = start.owner();
  int64_t offset = column / kColumns * panelBytes() + row * kRowBytes + 2 * (column % kColumns);
  // The address is the descriptor's lowest field, in units of 16 bytes.
  return b.make<tile::DescriptorOp>(start, static_cast<uint64_t>(panelBytes())) + offset / 16;
}

void multiply(Task &task, const Var &sums, function_ref<void()> issue,
              function_ref<void()> meanwhile) {
  task.make<tile::WgmmaBeginOp>(sums);
  issue();
  task.make<tile::WgmmaCommitOp>();
  if (meanwhile)
    meanwhile();
  task.make<tile::WgmmaFinishOp>(sums);
}

} // namespace tenon::backend
