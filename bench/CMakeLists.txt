add_executable(generate-logs generate.c)
target_link_libraries(generate-logs lake)

add_executable(load load.c)
target_link_libraries(load lake)

add_executable(cardinality cardinality.c)
target_link_libraries(cardinality lake)

add_executable(object-load object_load.c)
target_link_libraries(object-load lake)
