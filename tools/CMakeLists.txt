add_subdirectory(cli)

if(TENON_COMPILER)
  find_package(CLI11 REQUIRED)
  add_executable(tenon-compile tenon-compile.cpp)
  target_compile_definitions(tenon-compile PRIVATE TENON_VERSION="${PROJECT_VERSION}")
  target_link_libraries(tenon-compile PRIVATE tenon_driver CLI11::CLI11)

  add_executable(tenon-opt tenon-opt.cpp)
  target_link_libraries(tenon-opt PRIVATE tenon_backend tenon_passes)
endif()
