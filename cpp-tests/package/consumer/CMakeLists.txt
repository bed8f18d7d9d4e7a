# A user's project. ../run copies it out of the checkout and builds it in each of the ways below.
cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES CXX)

if(HOST_SUBDIRECTORY)
    add_subdirectory("${HOST_SUBDIRECTORY}" host)
endif()

if(STORE_SUBDIRECTORY)
    add_subdirectory("${STORE_SUBDIRECTORY}" store)
elseif(STORE_REPOSITORY)
    include(FetchContent)
    # SYSTEM must not let the host's header win. CMake 3.25.1 misreads it after GIT_TAG.
    FetchContent_Declare(NeoGraphPg SYSTEM GIT_REPOSITORY "${STORE_REPOSITORY}" GIT_TAG main)
    FetchContent_MakeAvailable(NeoGraphPg)
else()
    find_package(NeoGraphPg 0.1 CONFIG REQUIRED)
endif()

add_executable(core_first main.cpp)
target_link_libraries(core_first PRIVATE neograph::core neograph_pg::store)

add_executable(store_first main.cpp)
target_link_libraries(store_first PRIVATE neograph_pg::store neograph::core)

# A mix-up: this library forgot the store, so it is compiled against the host's header.
add_library(hosts_header OBJECT EXCLUDE_FROM_ALL mixed_up.cpp)
target_link_libraries(hosts_header PRIVATE neograph::core)
add_executable(mixed_up EXCLUDE_FROM_ALL $<TARGET_OBJECTS:hosts_header>)
target_link_libraries(mixed_up PRIVATE neograph_pg::store)
set_target_properties(mixed_up PROPERTIES LINKER_LANGUAGE CXX)
