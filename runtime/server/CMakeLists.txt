# Beast is header-only, so `tenon` still needs no shared library.
find_package(Boost 1.81 REQUIRED CONFIG)

add_library(tenon_server STATIC Engine.cpp Fields.cpp Http.cpp Replies.cpp Requests.cpp Server.cpp)
target_include_directories(tenon_server SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
target_link_libraries(tenon_server PUBLIC tenon_state tenon_text PRIVATE Boost::headers)
# Beast 1.81 uses what C++23 deprecates.
set_source_files_properties(Http.cpp PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)
