#pragma once

#include "compiler/backend/tiling/Task.h"

namespace tenon::backend {

/// The `plan.weight` and `plan.constant` ops of a module, which all its programs share.
class Tables {
public:
  Tables(const Target &target, SymbolTable &symbols) : target(target), symbols(symbols) {}

  /// The name of the table for a weight, or for a constant.
  StringAttr nameOf(const BufferUse &use);

private:
  Operation *declareWeight(OpBuilder &builder, StringRef name, WeightOp weight,
                           const BufferUse &use);

  const Target &target;
  SymbolTable &symbols;
  DenseMap<std::tuple<Attribute, Type, int64_t, int64_t>, StringAttr> names;
  /// The pack kernel and its blocks for each type, storage and layout.
  DenseMap<std::tuple<Type, Attribute, Attribute, int64_t>, std::pair<StringAttr, int64_t>> packers;
};

/// The buffers of one program, made when first asked for.
class Buffers {
public:
  Buffers(plan::ProgramOp program, Tables &tables, const SymbolTable &symbols)
      : builder(OpBuilder::atBlockBegin(program.getBody())), program(program), tables(tables),
        symbols(symbols) {}

  /// Not for temporaries.
  Value find(const BufferUse &use);
  Value allocate(int64_t bytes, bool perRow);

private:
  Value bind(plan::Space space, StringRef name = "", int64_t plane = 0);
  Value findTensor(Value tensor);

  OpBuilder builder;
  plan::ProgramOp program;
  Tables &tables;
  const SymbolTable &symbols;
  DenseMap<std::tuple<plan::Space, StringRef, int64_t>, Value> bound;
  DenseMap<Value, Value> tensors;
  DenseMap<std::pair<Operation *, int64_t>, Value> staged;
  int64_t signalsGiven = 0;
};

} // namespace tenon::backend
