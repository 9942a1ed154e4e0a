tenon_mlir_library(tenon_algebra SOURCES Algebra.cpp Scalar.cpp LINK tenon_dialect)

tenon_tablegen(tenon_passes_ods Passes.td Passes.h.inc "-gen-pass-decls -name Model")
tenon_mlir_library(tenon_passes
  SOURCES CheckCore.cpp Decompose.cpp DecomposeFormats.cpp DecomposeLayers.cpp DecomposeStreams.cpp
    ExactNumerics.cpp InlineLayers.cpp Model.cpp Ownership.cpp RowDemand.cpp SpecializeSteps.cpp
  LINK tenon_algebra tenon_codegen
  DEPENDS tenon_passes_ods)
