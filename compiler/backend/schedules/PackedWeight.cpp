#include "compiler/backend/schedules/PackedWeight.h"

#include <numeric>

namespace tenon::backend {
namespace {

/// A thread has 32 values of a record, and loads them 16 bytes at a time.
constexpr int64_t kPerThread = 32, kChunkBytes = 16;

/// Scales that are powers of two also make up for the codes' bias, which saves a multiplication for
/// each pair. To leave room for that, operands are 2^48 too small, and the sums are corrected. So
/// scales up to 2^49 are exact, and larger ones give infinities.
constexpr int kHeadroom = 48;

/// Where a thread's value `i` lies in the tile. This is the layout of four `mma` operands in a row.
template <typename T>
std::pair<T, T> fragmentValue(T lane, T i) {
  return {lane / 4 + i / 2 % 2 * 8, i / 8 * 16 + i / 4 % 2 * 8 + lane % 4 * 2 + i % 2};
}

/// Packs a word of small floats so that `movePairs` has little to do. The halves of the word hold
/// the first and the second value of each pair.
Val scatterBits(ArrayRef<Val> codes) {
  // For each pair, where each bit of a code goes, from the lowest to the sign.
  static constexpr std::array kFp4 = {6, 7, 8, 15, 3, 4, 5, 12, 0, 1, 2, 9, 14, 10, 11, 13};
  static constexpr std::array kFp8 = {4, 5, 6, 7, 8, 9, 10, 15, 0, 1, 2, 3, 12, 13, 14, 11};
  size_t bits = 32 / codes.size();
  Val word = codes[0].owner().i32(0);
  for (size_t i = 0; i < codes.size(); ++i)
    for (size_t bit = 0; bit < bits; ++bit)
      word = word | (((codes[i] >> bit) & 1)
                     << (i % 2 * 16 + (bits == 4 ? kFp4 : kFp8).at(i / 2 * bits + bit)));
  return word;
}

/// Moves the signs and magnitudes of such words to where bfloat16 has them.
Val movePairs(Val words, int64_t bits) {
  Builder &b = words.owner();
  SmallVector<Val> pairs;
  for (int64_t i = 0; i < words.lanes(); ++i) {
    Val word = words[i];
    if (bits == 8) {
      llvm::append_values(pairs, word & 0x87F087F0,
                          ((word << 4) & 0x80F080F0) | ((word >> 4) & 0x07000700));
      continue;
    }
    // The last pair needs a shift left by 2 and two right by 3 and 8: one wide multiplication.
    Val wide = b.make<arith::ExtUIOp>(b.ops.getI64Type(), word & 0x6C006C00) * 0x21000004;
    auto half = [&](int64_t shift) { return b.make<arith::TruncIOp>(word.type(), wide >> shift); };
    for (Val shifted : {word, word << 3, word << 6, half(0) | half(32)})
      pairs.push_back(shifted & 0x81C081C0);
  }
  return join(pairs);
}

} // namespace

PackedWeight::PackedWeight(WeightOp weight, WeightOrder order, int64_t groups,
                           const SymbolTable &symbols)
    : storage(weight, symbols), order(order), stacked(weight.getType().getRank() > 2),
      groups(stacked && !weight.isSliced() ? weight.getType().getDimSize(0) : groups),
      rows(weight.getType().getShape().take_back(2).front() / (stacked ? 1 : groups)),
      columns(weight.getType().getShape().back()), tiles(ceilDiv(rows, kRows)),
      records(ceilDiv(columns, kColumns)) {
  for (PlaneAttr plane : storage.planes) {
    int64_t covered =
        std::gcd(plane.getRows(), groups > 1 && !stacked ? std::gcd(rows, kRows) : kRows);
    parts.push_back(
        {plane.getElementType(), covered, std::gcd(plane.getColumns(), kColumns), recordBytes});
    recordBytes += roundUp(bytesOf(plane.getElementType(), parts.back().count()), kChunkBytes);
  }
}

bool PackedWeight::foldsScales() const {
  return order == WeightOrder::Fragments && storage.hasFastPairs() &&
         isa<Float8E8M0FNUType>(parts[1].element);
}

double PackedWeight::sumFactor() const { return std::ldexp(1.0, foldsScales() ? kHeadroom : 0); }

Index PackedWeight::placeOf(const Part &part, const Index &row, const Index &column) const {
  if (order == WeightOrder::Panels)
    return column / part.columns * (kRows / part.rows) + row / part.rows;
  // A thread has rows r and r + 8, so those are neighbours.
  Index line = part.rows == 1 ? row % 8 * 2 + row / 8 : row / part.rows;
  return line * (kColumns / part.columns) + column / part.columns;
}

std::pair<Val, Val> PackedWeight::valueAt(const Part &part, Val places) const {
  if (order == WeightOrder::Panels)
    return {places % (kRows / part.rows) * part.rows, places / (kRows / part.rows) * part.columns};
  if (!part.isFull()) {
    Val line = places / (kColumns / part.columns);
    return {part.rows == 1 ? line / 2 + line % 2 * 8 : line * part.rows,
            places % (kColumns / part.columns) * part.columns};
  }
  int64_t bits = bitsOf(part.element), perChunk = 8 * kChunkBytes / bits;
  Val field = places / (kWarp * perChunk) * perChunk + places % perChunk;
  return fragmentValue(places / perChunk % kWarp, field);
}

Val PackedWeight::columnBits(size_t plane, Val record, const Index &column) const {
  const Part &part = parts[plane];
  Columns places;
  for (int64_t row = 0; row < kRows; ++row)
    places.push_back(placeOf(part, row, column));
  return gatherBits(record.at(part.offset), part.element, places, part.count());
}

Val PackedWeight::fragmentBits(const Part &part, Val record, const Index &lane) const {
  int64_t bits = bitsOf(part.element), perChunk = 8 * kChunkBytes / bits;
  Columns places(kPerThread);
  for (int64_t i = 0; i < kPerThread; ++i) {
    if (part.isFull()) {
      places[i] = (lane + i / perChunk * kWarp) * perChunk + i % perChunk;
    } else {
      auto [row, column] = fragmentValue(lane, Index(i));
      places[i] = placeOf(part, row, column);
    }
  }
  return gatherBits(record.at(part.offset), part.element, places, part.count());
}

SmallVector<PackedWeight::Operands, 1> PackedWeight::fragments(Val record,
                                                               const Index &lane) const {
  auto operands = [](Val pairs) {
    return Operands{pairs.slice(0, 4), pairs.slice(4, 4), pairs.slice(8, 4), pairs.slice(12, 4)};
  };
  if (storage.isPlainBf16() || storage.hasFastPairs()) {
    SmallVector<Val> chunks;
    Val mine = record.at(lane.emit(record.owner()), kChunkBytes);
    for (int64_t i = 0; i < bytesOf(parts[0].element, kPerThread) / kChunkBytes; ++i)
      chunks.push_back(loadWords(mine.at(i * kWarp * kChunkBytes), 4));
    if (storage.isPlainBf16())
      return {operands(join(chunks))};
    auto evens = llvm::map_to_vector(llvm::seq(kPerThread / 2), [](int64_t i) { return 2 * i; });
    Val moved = movePairs(join(chunks), bitsOf(parts[0].element));
    Val scales = fragmentBits(parts[1], record, lane).pick(evens);
    return {operands(foldsScales() ? multiplyPairs(moved, powerPair(scales))
                                   : storage.scalePairs(moved, scales))};
  }
  Val rest = storage.decode(llvm::map_to_vector(
      parts, [&](const Part &part) { return fragmentBits(part, record, lane); }));
  SmallVector<Operands, 1> lists;
  for (int64_t term = 0; term < terms(); ++term) {
    Val pairs = packPairs(rest);
    lists.push_back(operands(pairs));
    rest = rest - unpackPairs(pairs);
  }
  return lists;
}

std::pair<Task *, int64_t> PackedWeight::schedulePacking(Tiling &tiling) const {
  Task &task = tiling.add("pack");
  auto sources = llvm::map_to_vector(
      parts, [&](const Part &) { return task.buffer(tiling.temporary(0, false)); });
  Val tile = task.buffer(tiling.temporary(0, false)).at(task.block(), tileBytes());
  for (auto [plane, part] : llvm::enumerate(parts)) {
    PlaneAttr layout = storage.planes[plane];
    int64_t bits = bitsOf(part.element), perByte = std::max<int64_t>(8 / bits, 1);
    int64_t lanes = std::max<int64_t>(32 / bits, 1), words = ceilDiv(part.count(), lanes);
    Type field = task.ops.getIntegerType(bits * perByte);
    task.team.each(records * words, [&](Val item) {
      auto [row, column] = valueAt(part, item % words * lanes + task.iota(lanes));
      // Padding repeats the edge, so that it is finite if the weights are.
      row = task.block() / tiles * (stacked ? roundUp(rows, layout.getRows()) : rows) +
            min(task.block() % tiles * kRows + row, rows - 1);
      column = min(item / words * kColumns + column, columns - 1) / layout.getColumns();
      SmallVector<Val> fields;
      for (int64_t i = 0; i < lanes; ++i) {
        Val line = sources[plane].at(row[i] / layout.getRows(), storage.rowBytes(plane, columns));
        fields.push_back(load(line.at(column[i] / perByte, bytesOf(field, 1)), field) >>
                         (column[i] % perByte * bits));
      }
      Val to = tile.at(item / words, recordBytes).at(item % words, lanes * bits / 8);
      if (plane == 0 && order == WeightOrder::Fragments && storage.hasFastPairs())
        return storeWords(scatterBits(fields), to.at(part.offset));
      Val packed = join(fields);
      if (plane == 1 && foldsScales())
        packed = min(packed + (storage.deficit() - kHeadroom), 255);
      store(packed, to.at(part.offset), task.ops.getIntegerType(bits));
    });
  }
  return {&task, groups * tiles};
}

} // namespace tenon::backend
