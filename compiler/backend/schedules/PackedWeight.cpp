#include "compiler/backend/schedules/PackedWeight.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <numeric>

namespace tenon::backend {

PackedWeight::PackedWeight(WeightOp weight, WeightOrder order, int64_t groups,
                           const SymbolTable &symbols)
    : weight(weight), storage(weight, symbols), order(order), groups(groups),
      rows(weight.getType().getShape().take_back(2).front()),
      columns(weight.getType().getShape().back()), records(ceilDiv(columns, kColumns)) {
  bool stacked = weight.getType().getRank() > 2;
  if (!stacked)
    rows /= groups;
  else if (!weight.isSliced())
    this->groups = weight.getType().getDimSize(0);
  tiles = ceilDiv(rows, kRows);
  // What is always rounded may as well be rounded once.
  if (!storage.format && storage.element.isBF16() &&
      bitsOf(storage.planes[0].getElementType()) >= 16)
    storage.planes[0] = PlaneAttr::get(weight.getContext(), storage.element, 1, 1);

  int64_t aligned = groups > 1 && !stacked ? std::gcd(rows, kRows) : kRows;
  for (auto [number, plane] : llvm::enumerate(storage.planes)) {
    // One element for all rows or all columns covers any tile.
    int64_t height = plane.getRows() >= rows * (stacked ? 1 : groups)
                         ? kRows
                         : std::gcd(plane.getRows(), aligned);
    int64_t width =
        plane.getColumns() >= columns ? kColumns : std::gcd(plane.getColumns(), kColumns);
    for (int64_t all = bitsOf(plane.getElementType()), shift = 0; shift < all;) {
      auto bits = static_cast<int64_t>(llvm::bit_floor<uint64_t>(all - shift));
      parts.push_back({number, bits, std::exchange(shift, shift + bits), height, width});
    }
  }
  // A run costs prefill a second copy for each record, so it must save some bytes.
  placeParts(1);
  int64_t apart = tileBytes();
  placeParts(std::gcd(records, 4));
  if (100 * tileBytes() > 97 * apart)
    placeParts(1);

  auto coversOperands = [](const Part &part) {
    return part.plane == 0 ? part.isFull() : part.columns % 16 == 0;
  };
  bool gains = order == WeightOrder::Fragments ? storage.element.isBF16() && !storage.hasFastPairs()
                                               : order == WeightOrder::Words && columns % 16 == 0;
  if (gains && storage.planes.size() > 1 && llvm::all_of(parts, coversOperands))
    line = LinearDecode::of(storage);
}

void PackedWeight::placeParts(int64_t length) {
  run = length, recordBytes = runBytes = 0;
  for (Part &part : parts) {
    int64_t covered = storage.planes[part.plane].getColumns();
    part.shared =
        part.plane > 0 && run > 1 && (covered % (run * kColumns) == 0 || covered >= columns);
    int64_t &used = part.shared ? runBytes : recordBytes;
    part.offset = used;
    used += roundUp(ceilDiv(part.bits * part.count(), 8), kChunkBytes);
  }
}

PackedWeight::Record PackedWeight::recordAt(Val first, Val number) const {
  if (run == 1)
    return {first.at(number, recordBytes)};
  Val start = first.at(number / run, bytesOfRecords(run));
  return {start.at(number % run, recordBytes), start.at(run * recordBytes)};
}

bool PackedWeight::scattersFloats() const {
  return order == WeightOrder::Fragments &&
         (storage.hasFastPairs() || (line && !storage.planes[0].getElementType().isInteger()));
}

bool PackedWeight::spreadsCodes() const { return line && !scattersFloats(); }

bool PackedWeight::hasCodesInWords() const {
  return order == WeightOrder::Words && line && bitsOf(storage.planes[0].getElementType()) < 8;
}

bool PackedWeight::foldsScales() const {
  return order == WeightOrder::Fragments && storage.hasFastPairs() &&
         isa<Float8E8M0FNUType>(storage.planes[1].getElementType());
}

double PackedWeight::sumFactor() const {
  return std::ldexp(1.0, foldsScales() ? kScaleHeadroom : 0);
}

Index PackedWeight::placeOf(const Part &part, const Index &row, const Index &column) const {
  if (order != WeightOrder::Fragments)
    return column / part.columns * (kRows / part.rows) + row / part.rows;
  // A thread has rows r and r + 8, so those are neighbours.
  Index line = part.rows == 1 ? row % 8 * 2 + row / 8 : row / part.rows;
  return line * (kColumns / part.columns) + column / part.columns;
}

Val PackedWeight::gatherPlane(size_t plane, const Record &record,
                              function_ref<Columns(const Part &)> placesIn) const {
  Val whole;
  for (const Part &part : parts) {
    if (part.plane != plane)
      continue;
    Val bits = gatherFields(part.in(record), part.bits, placesIn(part), part.count());
    whole = whole ? whole | (bits << part.shift) : bits;
  }
  return whole;
}

/// Each four columns are in the four bytes of a word, so their parts are joined at once.
Val PackedWeight::codesInWords(const Record &record, const Index &column) const {
  constexpr int64_t kEachByte = 0x01010101;
  Builder &b = record.own.owner();
  // LLVM would fold a mask that it knows into each column's, and so apply it four times.
  Val zero = min(Val(b, b.entry->getArgument(tile::kRowBegin)), 0);
  Val bytes;
  for (const Part &part : parts) {
    if (part.plane != 0)
      continue;
    int64_t perByte = 8 / part.bits;
    Val words = loadWords(addressOf(part.in(record), 32 * kRows, column / 4 / perByte), kRows);
    Val fields = (words >> (column / 4 % perByte * part.bits).emit(b)) &
                 (zero + ((1 << part.bits) - 1) * kEachByte);
    bytes = bytes ? bytes | (fields << part.shift) : fields;
  }
  // One shuffle of bytes does the work of a shift and a mask.
  Type narrow = b.typeOf(b.ops.getI8Type(), 4 * kRows);
  SmallVector<int64_t> order;
  for (int64_t i = 0; i < 4 * kRows; ++i)
    order.push_back(i % 4 == 0 ? i + (column % 4).offset() : 4 * kRows);
  Val own = b.make<vector::ShuffleOp>(Value(b.make<vector::BitCastOp>(narrow, bytes)),
                                      Value(b.constant(narrow, 0)), order);
  return b.make<vector::BitCastOp>(bytes.type(), own);
}

Val PackedWeight::columnBits(size_t plane, const Record &record, const Index &column) const {
  if (plane == 0 && hasCodesInWords())
    return codesInWords(record, column);
  return gatherPlane(plane, record, [&](const Part &part) {
    return llvm::map_to_vector<0>(llvm::seq(kRows),
                                  [&](int64_t row) { return placeOf(part, row, column); });
  });
}

} // namespace tenon::backend
