add_subdirectory(tenon)
