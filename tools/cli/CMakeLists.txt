find_package(CLI11 REQUIRED)

add_executable(tenon Bench.cpp Compiler.cpp Console.cpp Inputs.cpp Inspect.cpp Main.cpp Profile.cpp
  Run.cpp Score.cpp Synth.cpp Tokenize.cpp Tune.cpp Workload.cpp)
target_compile_definitions(tenon PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(tenon PRIVATE tenon_model tenon_text tenon_portable CLI11::CLI11)
