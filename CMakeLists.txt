# docs/building.md describes the options and the three ways to use this project.
cmake_minimum_required(VERSION 3.25)

file(STRINGS Cargo.toml crate_version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" crate_version "${crate_version}")
project(NeoGraphPg VERSION ${crate_version} LANGUAGES CXX)

option(NEOGRAPH_PG_BUILD_CLI "Build the neograph-pg command" ${PROJECT_IS_TOP_LEVEL})
option(NEOGRAPH_PG_BUILD_EXAMPLES "Build the demo" OFF)
option(NEOGRAPH_PG_BUILD_TESTS "Build the C++ tests, which need gtest" OFF)
option(NEOGRAPH_PG_BUILD_BENCH "Build the benchmark" OFF)
option(NEOGRAPH_PG_BUILD_PYTHON "Build the Python module. pip sets this" OFF)
option(NEOGRAPH_PG_INSTALL "Generate install rules" ${PROJECT_IS_TOP_LEVEL})
set(NEOGRAPH_PG_SANITIZE "" CACHE STRING "A -fsanitize= list for the adapter and all that links it")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
    message(FATAL_ERROR "neograph-pg supports Linux only, and this is ${CMAKE_SYSTEM_NAME}.")
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

find_package(Threads REQUIRED)
find_package(OpenSSL REQUIRED)

include(cmake/Host.cmake)
include(cmake/PinnedHost.cmake)
include(cmake/Cargo.cmake)

# The tests and the benchmark compare this store with the pinned release's own.
if(NEOGRAPH_PG_BUILD_TESTS OR NEOGRAPH_PG_BUILD_BENCH)
    neograph_pg_use_pinned_host()
    neograph_pg_import_original_store()
elseif(NEOGRAPH_PG_BUILD_PYTHON)
    neograph_pg_use_pinned_host()
else()
    neograph_pg_find_users_host()
    if(NOT TARGET neograph::core)
        neograph_pg_use_pinned_host()
    endif()
endif()
neograph_pg_inspect_host(host_fingerprint host_problem)
if(host_problem)
    message(FATAL_ERROR "${host_problem}")
endif()

file(GLOB adapter_sources CONFIGURE_DEPENDS src/cpp/*.cpp)
add_library(neograph_pg_store ${adapter_sources})
add_library(neograph_pg::store ALIAS neograph_pg_store)
set_target_properties(
    neograph_pg_store
    PROPERTIES EXPORT_NAME store
               POSITION_INDEPENDENT_CODE ON
               # asio is parsed once.
               UNITY_BUILD ON
               UNITY_BUILD_BATCH_SIZE 0
               VERSION ${PROJECT_VERSION}
               SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(neograph_pg_store PUBLIC cxx_std_20)
target_compile_definitions(neograph_pg_store PUBLIC ${neograph_pg_host_definitions})
target_compile_options(neograph_pg_store PRIVATE -Wall -Wextra)
target_include_directories(
    neograph_pg_store
    PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
    PRIVATE src/cpp)

# An installed package looks for the host and imports the archive by itself, so neither is exported.
neograph_pg_add_rust_archive(neograph_pg_store)
target_link_libraries(
    neograph_pg_store
    PUBLIC $<BUILD_INTERFACE:neograph::core>
    PRIVATE $<BUILD_INTERFACE:neograph_pg::rust>)
neograph_pg_put_header_first(neograph_pg_store)

if(BUILD_SHARED_LIBS)
    neograph_pg_hide_rust(neograph_pg_store)
endif()

if(NEOGRAPH_PG_SANITIZE)
    target_compile_options(
        neograph_pg_store PUBLIC -fsanitize=${NEOGRAPH_PG_SANITIZE} -fno-sanitize-recover=all
                                 -fno-omit-frame-pointer)
    target_link_options(neograph_pg_store PUBLIC -fsanitize=${NEOGRAPH_PG_SANITIZE})
endif()

if(NEOGRAPH_PG_BUILD_CLI)
    neograph_pg_add_cli()
endif()
if(NEOGRAPH_PG_BUILD_PYTHON)
    include(cmake/Python.cmake)
endif()
if(NEOGRAPH_PG_INSTALL)
    include(cmake/Install.cmake)
endif()
if(NEOGRAPH_PG_BUILD_EXAMPLES)
    add_subdirectory(examples)
endif()
if(NEOGRAPH_PG_BUILD_TESTS)
    enable_testing()
    add_subdirectory(cpp-tests)
endif()
if(NEOGRAPH_PG_BUILD_BENCH)
    add_subdirectory(bench)
endif()
