add_executable(tenon-test-hub Driver.cpp)
target_link_libraries(tenon-test-hub PRIVATE tenon_hub)
