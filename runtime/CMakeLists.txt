find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(tenon_base INTERFACE)
target_link_libraries(tenon_base INTERFACE fmt::fmt-header-only nlohmann_json::nlohmann_json)

find_program(FLATC flatc REQUIRED)
add_custom_command(OUTPUT artifact/Artifact_generated.h
  COMMAND ${FLATC} --cpp --cpp-std c++17 --gen-object-api --scoped-enums -o artifact
    ${CMAKE_CURRENT_SOURCE_DIR}/artifact/Artifact.fbs
  DEPENDS artifact/Artifact.fbs)
add_library(tenon_schema INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/artifact/Artifact_generated.h)

add_subdirectory(text)
