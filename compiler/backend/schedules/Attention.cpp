#include "compiler/backend/schedules/Attention.h"

#include "compiler/backend/schedules/Schedules.h"
#include "compiler/backend/tiling/WeightSources.h"

#include <llvm/ADT/TypeSwitch.h>

namespace tenon::backend {

Attention::Attention(Tiling &tiling, Operation *op)
    : tiling(tiling), op(op), partial(isa<PartialAttentionOp>(op)) {
  llvm::TypeSwitch<Operation *>(op).Case<AttentionOp, PartialAttentionOp>([&](auto typed) {
    query = typed.getQuery();
    keys = typed.getKeys();
    values = typed.getValues();
    scale = typed.getScale().convertToDouble();
  });
  if (!partial)
    sink = cast<AttentionOp>(op).getSink();
  ArrayRef<int64_t> shape = cast<ShapedType>(query.getType()).getShape();
  groups = cacheOf(keys.front(), tiling.symbols).getRow().getDimSize(0);
  heads = shape[1] / groups;
  width = shape[2];
  shares = widthOf(op->getResult(0)) / widthOf(query);
}

bool Attention::suitsTensorCores() const {
  auto holdsBf16 = [&](Value view) {
    return cacheOf(view, tiling.symbols).getRow().getElementType().isBF16();
  };
  return tiling.target.gpu && elementOf(query).isBF16() && llvm::all_of(keys, holdsBf16) &&
         llvm::all_of(values, holdsBf16) && scale > 0 && width % 64 == 0;
}

int64_t Attention::mostTiles(int64_t tileKeys) const {
  int64_t tiles = 0;
  for (Value view : keys) {
    CacheOp cache = cacheOf(view, tiling.symbols);
    auto selected = view.getDefiningOp<SelectOp>();
    if (!selected && !cache.isRing())
      return std::numeric_limits<int32_t>::max();
    int64_t ahead =
        commitOf(view).getScratch() ? commitOf(view).getStep().getType().getMaxRows() - 1 : 0;
    tiles += ceilDiv(selected ? widthOf(selected.getSelection())
                              : cache.getWindowAttr().getInt() + ahead,
                     tileKeys);
  }
  return tiles;
}

std::vector<Attention::Source> Attention::sourcesOf(Task &task, Val firstRow, Val lastRow,
                                                    int64_t tileKeys) const {
  std::vector<Source> sources;
  Val tiles = task.i32(0);
  for (auto [keyView, valueView] : llvm::zip_equal(keys, values)) {
    View view(task, keyView);
    View::Range range{view.keysOf(firstRow).first, view.keysOf(lastRow).end};
    Val end = tiles + ceilDiv(range.end - range.first, tileKeys);
    sources.push_back({view, View(task, valueView), range, std::exchange(tiles, end), end});
  }
  return sources;
}

void Attention::withSource(ArrayRef<Source> sources, Val tile,
                           function_ref<void(const Source &)> visit) {
  if (sources.size() == 1)
    return visit(sources.front());
  tile.owner().when(
      tile < sources.front().endTile, [&] { visit(sources.front()); },
      [&] { withSource(sources.drop_front(), tile, visit); });
}

View::Range Attention::tilesOf(ArrayRef<Source> sources, Val share) const {
  Val tiles = sources.back().endTile, each = ceilDiv(tiles, shares);
  if (shares == 1)
    return {share.owner().i32(0), tiles};
  return {min(share * each, tiles), min((share + 1) * each, tiles)};
}

Val Attention::finish(Task &task, Val row, Val head, Val share, Val peak, Val total, Val stores,
                      Val ownSink) const {
  if (partial) {
    task.when(stores, [&] {
      for (auto [result, value] : llvm::zip(op->getResults().drop_front(), std::array{peak, total}))
        store(value, task.rowOf(result, row, true).at(head * shares + share, 4), value.type());
    });
    return task.f32(1);
  }
  Val all = total;
  if (sink)
    all = all + compute<math::ExpOp>((ownSink ? ownSink : sinkOf(task, head)) - peak);
  return select(total == 0, 0.0, 1.0 / all);
}

Val Attention::sinkOf(Task &task, Val head) const {
  return sink ? readTable(task, sink, {Index(head, groups * heads)}) : Val();
}

Val Attention::resultAt(Task &task, Val row, Val head, Val share) const {
  Value result = op->getResult(0);
  return task.rowOf(result, row, true).at(head * shares + share, bytesOf(elementOf(result), width));
}

void scheduleAttention(Tiling &tiling, Operation *op) {
  Attention attention(tiling, op);
  if (suitsStreaming(attention))
    scheduleStreaming(attention);
  else if (suitsFlash(attention))
    scheduleFlash(attention);
  else
    schedulePortable(attention);
}

} // namespace tenon::backend
