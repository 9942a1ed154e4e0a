tenon_tablegen(plan_dialect_ods PlanOps.td
  PlanDialect.h.inc -gen-dialect-decls PlanDialect.cpp.inc -gen-dialect-defs
  PlanTypes.h.inc -gen-typedef-decls PlanTypes.cpp.inc -gen-typedef-defs
  PlanAttrs.h.inc -gen-attrdef-decls PlanAttrs.cpp.inc -gen-attrdef-defs
  PlanEnums.h.inc -gen-enum-decls PlanEnums.cpp.inc -gen-enum-defs
  PlanOps.h.inc -gen-op-decls PlanOps.cpp.inc -gen-op-defs)
tenon_mlir_library(plan_dialect SOURCES Plan.cpp DEPENDS plan_dialect_ods)
