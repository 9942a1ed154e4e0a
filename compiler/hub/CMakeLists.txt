find_package(CURL REQUIRED)

add_library(tenon_hub STATIC Http.cpp Hub.cpp ProgressBar.cpp)
target_link_libraries(tenon_hub PUBLIC tenon_base PRIVATE tenon_files CURL::libcurl)
