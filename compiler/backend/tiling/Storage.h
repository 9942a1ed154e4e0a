#pragma once

#include "compiler/backend/tiling/Task.h"

namespace tenon::backend {

/// How the values of a weight or a cache are stored. Without a format there is one plane.
class Storage {
public:
  Storage(WeightOp weight, const SymbolTable &symbols);
  Storage(CacheOp cache, const SymbolTable &symbols);

  /// Gives the entries of a codebook for some codes.
  using LookUp = function_ref<Val(Val codes)>;
  /// The values, given the bit patterns that each plane has for them.
  Val decode(ArrayRef<Val> bits, LookUp lookUp = {}) const;
  /// The same, but a format's values are not rounded to the element.
  Val decodeUnrounded(ArrayRef<Val> bits, LookUp lookUp) const;
  int64_t codebookEntries() const {
    return format ? FormatOp(format).getCodebookAttr().getInt() : 0;
  }

  /// Whether the values can be decoded two at a time, in words of two bfloat16.
  bool hasFastPairs() const;
  /// Moving a code's sign and magnitude into place gives its value over 2^`deficit()`.
  int64_t deficit() const;
  /// The values of pairs that were made so, given the bit pattern of the scale for each.
  Val scalePairs(Val moved, Val scales) const;

  /// Whether the values lie in memory just as the tensor cores take them.
  bool isPlainBf16() const { return !format && planes[0].getElementType().isBF16(); }

  /// The bytes that a plane takes for one row of `columns` values.
  int64_t rowBytes(size_t plane, int64_t columns) const;
  int64_t planeBytes(size_t plane, ArrayRef<int64_t> shape) const;

  /// The bit patterns that a plane has for some values of the `height` by `width` matrices at
  /// `base`.
  Val gatherPlane(size_t plane, Val base, int64_t width, ArrayRef<Index> columns,
                  int64_t height = 1) const;

  SmallVector<PlaneAttr> planes;
  /// What the values are rounded to.
  Type element;
  FormatOp format;

private:
  Storage(FlatSymbolRefAttr name, Type stored, Type element, const SymbolTable &symbols);
  /// Whether a value is a small float times a small float, which bfloat16 holds exactly.
  bool isScaledFloat() const;
};

} // namespace tenon::backend
