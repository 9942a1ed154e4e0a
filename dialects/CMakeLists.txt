add_subdirectory(tenon)
add_subdirectory(tile)
add_subdirectory(plan)
