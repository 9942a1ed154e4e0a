# Finds MLIR and defines how the compiler's libraries are built.
find_package(MLIR 22.1 REQUIRED CONFIG)

add_library(tenon_mlir INTERFACE)
target_include_directories(tenon_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_link_libraries(tenon_mlir INTERFACE MLIR LLVM)
# MLIR's headers need inlining. Optimizing any further only slows the build.
target_compile_options(tenon_mlir INTERFACE -O1
  $<$<CXX_COMPILER_ID:Clang>:-fpch-instantiate-templates>)

file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
add_library(tenon_precompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(tenon_precompiled PRIVATE tenon_mlir)
target_precompile_headers(tenon_precompiled PRIVATE
  <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/Linalg/IR/Linalg.h> <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/MemRef/IR/MemRef.h> <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Tensor/IR/Tensor.h> <mlir/Dialect/Vector/IR/VectorOps.h>
  <mlir/IR/DialectImplementation.h> <mlir/Pass/Pass.h> <mlir/Pass/PassManager.h>
  <llvm/ADT/TypeSwitch.h> dialects/Formatters.h)
add_dependencies(headers tenon_precompiled)

# tenon_mlir_library(NAME SOURCES ... [LINK ...] [DEPENDS ...])
function(tenon_mlir_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK;DEPENDS" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC tenon_mlir ${ARG_LINK})
  target_precompile_headers(${name} REUSE_FROM tenon_precompiled)
  if(ARG_DEPENDS)
    add_dependencies(${name} ${ARG_DEPENDS})
  endif()
endfunction()

# tenon_tablegen(TARGET FILE.td OUTPUT "FLAGS" [OUTPUT "FLAGS" ...])
function(tenon_tablegen target source)
  set(outputs)
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${output})
    add_custom_command(OUTPUT ${output}
      COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${flags} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
        -I ${PROJECT_SOURCE_DIR} -I ${LLVM_INCLUDE_DIRS} --write-if-changed
        -o ${output} -d ${output}.d
      DEPENDS ${source} DEPFILE ${output}.d)
    list(APPEND outputs ${output})
  endwhile()
  add_custom_target(${target} DEPENDS ${outputs})
  add_dependencies(headers ${target})
endfunction()
