find_package(nlohmann_json REQUIRED)

add_library(tenon_base STATIC Error.cpp Sizes.cpp)
target_link_libraries(tenon_base PUBLIC nlohmann_json::nlohmann_json)

find_program(FLATC flatc REQUIRED)
add_custom_command(OUTPUT artifact/Artifact_generated.h
  COMMAND ${FLATC} --cpp --cpp-std c++17 --gen-object-api --scoped-enums -o artifact
    ${CMAKE_CURRENT_SOURCE_DIR}/artifact/Artifact.fbs
  DEPENDS artifact/Artifact.fbs)
add_library(tenon_schema INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/artifact/Artifact_generated.h)
add_dependencies(headers tenon_schema)

# Static, so that `tenon` runs on other distributions.
find_library(TENON_CRYPTO_LIBRARY libcrypto.a REQUIRED)
add_library(tenon_files STATIC Files.cpp Hash.cpp)
target_link_libraries(tenon_files PUBLIC tenon_base PRIVATE ${TENON_CRYPTO_LIBRARY})

add_library(tenon_artifact STATIC
  artifact/ArtifactFile.cpp artifact/Tensors.cpp artifact/TuningFile.cpp artifact/Validate.cpp)
target_link_libraries(tenon_artifact PUBLIC tenon_files tenon_schema)

add_library(tenon_checkpoint STATIC
  checkpoint/Checkpoint.cpp checkpoint/CheckpointWriter.cpp checkpoint/Fill.cpp checkpoint/Gguf.cpp
  checkpoint/QuantState.cpp checkpoint/Revision.cpp checkpoint/SafetensorsWriter.cpp checkpoint/Synth.cpp)
target_link_libraries(tenon_checkpoint PUBLIC tenon_artifact)

add_subdirectory(device)
add_subdirectory(text)

add_library(tenon_model STATIC
  model/CachePool.cpp model/Costs.cpp model/Drafts.cpp
  model/Evaluate.cpp model/Executor.cpp model/Generate.cpp model/Launches.cpp model/MemoryPlan.cpp
  model/Model.cpp model/Ports.cpp model/Profiler.cpp model/Scheduler.cpp model/Sequence.cpp
  model/Uploader.cpp model/Weights.cpp)
target_link_libraries(tenon_model PUBLIC tenon_checkpoint tenon_machine)

add_library(tenon_state STATIC state/StateFile.cpp state/StateFolder.cpp)
target_link_libraries(tenon_state PUBLIC tenon_model PRIVATE tenon_text)

# What is deployed needs only the C library of the machine that it is copied to.
add_library(tenon_portable INTERFACE)
target_link_options(tenon_portable INTERFACE -static-libstdc++ -static-libgcc LINKER:--gc-sections)

add_subdirectory(api)
add_subdirectory(server)
