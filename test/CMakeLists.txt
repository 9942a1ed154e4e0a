find_package(GTest REQUIRED)

add_subdirectory(hub)
add_subdirectory(text)
add_subdirectory(runtime)

if(TENON_COMPILER)
  add_test(NAME lit COMMAND ${LLVM_TOOLS_BINARY_DIR}/lit -sv ${CMAKE_CURRENT_SOURCE_DIR}
    -Dbuild=${PROJECT_BINARY_DIR} -Dllvm_tools=${LLVM_TOOLS_BINARY_DIR})
  add_test(NAME dialect-doc-is-current COMMAND diff -u
    ${PROJECT_SOURCE_DIR}/docs/dialect.md ${PROJECT_BINARY_DIR}/dialects/tenon/dialect.md)
endif()
