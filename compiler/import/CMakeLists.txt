tenon_mlir_library(tenon_sources SOURCES Sources.cpp LINK tenon_dialect tenon_base tenon_schema)
