add_subdirectory(passes)
add_subdirectory(import)
add_subdirectory(models)
add_subdirectory(backend)

tenon_mlir_library(tenon_driver
  SOURCES Driver.cpp DriverInput.cpp DriverInterface.cpp Quantize.cpp
  LINK tenon_backend tenon_hub tenon_machine tenon_model tenon_models tenon_passes tenon_sources
    tenon_text)
set_source_files_properties(Driver.cpp PROPERTIES
  COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")
