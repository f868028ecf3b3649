# The same targets go into the fuzzer, or into a test that runs their seeds.
file(GLOB TARGETS CONFIGURE_DEPENDS fuzz_*.c)
add_library(fuzz_targets OBJECT targets.c ${TARGETS})
target_link_libraries(fuzz_targets PUBLIC lake)

if(STREAMLAKE_FUZZ)
    add_executable(fuzzer libfuzzer.c)
    target_link_libraries(fuzzer fuzz_targets)
    target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
    add_executable(test_seeds test_seeds.c)
    target_link_libraries(test_seeds fuzz_targets PkgConfig::CMOCKA)
    add_test(NAME test_seeds COMMAND test_seeds)
endif()
