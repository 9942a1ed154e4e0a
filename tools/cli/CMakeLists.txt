find_package(CLI11 REQUIRED)

add_executable(tenon Bench.cpp Compiler.cpp Console.cpp Converse.cpp Inputs.cpp Inspect.cpp Main.cpp
  Profile.cpp Run.cpp Score.cpp Serve.cpp Synth.cpp Tokenize.cpp Tune.cpp Workload.cpp)
target_compile_definitions(tenon PRIVATE TENON_VERSION="${PROJECT_VERSION}")
# The line editor and all that it needs are static, like the rest.
target_link_libraries(tenon PRIVATE tenon_server tenon_portable CLI11::CLI11
  libedit.a libtinfo.a libbsd.a libmd.a)
