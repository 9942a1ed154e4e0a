find_package(GTest REQUIRED)

add_subdirectory(hub)
add_subdirectory(text)
add_subdirectory(runtime)
