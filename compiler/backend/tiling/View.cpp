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
      staged(commitOf(view).getStaged()) {}

Val visibleEntries(Task &task, Val row, int64_t ratio) {
  return (task.fact(row, &abi::Row::position) + 1) / ratio;
}

View::Range View::keysOf(Val row) const {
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

Val View::pagedPlace(Val row, Val entry) const {
  int64_t perPage = pageTokensOf(cast<ModuleOp>(task.tiling.symbols.getOp())) / ratio;
  Val page = task.fact(row, &abi::Row::pages) + entry / perPage;
  return task.make<tile::ReadOp>(task.buffer({BufferUse::Pages}).at(page, sizeof(int32_t))) *
             perPage +
         entry % perPage;
}

View::Found View::find(Val row, Val key, const Range &range) const {
  Val valid = (key >= range.first) & (key < range.end);
  if (window) {
    key = select(valid, key, task.fact(row, &abi::Row::position));
    Val place = ringPlace(row, key);
    if (staged) {
      Val stagedRow = row + (key - task.fact(row, &abi::Row::position));
      place = select(key >= task.fact(row, &abi::Row::start), stagedRow ^ -1, place);
    }
    return {place, valid};
  }
  if (selection) {
    key = loadWords(task.rowOf(selection, row).at(select(valid, key, 0), sizeof(int32_t)));
    valid = valid & (key >= 0) & (key < visibleEntries(task, row, ratio));
  }
  return {pagedPlace(row, select(valid, key, 0)), valid};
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
  // One mask takes two codes that lie half a word apart, so the pairs are dealt back afterwards.
  SmallVector<Val> moved;
  for (int64_t i = 0; i < raw[0].lanes(); ++i) {
    Val word = raw[0][i];
    if (raw[0].lanes() == 1) {
      // One multiplication makes both shifted copies of a 4-bit field.
      for (Val fields : {word, word >> 8})
        llvm::append_values(moved, ((fields & 0x000F000F) * 0x1040) & 0x81C081C0,
                            ((fields & 0x00F000F0) * 0x0104) & 0x81C081C0);
    } else {
      llvm::append_values(moved, ((word << 8) & 0x80008000) | ((word << 4) & 0x07F007F0),
                          (word & 0x80008000) | ((word >> 4) & 0x07F007F0));
    }
  }
  Val mixed = storage.scalePairs(join(moved), raw[1]);
  int64_t perWord = 4 / raw[0].lanes();
  SmallVector<Val> pairs;
  for (int64_t word = 0; word < 4; word += perWord) {
    for (int64_t i = word; i < word + perWord; i += 2)
      pairs.push_back((mixed[i] & 0xFFFF) | (mixed[i + 1] << 16));
    for (int64_t i = word; i < word + perWord; i += 2)
      pairs.push_back((mixed[i] >> 16) | (mixed[i + 1] & 0xFFFF0000));
  }
  return join(pairs);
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
