cmake_minimum_required(VERSION 3.25)
project(lance-commitd VERSION 0.1.0 LANGUAGES C)

option(COMMITD_WERROR "Treat warnings as errors" OFF)
option(COMMITD_TESTS "Build the unit tests" OFF)
set(COMMITD_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Assertions guard tables, so every build keeps them.
string(REPLACE "-DNDEBUG" "" CMAKE_C_FLAGS_RELWITHDEBINFO "${CMAKE_C_FLAGS_RELWITHDEBINFO}")
string(REPLACE "-DNDEBUG" "" CMAKE_C_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")

add_compile_definitions(_GNU_SOURCE COMMITD_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wvla)
if(COMMITD_WERROR)
  add_compile_options(-Werror)
endif()
if(COMMITD_SANITIZE)
  add_compile_options(-fsanitize=${COMMITD_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${COMMITD_SANITIZE})
endif()
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR})
find_package(Threads REQUIRED)
include(deploy/libraries.cmake)

file(GLOB proto_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} proto/*.proto)
list(TRANSFORM proto_files REPLACE "\\.proto$" ".pb-c.c" OUTPUT_VARIABLE proto_sources)
list(TRANSFORM proto_sources PREPEND ${PROJECT_BINARY_DIR}/)
add_custom_command(
  OUTPUT ${proto_sources}
  COMMAND ${PROTOC_C} --c_out=${PROJECT_BINARY_DIR} ${proto_files}
  DEPENDS ${proto_files}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_library(proto STATIC ${proto_sources})
target_link_libraries(proto PUBLIC protobuf-c)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS core/*.c)
add_library(core STATIC ${core_sources})
target_link_libraries(core PUBLIC proto roaring z zstd)
add_custom_command(
  TARGET core POST_BUILD
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:core>
          -P ${PROJECT_SOURCE_DIR}/core/check_purity.cmake
  VERBATIM)

file(GLOB api_sources CONFIGURE_DEPENDS api/*.c)
add_library(api STATIC ${api_sources})
target_link_libraries(api PUBLIC core jansson crypto)

# Files that the daemon serves from its own binary: see server/embedded.h.
file(GLOB embedded_files CONFIGURE_DEPENDS LIST_DIRECTORIES false RELATIVE ${PROJECT_SOURCE_DIR}
     api/openapi.yaml api/console/*)
add_custom_command(
  OUTPUT ${PROJECT_BINARY_DIR}/embedded_files.c
  COMMAND ${CMAKE_COMMAND} "-DFILES=${embedded_files}"
          -DOUTPUT=${PROJECT_BINARY_DIR}/embedded_files.c -P server/embed.cmake
  DEPENDS ${embedded_files} server/embed.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  VERBATIM)

file(GLOB_RECURSE server_sources CONFIGURE_DEPENDS server/*.c)
list(FILTER server_sources EXCLUDE REGEX "server/cli/main\\.c$")
add_library(server STATIC ${server_sources} ${PROJECT_BINARY_DIR}/embedded_files.c)
target_link_libraries(server PUBLIC api h2o uv curl cjose expat ssl crypto Threads::Threads)
add_custom_command(
  TARGET server POST_BUILD
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
          -P ${PROJECT_SOURCE_DIR}/server/check_includes.cmake
  VERBATIM)

add_executable(lance-commitd server/cli/main.c)
target_link_libraries(lance-commitd server)
include(deploy/package.cmake)

if(COMMITD_TESTS)
  enable_testing()
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)
  file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/*_test.c)
  foreach(source ${unit_tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source} tests/unit/main.c)
    target_link_libraries(${name} server PkgConfig::CHECK)
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
  add_test(NAME memory_store_test COMMAND store_test)
  set_tests_properties(memory_store_test PROPERTIES ENVIRONMENT STORE_TEST_WAREHOUSE=memory)

  include(tests/fuzz/fuzz.cmake)
  include(tests/simulation/simulation.cmake)
  add_executable(bench_load tests/bench/load.c)
  add_executable(bench_bare_disk tests/bench/bare_disk.c server/store/disk/disk_sync.c)
  target_link_libraries(bench_bare_disk Threads::Threads)

  # Only Valgrind sees errors inside the packaged CRoaring, and it cannot run a sanitized program.
  find_program(VALGRIND valgrind REQUIRED)
  add_executable(rowset_valgrind tests/unit/rowset_test.c tests/unit/main.c core/format/rowset.c
                                 core/base/arena.c core/base/bytes.c core/base/error.c)
  target_compile_options(rowset_valgrind PRIVATE -fno-sanitize=all -gdwarf-4)
  target_link_options(rowset_valgrind PRIVATE -fno-sanitize=all)
  target_link_libraries(rowset_valgrind roaring PkgConfig::CHECK)
  add_test(NAME rowset_valgrind COMMAND ${VALGRIND} --quiet --error-exitcode=1
                                        $<TARGET_FILE:rowset_valgrind>)
  set_tests_properties(rowset_valgrind PROPERTIES ENVIRONMENT CK_FORK=no)

  # The integration tests preload it into the daemon, ahead of any sanitizer.
  add_library(disk_faults MODULE tests/integration/support/disk_faults.c)
  target_compile_options(disk_faults PRIVATE -fno-sanitize=all)
  target_link_options(disk_faults PRIVATE -fno-sanitize=all)
endif()
