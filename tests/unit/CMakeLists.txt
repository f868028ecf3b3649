# Each test_*.c is a program. The other files are what they share.
file(GLOB TESTS CONFIGURE_DEPENDS test_*.c)
file(GLOB SUPPORT CONFIGURE_DEPENDS *.c)
list(FILTER SUPPORT EXCLUDE REGEX "/test_[^/]*$")
add_library(test_support STATIC ${SUPPORT})
target_link_libraries(test_support PUBLIC lake PkgConfig::CMOCKA)
set(TEST_PYTHON ${PROJECT_SOURCE_DIR}/.env/test/bin/python CACHE FILEPATH "With PostgreSQL beside it")

foreach(source ${TESTS})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} test_support)
    if(name MATCHES "^test_(meta|postgres)$")
        add_test(NAME ${name} COMMAND ${TEST_PYTHON} ${PROJECT_SOURCE_DIR}/tests/postgres.py
            $<TARGET_FILE:${name}>)
    else()
        add_test(NAME ${name} COMMAND ${name})
    endif()
    # Otherwise ASan cannot see into Arrow's buffers.
    set_tests_properties(${name} PROPERTIES ENVIRONMENT ARROW_DEFAULT_MEMORY_POOL=system)
endforeach()
