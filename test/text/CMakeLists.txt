add_executable(tenon-test-text Driver.cpp)
target_link_libraries(tenon-test-text PRIVATE tenon_text tenon_files)
