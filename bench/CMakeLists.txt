add_executable(tenon-bench-generate generate.c)
target_link_libraries(tenon-bench-generate PRIVATE libtenon)
