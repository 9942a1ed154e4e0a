add_library(libtenon SHARED Api.cpp)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(libtenon PROPERTIES
  OUTPUT_NAME tenon VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  PUBLIC_HEADER tenon.h LINK_DEPENDS ${exports})
target_compile_definitions(libtenon PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_include_directories(libtenon INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(libtenon PRIVATE tenon_state tenon_text tenon_portable)
target_link_options(libtenon PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
