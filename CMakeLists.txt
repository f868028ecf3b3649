cmake_minimum_required(VERSION 3.25)
project(streamlake C CXX)

set(CMAKE_C_STANDARD 17)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # clang-tidy cannot read its flags
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
option(STREAMLAKE_SANITIZE "Build the C tests, and everything under ASan and UBSan" OFF)
option(STREAMLAKE_FUZZ "With STREAMLAKE_SANITIZE and clang, build the fuzzer too" OFF)

find_package(Threads REQUIRED)
find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)
find_package(Snappy REQUIRED)
find_package(PkgConfig REQUIRED)
set(MODULES adbc-driver-manager expat fuse3 jansson libcrypto libcurl libedit libisal liblz4
    libmicrohttpd libpq libssl libuv libxxhash libzstd rdkafka simdjson zlib)
pkg_check_modules(LIBS REQUIRED IMPORTED_TARGET ${MODULES})
pkg_check_modules(PROTOBUF REQUIRED protobuf)
find_library(ICONV iconv REQUIRED)
find_library(LMDB lmdb REQUIRED)
find_library(UNISTRING unistring REQUIRED)
find_library(DUCKDB duckdb REQUIRED)
file(GLOB HTTPFS_FOLDERS "${CMAKE_PREFIX_PATH}/duckdb/extensions/*/*")
find_file(DUCKDB_HTTPFS httpfs.duckdb_extension HINTS ${HTTPFS_FOLDERS} REQUIRED)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow=local -Wno-missing-field-initializers -Wno-format-truncation)
add_compile_options(-fPIC -fno-semantic-interposition)
add_link_options(-Wl,--as-needed)
if(STREAMLAKE_SANITIZE)
    add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
    add_link_options(-fsanitize=address,undefined)
    if(STREAMLAKE_FUZZ)
        add_compile_options(-fsanitize=fuzzer-no-link)
    endif()
else()
    # Conversion spends its time in these.
    set_source_files_properties(src/convert/match.c src/convert/rebuild.c src/format/column.c
        src/convert/recipe_encode.c src/convert/wire_split.c src/format/wire_reader.c
        src/format/parquet_reader.cc src/format/parquet_writer.cc PROPERTIES COMPILE_OPTIONS -O3)
endif()

# Training gives the same weights on every machine only if no multiplication and addition are fused.
set_source_files_properties(src/brain/activity.c src/brain/agent.c src/brain/network.c
    src/brain/simulator.c src/brain/training.c PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS src/*.c src/*.cc)
list(FILTER SOURCES EXCLUDE REGEX "src/cli/main.c$")
file(GLOB ADAPTERS CONFIGURE_DEPENDS src/format/parquet_*.cc src/format/proto_schema.cc
    src/format/table_writer.cc)
list(REMOVE_ITEM SOURCES ${ADAPTERS})
add_library(lake STATIC ${SOURCES})
target_include_directories(lake PUBLIC src)
target_link_libraries(lake PUBLIC PkgConfig::LIBS Snappy::snappy ${ICONV} ${LMDB} ${UNISTRING}
    Threads::Threads m)

# See src/format/adapters.h. The library has its own copy of what it calls in `lake`.
add_library(adapters MODULE ${ADAPTERS})
set_target_properties(adapters PROPERTIES OUTPUT_NAME streamlake-adapters)
target_link_libraries(adapters lake Parquet::parquet_shared Arrow::arrow_shared
    ${PROTOBUF_LINK_LIBRARIES})
target_link_options(adapters PRIVATE -Wl,--exclude-libs,ALL)
set_source_files_properties(src/format/adapters.c PROPERTIES COMPILE_DEFINITIONS
    "ADAPTERS_LIBRARY=\"${PROJECT_BINARY_DIR}/libstreamlake-adapters.so\"")
set_source_files_properties(src/sql/duckdb.c PROPERTIES COMPILE_DEFINITIONS
    "DUCKDB_LIBRARY=\"${DUCKDB}\";DUCKDB_HTTPFS=\"${DUCKDB_HTTPFS}\"")
include(src/access/console/embed.cmake)

add_executable(streamlake src/cli/main.c)
target_link_libraries(streamlake lake)

add_executable(relocate packaging/relocate.c)
target_link_libraries(relocate lake)

add_subdirectory(bench)
if(STREAMLAKE_SANITIZE)
    pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
    enable_testing()
    add_subdirectory(tests/unit)
    add_subdirectory(tests/fuzz)
endif()
