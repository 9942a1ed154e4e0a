cmake_minimum_required(VERSION 4.4)
project(Tenon VERSION 0.1.0 LANGUAGES C CXX)

option(TENON_COMPILER "Build the compiler, which needs MLIR" ON)
option(TENON_TESTS "Build the tests" ON)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Tenon needs GCC 16 or later, and this is ${CMAKE_CXX_COMPILER_VERSION}")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers)
include_directories(${PROJECT_SOURCE_DIR})
# Generated code is not ours to warn about.
include_directories(SYSTEM ${PROJECT_BINARY_DIR})

# All that clang-tidy needs built: the generated and the precompiled headers.
add_custom_target(headers)

add_subdirectory(runtime)
add_subdirectory(compiler/hub) # Needs no MLIR.
if(TENON_COMPILER)
  include(cmake/Mlir.cmake)
  add_subdirectory(dialects)
  add_subdirectory(codegen)
  add_subdirectory(compiler)
endif()
add_subdirectory(tools)
add_subdirectory(examples/c-api)
add_subdirectory(bench)
if(TENON_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
