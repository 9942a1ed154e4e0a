add_executable(tenon-example-chat chat.c)
target_link_libraries(tenon-example-chat PRIVATE libtenon)
