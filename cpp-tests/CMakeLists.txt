find_package(GTest REQUIRED)
include(GoogleTest)
include(support/support.cmake)
include(HostCases.cmake)

add_executable(neograph_pg_residence programs/residence.cpp)
target_compile_options(neograph_pg_residence PRIVATE -O0 -Wall -Wextra)
target_link_libraries(neograph_pg_residence PRIVATE neograph_pg::store OpenSSL::SSL)

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(neograph_pg_tests ${test_sources})
# Parsing asio and gtest once, and not optimizing the tests, saves most of the build time.
set_target_properties(neograph_pg_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(host_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(neograph_pg_tests PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)
target_compile_definitions(
    neograph_pg_tests
    PRIVATE WHEEL_STORE_PY="${CMAKE_CURRENT_SOURCE_DIR}/wheel_store.py"
            RESIDENCE_PROGRAM="'$<TARGET_FILE:neograph_pg_residence>'"
            COMMAND_PROGRAM="'${cli_program}'")
target_include_directories(neograph_pg_tests SYSTEM PRIVATE "${host_folder}")
target_link_libraries(neograph_pg_tests PRIVATE neograph_pg_support GTest::gtest_main)

# These exercise the adapter. The others spend their time in the host's prebuilt libraries, which
# a sanitizer cannot see into, or assert on elapsed time.
set(sanitized "Admin.*:Claims.*:Coroutines.*:Errors.*:Exactness.*:Hooks.*:Lifetime.*:Model.*")
string(APPEND sanitized ":Jobs.*:Memory.*:StalledTransfer.*:Stats.*:Transfer.*")
set(discovery NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)
gtest_discover_tests(neograph_pg_tests TEST_FILTER "${sanitized}" ${discovery} LABELS sanitize)
gtest_discover_tests(neograph_pg_tests TEST_FILTER "-${sanitized}" ${discovery})
