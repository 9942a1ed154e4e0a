add_library(tenon_toy_kernels SHARED ToyKernels.cpp)
set_target_properties(tenon_toy_kernels PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(tenon_toy STATIC DeferredDevice.cpp Toy.cpp)
# Test bodies take long to optimize and no time to run.
target_compile_options(tenon_toy PUBLIC -O0)
target_compile_definitions(tenon_toy PRIVATE TOY_KERNELS="$<TARGET_FILE:tenon_toy_kernels>")
target_link_libraries(tenon_toy PUBLIC tenon_state tenon_text GTest::gmock GTest::gtest_main)
add_dependencies(tenon_toy tenon_toy_kernels)

add_executable(tenon-runtime-tests ApiTest.cpp FilesTest.cpp LoadTest.cpp ProgramTest.cpp
  SequenceTest.cpp)
set_target_properties(tenon-runtime-tests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(tenon-runtime-tests PRIVATE TENON_PROGRAM="$<TARGET_FILE:tenon>")
target_link_libraries(tenon-runtime-tests PRIVATE tenon_toy libtenon)
add_dependencies(tenon-runtime-tests tenon)
add_test(NAME runtime COMMAND tenon-runtime-tests)

# The Python tests run it too, on any machine that runs `tenon`.
add_executable(tenon-test-state StateTest.cpp)
target_link_libraries(tenon-test-state PRIVATE tenon_toy tenon_portable)
add_test(NAME state COMMAND tenon-test-state)
