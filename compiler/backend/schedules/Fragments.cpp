#include "compiler/backend/schedules/Fragments.h"

#include "compiler/backend/tiling/WeightSources.h"

namespace tenon::backend {
namespace {

using Part = PackedWeight::Part;
constexpr int64_t kPerThread = PackedWeight::kPerThread;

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

Fragments::Operands operandsOf(Val pairs) {
  return {pairs.slice(0, 4), pairs.slice(4, 4), pairs.slice(8, 4), pairs.slice(12, 4)};
}

/// Of each of a thread's values, the lane of the slopes that covers it.
SmallVector<int64_t> ownersOf(int64_t together) {
  return llvm::map_to_vector(llvm::seq(kPerThread),
                             [&](int64_t i) { return i / (8 * together) * 2 + i / 2 % 2; });
}

} // namespace

Fragments::Fragments(const PackedWeight &weight, Val lane, Val codebook)
    : weight(weight), lane(lane), codebook(codebook) {
  Builder &b = lane.owner();
  int64_t count = weight.storage.codebookEntries();
  if (count > 0 && count <= kWarp)
    ownEntry = loadWords(codebook.at(lane % count, 4));
  if (count != 16)
    return;
  Val pairs = packPairs(loadWords(codebook, count).asFloat());
  for (int64_t half : {0, 1})
    entryBytes.at(half) = join(llvm::map_to_vector(llvm::seq(4), [&](int64_t i) {
      return pickBytes(pairs[2 * i], pairs[2 * i + 1], b.i32(half ? 0x7531 : 0x6420));
    }));
}

/// With a small codebook, bits above a code are ignored.
Val Fragments::lookUp(Val codes) const {
  if (!ownEntry)
    return loadEntries(codebook, codes);
  return eachLane(codes, [&](Val code) { return fromLane(ownEntry, code); }).asFloat();
}

Val Fragments::words(const Part &part, const Record &record) const {
  int64_t each = part.perChunk() * part.bits / 32;
  Val mine = part.in(record).at(lane, 4 * each);
  SmallVector<Val> chunks;
  for (int64_t i = 0; i < part.bits; i += each)
    chunks.push_back(loadWords(mine.at(4 * i * kWarp), each));
  return join(chunks);
}

Val Fragments::bitsOfValues(size_t plane, const Record &record, ArrayRef<int64_t> values) const {
  Index thread(lane, kWarp);
  return weight.gatherPlane(plane, record, [&](const Part &part) {
    return llvm::map_to_vector<0>(values, [&](int64_t i) {
      if (part.isFull())
        return (thread + i / part.perChunk() * kWarp) * part.perChunk() + i % part.perChunk();
      auto [row, column] = PackedWeight::fragmentValue(thread, Index(i));
      return weight.placeOf(part, row, column);
    });
  });
}

/// Eight words with a code in each byte.
Val Fragments::codeBytes(const Record &record) const {
  std::array<Val, kPerThread / 4> bytes;
  for (const Part &part : weight.parts) {
    if (part.plane > 0)
      break;
    Val loaded = words(part, record);
    int64_t perByte = 8 / part.bits, mask = ((1 << part.bits) - 1) * 0x01010101L << part.shift;
    for (int64_t i = 0; i < std::ssize(bytes); ++i) {
      int64_t down = i % perByte * part.bits - part.shift;
      Val word = loaded[i / perByte], piece = (down < 0 ? word << -down : word >> down) & mask;
      bytes.at(i) = bytes.at(i) ? bytes.at(i) | piece : piece;
    }
  }
  return join(bytes);
}

/// Into the codebook, as `lookUp` takes them.
Val Fragments::indices(const Record &record) const {
  SmallVector<Val> codes;
  const Part &part = weight.parts[0];
  bool direct = ownEntry && weight.parts[1].plane > 0;
  Val all = direct ? words(part, record) : codeBytes(record);
  int64_t perByte = direct ? 8 / part.bits : 1;
  for (int64_t i = 0; i < kPerThread; ++i) {
    Val code = all[i / 4 / perByte] >> (i % 4 * 8 + i / 4 % perByte * part.bits);
    codes.push_back(ownEntry ? code : code & 0xFF);
  }
  return join(codes);
}

/// Pairs of entries for words of four-bit codes.
Val Fragments::pickEntries(Val all) const {
  Builder &b = lane.owner();
  SmallVector<Val> pairs(4 * all.lanes());
  for (int64_t i = 0; i < 2 * all.lanes(); ++i) {
    // A pick has eight bytes to choose from, so a code's top bit chooses between two picks.
    int64_t shift = i % 2 * 16;
    Val within = (all[i / 2] & 0x77777777) >> shift;
    Val between = (((all[i / 2] >> 1) & 0x44444444) | 0x32103210) >> shift;
    auto pick = [&](Val table) {
      return pickBytes(pickBytes(table[0], table[1], within), pickBytes(table[2], table[3], within),
                       between);
    };
    Val low = pick(entryBytes[0]), high = pick(entryBytes[1]);
    pairs[i / 2 * 4 + i % 2] = pickBytes(low, high, b.i32(0x6240));
    pairs[i / 2 * 4 + i % 2 + 2] = pickBytes(low, high, b.i32(0x7351));
  }
  return join(pairs);
}

/// Pairs of bfloat16.
Val Fragments::roundedEntries(const Record &record) const {
  Val codes = indices(record);
  // All warps queue for shuffles, and picks fill the arithmetic units. Half of each is fastest.
  if (entryBytes[0])
    return join({pickEntries(words(weight.parts[0], record).slice(0, 2)),
                 packPairs(lookUp(codes.slice(kPerThread / 2, kPerThread / 2)))});
  if (ownEntry)
    return packPairs(lookUp(codes));
  // A smaller table has fewer entries in each bank.
  Val table = codebook.at(4 * weight.storage.codebookEntries());
  auto entry = [&](int64_t i) {
    return load(table.at(codes[i], 2), lane.owner().ops.getI16Type());
  };
  return join(llvm::map_to_vector(llvm::seq(kPerThread / 2), [&](int64_t i) {
    return pickBytes(entry(2 * i), entry(2 * i + 1), lane.owner().i32(0x5410));
  }));
}

Fragments::Operands Fragments::codes(const Record &record) const {
  Builder &b = lane.owner();
  auto times = [&](Val pairs, int64_t power) {
    return multiplyPairs(pairs, powerPair(b.i32(127 + power, pairs.lanes())));
  };
  if (weight.scattersFloats())
    return operandsOf(
        times(movePairs(words(weight.parts[0], record), codeBits()), weight.storage.deficit()));
  if (codebook)
    return operandsOf(roundedEntries(record));
  // Under the byte 0x43, a code of up to seven bits is the bfloat16 128 + code. Under a zero, one
  // of eight bits is code / 2^133, which a multiplication makes code / 64.
  Val bytes = codeBytes(record), above = b.i32(codeBits() < 8 ? 0x43 : 0);
  SmallVector<Val> pairs;
  for (int64_t i = 0; i < kPerThread / 2; ++i)
    pairs.push_back(pickBytes(bytes[i / 2], above, b.i32(i % 2 ? 0x4342 : 0x4140)));
  return operandsOf(codeBits() < 8 ? join(pairs) : times(join(pairs), 127));
}

double Fragments::bias() const {
  if (weight.scattersFloats() || codebook || !weight.line)
    return 0;
  auto zero = static_cast<double>(weight.line->zero);
  return codeBits() < 8 ? 128 + zero : zero / 64;
}

int64_t Fragments::together() const {
  int64_t count = 4;
  for (const Part &part : weight.parts)
    if (part.plane > 0)
      count = std::min(count, part.columns / 16);
  return count;
}

Fragments::Line Fragments::line(const Record &record) const {
  SmallVector<int64_t> firsts;
  for (int64_t i = 0; i < kPerThread; i += 8 * together())
    llvm::append_values(firsts, i, i + 2);
  SmallVector<Val> bits;
  for (size_t plane = 1; plane < weight.storage.planes.size(); ++plane)
    bits.push_back(bitsOfValues(plane, record, firsts));
  auto [slopes, offsets] = weight.line->evaluate(bits);
  bool isByte = codeBits() == 8 && !weight.scattersFloats() && !codebook;
  return {isByte ? slopes * 64 : slopes, offsets};
}

SmallVector<Fragments::Operands, 1> Fragments::values(const Record &record) const {
  const Storage &storage = weight.storage;
  if (storage.isPlainBf16())
    return {operandsOf(words(weight.parts[0], record))};
  if (storage.hasFastPairs()) {
    auto evens = llvm::map_to_vector(llvm::seq(kPerThread / 2), [](int64_t i) { return 2 * i; });
    Val moved = movePairs(words(weight.parts[0], record), weight.parts[0].bits);
    Val scales = bitsOfValues(1, record, evens);
    return {operandsOf(weight.foldsScales() ? multiplyPairs(moved, powerPair(scales))
                                            : storage.scalePairs(moved, scales))};
  }
  if (weight.line) {
    auto [slopes, offsets] = line(record);
    SmallVector<int64_t> owners = ownersOf(together());
    Val numbers = codebook ? lookUp(indices(record)) : unpackPairs(join(codes(record)));
    if (bias() != 0)
      offsets = offsets ? fma(slopes, -bias(), offsets) : slopes * -bias();
    slopes = slopes.pick(owners);
    return {operandsOf(
        packPairs(offsets ? fma(numbers, slopes, offsets.pick(owners)) : numbers * slopes))};
  }
  SmallVector<Val> bits;
  for (size_t plane = 0; plane < storage.planes.size(); ++plane)
    bits.push_back(bitsOfValues(plane, record, llvm::to_vector(llvm::seq(kPerThread))));
  Val rest = storage.decode(bits, [&](Val codes) { return lookUp(codes); });
  SmallVector<Operands, 1> lists;
  for (int64_t term = 0; term < weight.terms(); ++term) {
    Val pairs = packPairs(rest);
    lists.push_back(operandsOf(pairs));
    rest = rest - unpackPairs(pairs);
  }
  return lists;
}

} // namespace tenon::backend
