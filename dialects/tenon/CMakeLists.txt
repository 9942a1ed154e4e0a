tenon_tablegen(tenon_dialect_ods TenonOps.td
  TenonDialect.h.inc -gen-dialect-decls TenonDialect.cpp.inc -gen-dialect-defs
  TenonEnums.h.inc -gen-enum-decls TenonEnums.cpp.inc -gen-enum-defs
  TenonTypes.h.inc -gen-typedef-decls TenonTypes.cpp.inc -gen-typedef-defs
  TenonAttrs.h.inc -gen-attrdef-decls TenonAttrs.cpp.inc -gen-attrdef-defs
  TenonOps.h.inc -gen-op-decls TenonOps.cpp.inc -gen-op-defs)

tenon_mlir_library(tenon_dialect
  SOURCES AnchorOps.cpp CacheOps.cpp Dialect.cpp LayerOps.cpp StorageOps.cpp StreamOps.cpp Verify.cpp
  DEPENDS tenon_dialect_ods)

# `ninja dialect-doc` brings docs/dialect.md up to date, and a test checks that it is.
tenon_tablegen(tenon_dialect_reference TenonOps.td dialect.md -gen-dialect-doc)
set_target_properties(tenon_dialect_reference PROPERTIES EXCLUDE_FROM_ALL OFF)
add_custom_target(dialect-doc
  COMMAND ${CMAKE_COMMAND} -E copy dialect.md ${PROJECT_SOURCE_DIR}/docs
  DEPENDS tenon_dialect_reference)
