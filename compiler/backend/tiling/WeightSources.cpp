#include "compiler/backend/tiling/WeightSources.h"

#include "compiler/import/Sources.h"

namespace tenon::backend {

WeightSources::WeightSources(WeightOp weight, const Storage &storage,
                             std::function<Val(size_t)> addressOf)
    : weight(weight), storage(storage), addressOf(std::move(addressOf)) {}

Val WeightSources::read(ReadOp op, Val indices) const {
  Builder &b = indices.owner();
  Val base = addressOf(op.getSource());
  int64_t size = bytesOf(op.getType(), 1), count = sourceBytes(weight, op.getSource()) / size;
  return eachLane(max(min(indices, count - 1), 0), [&](Val index) {
    // An offset takes an index of 32 bits.
    constexpr int64_t kLow = 1 << 20;
    auto narrowed = [&](Val part) { return b.make<arith::TruncIOp>(b.ops.getI32Type(), part); };
    Val address =
        count <= INT32_MAX
            ? base.at(narrowed(index), size)
            : base.at(narrowed(index / kLow), kLow * size).at(narrowed(index % kLow), size);
    return load(address, op.getType());
  });
}

SmallVector<Val> WeightSources::bitsAt(Val rows, Val columns) const {
  Builder &b = rows.owner();
  ArrayRef<int64_t> shape = weight.getType().getShape();
  int64_t width = shape.back(), height = shape.size() > 1 ? shape.take_back(2).front() : 1;
  SmallVector<Val> bits;
  if (FormatOp format = storage.format; format && !format.getRead().empty()) {
    Block &body = format.getRead().front();
    bits = evaluateValues(b, body, {rows, columns, b.i32(width, rows.lanes())}, rows.lanes(),
                          body.getTerminator()->getOperands(), [&](Operation *op, auto operands) {
                            return read(cast<ReadOp>(op), operands[0]);
                          });
    for (auto [value, plane] : llvm::zip_equal(bits, storage.planes))
      value = narrow(value, plane.getElementType());
    return bits;
  }
  for (auto [number, plane] : llvm::enumerate(storage.planes)) {
    int64_t size = bitsOf(plane.getElementType()), perByte = std::max<int64_t>(8 / size, 1);
    Type field = b.ops.getIntegerType(size * perByte);
    // Each matrix starts a block.
    Val lines = plane.getRows() == 1 ? rows
                                     : rows / height * ceilDiv(height, plane.getRows()) +
                                           rows % height / plane.getRows();
    Val places = columns / plane.getColumns();
    SmallVector<Val> fields;
    for (int64_t i = 0; i < rows.lanes(); ++i) {
      Val line = addressOf(number).at(lines[i], storage.rowBytes(number, width));
      Val found = load(line.at(places[i] / perByte, bytesOf(field, 1)), field);
      fields.push_back(perByte == 1 ? found
                                    : (found >> (places[i] % perByte * size)) & ((1 << size) - 1));
    }
    bits.push_back(join(fields));
  }
  return bits;
}

Val loadEntries(Val table, Val codes) {
  return eachLane(codes, [&](Val code) { return loadWords(table.at(code, 4)).asFloat(); });
}

static Val readWeight(Task &task, WeightOp weight, ArrayRef<Index> columns, Val row) {
  Storage storage(weight, task.tiling.symbols);
  auto addressOf = [&](size_t source) {
    return task.buffer({BufferUse::Plane, weight.getResult(), static_cast<int64_t>(source)});
  };
  WeightSources sources(weight, storage, addressOf);
  ShapedType type = weight.getType();
  // A format's blocks lie in the last two axes. Any axes before those count whole matrices.
  int64_t width = type.getRank() > (row ? 1 : 0) ? type.getShape().back() : 1;
  int64_t height = type.getRank() > 1 ? type.getShape().take_back(2).front() : 1;
  SmallVector<Val> bits;
  if (storage.format && !storage.format.getRead().empty()) {
    Val places = emitLanes(task, columns), lines = places / type.getShape().back();
    if (row && type.getRank() == 1)
      places = places + row;
    else if (row)
      lines = lines + row * (type.getNumElements() / type.getDimSize(0) / width);
    bits = sources.bitsAt(lines, places % type.getShape().back());
  } else {
    for (auto [number, plane] : llvm::enumerate(storage.planes)) {
      Val base = addressOf(number);
      int64_t bytes = storage.planeBytes(number, type.getShape().drop_front(row ? 1 : 0));
      if (row)
        base = base.at(type.getRank() == 2 ? row / plane.getRows() : row, bytes);
      else
        task.warm(base, bytes);
      bits.push_back(storage.gatherPlane(number, base, width, columns, height));
    }
  }
  return storage.decode(bits, [&](Val codes) { return loadEntries(sources.codebook(), codes); });
}

static Val readConstant(Task &task, arith::ConstantOp constant, ArrayRef<Index> columns, Val row) {
  Type element = elementOf(constant);
  Val base = task.buffer({BufferUse::Tensor, constant.getResult()});
  if (row)
    return gather(base.at(row, rowBytes(constant)), element, columns, widthOf(constant));
  int64_t count = cast<ShapedType>(constant.getType()).getNumElements();
  task.warm(base, bytesOf(element, count));
  return gather(base, element, columns, count);
}

Val readTable(Task &task, Value table, ArrayRef<Index> columns, Val row) {
  if (auto weight = table.getDefiningOp<WeightOp>())
    return readWeight(task, weight, columns, row);
  return readConstant(task, table.getDefiningOp<arith::ConstantOp>(), columns, row);
}

} // namespace tenon::backend
