add_executable(generate-logs generate.c session_logs.c)
target_link_libraries(generate-logs lake)
