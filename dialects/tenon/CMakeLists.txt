tenon_tablegen(tenon_dialect_ods TenonOps.td
  TenonDialect.h.inc -gen-dialect-decls TenonDialect.cpp.inc -gen-dialect-defs
  TenonTypes.h.inc -gen-typedef-decls TenonTypes.cpp.inc -gen-typedef-defs
  TenonAttrs.h.inc -gen-attrdef-decls TenonAttrs.cpp.inc -gen-attrdef-defs
  TenonOps.h.inc -gen-op-decls TenonOps.cpp.inc -gen-op-defs)
