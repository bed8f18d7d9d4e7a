include(../cpp-tests/support/support.cmake)

add_executable(neograph_pg_bench
    concurrent.cpp data.cpp delay_proxy.cpp main.cpp options.cpp results.cpp rows.cpp
    sequential.cpp trial.cpp)
# Parsing asio once, and not for each file, saves most of the build time.
set_target_properties(neograph_pg_bench PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(
    neograph_pg_bench PRIVATE PEERS_PY="${CMAKE_CURRENT_SOURCE_DIR}/peers.py")
target_compile_options(neograph_pg_bench PRIVATE -Wall -Wextra)
target_link_libraries(neograph_pg_bench PRIVATE neograph_pg_support)

add_executable(neograph_pg_fill data.cpp fill.cpp)
set_target_properties(neograph_pg_fill PROPERTIES UNITY_BUILD ON)
target_compile_options(neograph_pg_fill PRIVATE -Wall -Wextra)
target_link_libraries(neograph_pg_fill PRIVATE neograph_pg::store neograph::core)
