tenon_mlir_library(tenon_sources SOURCES Pages.cpp Sources.cpp LINK tenon_dialect tenon_artifact)

tenon_mlir_library(tenon_import
  SOURCES Config.cpp Format.cpp Formats.cpp GgufConfig.cpp GgufFormats.cpp GgufTokenizer.cpp
    GgufWeights.cpp ModelBuilder.cpp ModelStorage.cpp Quantization.cpp Rotary.cpp
    SafetensorsWeights.cpp
  LINK tenon_algebra tenon_checkpoint tenon_sources tenon_text)
