// The kernel that turns a weight's sources into records, while the model loads.
#include "compiler/backend/schedules/PackedWeight.h"
#include "compiler/backend/tiling/WeightSources.h"

namespace tenon::backend {
namespace {

using Part = PackedWeight::Part;
constexpr int64_t kRows = PackedWeight::kRows, kColumns = PackedWeight::kColumns;

/// Packs a word of small floats so that `movePairs` has little to do. The halves of the word hold
/// the first and the second value of each pair.
Val scatterBits(Val codes) {
  // For each pair, where each bit of a code goes, from the lowest to the sign.
  static constexpr std::array kFp4 = {6, 7, 8, 15, 3, 4, 5, 12, 0, 1, 2, 9, 14, 10, 11, 13};
  static constexpr std::array kFp8 = {4, 5, 6, 7, 8, 9, 10, 15, 0, 1, 2, 3, 12, 13, 14, 11};
  int64_t bits = 32 / codes.lanes();
  Val word = codes.owner().i32(0);
  for (int64_t i = 0; i < codes.lanes(); ++i)
    for (int64_t bit = 0; bit < bits; ++bit)
      word = word | (((codes[i] >> bit) & 1)
                     << (i % 2 * 16 + (bits == 4 ? kFp4 : kFp8).at(i / 2 * bits + bit)));
  return word;
}

/// The row and column of the first value that the elements at `places` cover.
std::pair<Val, Val> valueAt(const PackedWeight &weight, const Part &part, Val places) {
  if (weight.hasCodesInWords() && part.plane == 0) {
    int64_t perByte = 8 / part.bits, perWord = 4 * perByte;
    Val word = places / perWord;
    return {word % kRows, word / kRows * perWord + places % perByte * 4 + places / perByte % 4};
  }
  if (weight.order != WeightOrder::Fragments)
    return {places % (kRows / part.rows) * part.rows, places / (kRows / part.rows) * part.columns};
  if (!part.isFull()) {
    Val line = places / (kColumns / part.columns);
    return {part.rows == 1 ? line / 2 + line % 2 * 8 : line * part.rows,
            places % (kColumns / part.columns) * part.columns};
  }
  int64_t perChunk = part.perChunk();
  Val i = places / (kWarp * perChunk) * perChunk + places % perChunk;
  if (weight.spreadsCodes()) {
    int64_t perByte = 8 / part.bits;
    i = (i / (4 * perByte) * perByte + i % perByte) * 4 + i / perByte % 4;
  }
  return PackedWeight::fragmentValue(places / perChunk % kWarp, i);
}

} // namespace

std::pair<Task *, int64_t> PackedWeight::schedulePacking(Tiling &tiling) const {
  Task &task = tiling.add("pack");
  auto buffers = llvm::map_to_vector(WeightOp(weight).getSources(), [&](Attribute) {
    return task.buffer(tiling.temporary(0, false));
  });
  Storage stored(weight, tiling.symbols);
  WeightSources sources(weight, stored, [&](size_t number) { return buffers[number]; });
  Val matrix = task.buffer(tiling.temporary(0, false)).at(task.block() / tiles, matrixBytes());
  Val tile = matrix.at(task.block() % tiles, tileBytes());
  for (const Part &part : parts) {
    int64_t lanes = std::max<int64_t>(32 / part.bits, 1), words = ceilDiv(part.count(), lanes);
    int64_t step = part.shared ? run : 1;
    task.team.each(records / step * words, [&](Val item) {
      Val record = item / words * step;
      auto [row, column] = valueAt(*this, part, item % words * lanes + task.iota(lanes));
      // Padding repeats the edge, so that it is finite if the weights are.
      row = task.block() / tiles * rows + min(task.block() % tiles * kRows + row, rows - 1);
      SmallVector<Val> bits = sources.bitsAt(row, min(record * kColumns + column, columns - 1));
      Val fields = part.shift > 0 ? bits[part.plane] >> part.shift : bits[part.plane];
      if (stored.planes[0] != storage.planes[0])
        fields = narrow(stored.decode(bits), storage.element);
      Val to = part.in(recordAt(tile, record)).at(item % words, lanes * part.bits / 8);
      if (part.plane == 0 && scattersFloats())
        return storeWords(scatterBits(fields), to);
      if (part.plane == 1 && foldsScales())
        fields = min(fields + (storage.deficit() - kScaleHeadroom), 255);
      task.make<tile::StoreOp>(fields, to, static_cast<uint64_t>(part.bits));
    });
  }
  if (int64_t entries = storage.codebookEntries())
    task.team.each(select(task.block() % tiles == 0, entries, 0), [&](Val i) {
      Val entry = loadWords(sources.codebook().at(i, 4));
      storeWords(entry, codebookOf(matrix).at(i, 4));
      Type half = task.ops.getBF16Type();
      store(roundTo(entry.asFloat(), half), codebookOf(matrix).at(4 * entries).at(i, 2), half);
    });
  return {&task, groups * tiles};
}

} // namespace tenon::backend
