add_library(tenon_toy_kernels SHARED ToyKernels.cpp)
set_target_properties(tenon_toy_kernels PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(tenon-runtime-tests ApiTest.cpp DeferredDevice.cpp FilesTest.cpp LoadTest.cpp
  ProgramTest.cpp SequenceTest.cpp Toy.cpp)
set_target_properties(tenon-runtime-tests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# Test bodies take long to optimize and no time to run.
target_compile_options(tenon-runtime-tests PRIVATE -O0)
target_compile_definitions(tenon-runtime-tests PRIVATE
  TOY_KERNELS="$<TARGET_FILE:tenon_toy_kernels>" TENON_PROGRAM="$<TARGET_FILE:tenon>")
target_link_libraries(tenon-runtime-tests PRIVATE
  tenon_model tenon_text libtenon GTest::gmock GTest::gtest_main)
add_dependencies(tenon-runtime-tests tenon tenon_toy_kernels)
add_test(NAME runtime COMMAND tenon-runtime-tests)
