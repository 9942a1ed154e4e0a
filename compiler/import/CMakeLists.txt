tenon_mlir_library(tenon_sources SOURCES Pages.cpp Sources.cpp LINK tenon_dialect tenon_base tenon_schema)

tenon_mlir_library(tenon_import
  SOURCES Config.cpp Formats.cpp ModelBuilder.cpp ModelStorage.cpp Rotary.cpp
  LINK tenon_algebra tenon_checkpoint)
