// Writes a `tenon.format` as C++ expressions.
#pragma once

#include "compiler/passes/Algebra.h"
#include "dialects/tenon/Tenon.h"

namespace tenon::models {

using algebra::Scalar;

/// The arguments of a `read` expression.
struct Place {
  /// The value's number in the whole tensor, an `i64`.
  Scalar flat() const { return wide(row) * wide(width) + wide(column); }
  /// Element `index` of a source.
  static Scalar element(int64_t source, mlir::Type type, Scalar index) {
    return index.make<ReadOp>(type, uint64_t(source), wide(index).get());
  }
  /// `count` bits of a byte, from bit `shift` up, as an `i32`.
  static Scalar bits(int64_t source, Scalar byte, Scalar::Operand shift, int count) {
    mlir::Type i8 = mlir::IntegerType::get(byte.get().getContext(), 8);
    return (element(source, i8, byte).withoutSign() >> shift) & ((1 << count) - 1);
  }
  static Scalar wide(Scalar x) { return x.to(mlir::IntegerType::get(x.get().getContext(), 64)); }

  Scalar row, column, width;
};

struct Plane {
  mlir::Type element;
  int64_t rows = 1, columns = 1;
};

/// The parts of a `tenon.format`. What an expression gives is converted to the type that is due.
struct Format {
  /// The same name must always mean the same format.
  std::string name;
  std::vector<Plane> planes;
  algebra::Body decode;
  std::function<std::vector<Scalar>(const Place &)> read;
  int64_t codebook = 0;
  std::optional<algebra::Body> scale, encode;
};

/// Adds the format to `module`, unless it is there.
FormatOp declare(mlir::ModuleOp module, const Format &format);

/// The value of an integer without a sign.
inline Scalar number(Scalar code) {
  return code.make<mlir::arith::UIToFPOp>(mlir::Float32Type::get(code.get().getContext()),
                                          code.get());
}

} // namespace tenon::models
