#pragma once

#include "compiler/backend/tiling/Storage.h"

namespace tenon::backend {

/// A decode expression as `slope * (number - zero) + offset`. The number is the first plane's
/// element, or its entry of the codebook. The slope and the offset depend only on the other planes,
/// so they can be applied to a sum of products and not to each weight.
class LinearDecode {
public:
  /// Nothing unless the expression has that form.
  static std::optional<LinearDecode> of(const Storage &storage);

  /// The slopes and the offsets, given the bit patterns of the planes after the first.
  std::pair<Val, Val> evaluate(ArrayRef<Val> bits) const;
  /// If not, the offsets are null.
  bool hasOffset() const;

  /// A whole number from 0 to 128, and 0 unless the codes are integers.
  int64_t zero = 0;

private:
  mutable FormatOp format;
  /// The uses through which the number becomes the value.
  SmallVector<OpOperand *> steps;
};

} // namespace tenon::backend
