#include "compiler/backend/tiling/View.h"

#include "compiler/import/Pages.h"

namespace tenon::backend {

static Value selectionOf(Value view) {
  auto narrowed = view.getDefiningOp<SelectOp>();
  return narrowed ? narrowed.getSelection() : Value();
}

View::View(Task &task, Value view)
    : task(task), view(wholeView(view)), selection(selectionOf(view)),
      cache(cacheOf(view, task.tiling.symbols)), storage(cache, task.tiling.symbols),
      width(cast<ShapedType>(cache.getRow()).getNumElements()),
      ratio(cache.isRing() ? 1 : ratioOf(cache.getSpaceAttr(), task.tiling.symbols)),
      window(cache.getWindowAttr() ? cache.getWindowAttr().getInt() : 0),
      staged(commitOf(view).getStaged()), scratch(commitOf(view).getScratch()) {}

Val visibleEntries(Task &task, Val row, int64_t ratio) {
  return (task.fact(row, &abi::Row::position) + 1) / ratio;
}

View::Range View::keysOf(Val row) const {
  if (scratch)
    return {max(task.fact(row, &abi::Row::start) - (window - 1), 0),
            task.fact(row, &abi::Row::end)};
  Val end = visibleEntries(task, row, ratio);
  if (!selection)
    return {window ? max(end - window, 0) : task.i32(0), end};
  // Slots ascend, unless they were given as a tensor, so none past the visible entries is used.
  int64_t count = widthOf(selection);
  return {task.i32(0), storedAs(selection) == selection ? min(end, count) : task.i32(count)};
}

Val View::ringPlace(Val row, Val position) const {
  int64_t capacity = CacheOp(cache).getCapacityAttr().getInt();
  return task.fact(row, &abi::Row::slot) * capacity + position % capacity;
}

static int64_t entriesPerPage(CacheOp cache, const SymbolTable &symbols) {
  return pageTokensOf(cast<ModuleOp>(symbols.getOp())) / ratioOf(cache.getSpaceAttr(), symbols);
}

bool keepsTogether(Value view, int64_t count, const SymbolTable &symbols) {
  CacheOp cache = cacheOf(view, symbols);
  return !cache.isRing() && !selectionOf(view) && entriesPerPage(cache, symbols) % count == 0;
}

Val View::pagedPlace(Val row, Val entry) const {
  int64_t perPage = entriesPerPage(cache, task.tiling.symbols);
  Val page = task.fact(row, &abi::Row::pages) + entry / perPage;
  return task.make<tile::ReadOp>(task.buffer({BufferUse::Pages}).at(page, sizeof(int32_t))) *
             perPage +
         entry % perPage;
}

View::Found View::find(Val row, Val key, const Range &range) const {
  return findWithAge(row, key, range).first;
}

std::pair<View::Found, Val> View::findWithAge(Val row, Val key, const Range &range) const {
  Val firstNew = task.fact(row, &abi::Row::start) / ratio;
  Val valid = (key >= range.first) & (key < range.end);
  if (window) {
    key = select(valid, key, task.fact(row, &abi::Row::position));
    Val place = ringPlace(row, key);
    if (staged) {
      Val stagedRow = row + (key - task.fact(row, &abi::Row::position));
      place = select(key >= firstNew, stagedRow ^ -1, place);
    }
    return {{place, valid}, key < firstNew};
  }
  if (selection) {
    key = loadWords(task.rowOf(selection, row).at(select(valid, key, 0), sizeof(int32_t)));
    valid = valid & (key >= 0) & (key < visibleEntries(task, row, ratio));
  }
  return {{pagedPlace(row, select(valid, key, 0)), valid}, key < firstNew};
}

View::Found View::destination(Val row) const {
  if (staged)
    return {row ^ -1, task.truth(true)};
  Val position = task.fact(row, &abi::Row::position);
  if (window)
    return {ringPlace(row, position), task.truth(true)};
  return {pagedPlace(row, position / ratio), (position + 1) % ratio == 0};
}

Val View::address(Val place, size_t plane, bool written) const {
  auto in = [&](BufferUse::Kind kind, Val row) {
    return task.buffer({kind, view, static_cast<int64_t>(plane), written})
        .at(row, storage.rowBytes(plane, width));
  };
  if (!staged)
    return in(BufferUse::Cache, place);
  Val waiting = in(BufferUse::Staged, place ^ -1);
  return written ? waiting : select(place < 0, waiting, in(BufferUse::Cache, place));
}

Val View::read(Val place, ArrayRef<Index> columns) const {
  SmallVector<Val> bits;
  for (size_t plane = 0; plane < storage.planes.size(); ++plane)
    bits.push_back(storage.gatherPlane(plane, address(place, plane), width, columns));
  return storage.decode(bits);
}

View::Raw View::loadEight(Val place, const Index &first) const {
  if (!storage.isPlainBf16() && !storage.hasFastPairs())
    return {read(place, adjacent(first, 8))};
  Type code = storage.planes[0].getElementType();
  Raw raw = {loadWords(addressOf(address(place, 0), code, first), bitsOf(code) / 4)};
  if (storage.hasFastPairs())
    raw.push_back(
        storage.gatherPlane(1, address(place, 1), width, {first, first + 2, first + 4, first + 6}));
  return raw;
}

Val View::decodeEight(const Raw &raw) const {
  if (!storage.hasFastPairs())
    return storage.isPlainBf16() ? raw[0] : packPairs(raw[0]);
  // A byte and its sign fill half a word, where a shift and a mask leave the code as bfloat16 has
  // it.
  auto spreadBytes = [&](Val low, Val high, int64_t first, int64_t second) {
    Val nibbles = task.i32((first * 0x11 + 0x80) | (second * 0x11 + 0x80) << 8);
    return pickBytes(low, high, nibbles);
  };
  SmallVector<Val> moved;
  for (int64_t i = 0; i < 4; ++i) {
    bool nibbles = raw[0].lanes() == 1;
    Val word = raw[0][i / 2];
    moved.push_back(nibbles
                        ? (spreadBytes(word << 4, word, i, i + 4) << 2) & 0x81C081C0
                        : (spreadBytes(word, word, i % 2 * 2, i % 2 * 2 + 1) << 4) & 0x87F087F0);
  }
  return storage.scalePairs(join(moved), raw[1]);
}

void forEachRun(Task &task, Val first, Val end, function_ref<void(Val, Val)> visit) {
  Var next(first);
  task.loopWhile([&] { return next.get() < end; },
                 [&] {
                   Val row = next.get();
                   Val left = task.fact(row, &abi::Row::end) - task.fact(row, &abi::Row::position);
                   Val stop = min(row + left, end);
                   visit(row, stop);
                   next.set(stop);
                 });
}

} // namespace tenon::backend
