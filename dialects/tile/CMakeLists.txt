tenon_tablegen(tile_dialect_ods TileOps.td
  TileDialect.h.inc -gen-dialect-decls TileDialect.cpp.inc -gen-dialect-defs
  TileTypes.h.inc -gen-typedef-decls TileTypes.cpp.inc -gen-typedef-defs
  TileOps.h.inc -gen-op-decls TileOps.cpp.inc -gen-op-defs)
tenon_mlir_library(tile_dialect SOURCES Tile.cpp DEPENDS tile_dialect_ods)
