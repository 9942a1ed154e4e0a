#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/IR/SymbolTable.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

namespace tenon::plan {

/// On a task: the fields of each `fb::Cost`, as an array of integers.
constexpr llvm::StringLiteral kCostsAttr = "plan.costs";
/// On a task: the keys that tuning knows its schedules by.
constexpr llvm::StringLiteral kSchedulesAttr = "plan.schedules";
/// On a program: as the fields of `fb::Program`. The choices are a dictionary for each key.
constexpr llvm::StringLiteral kCandidateAttr = "plan.candidate";
constexpr llvm::StringLiteral kChoicesAttr = "plan.choices";

} // namespace tenon::plan

#include "dialects/plan/PlanDialect.h.inc"
#include "dialects/plan/PlanEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/plan/PlanTypes.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/plan/PlanAttrs.h.inc"
#define GET_OP_CLASSES
#include "dialects/plan/PlanOps.h.inc"
