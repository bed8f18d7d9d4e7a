# What the tests and the benchmark share. Either can be built without the other.
include_guard(GLOBAL)

find_package(PostgreSQL REQUIRED)
get_filename_component(support_parent "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)

# A target of its own, so that neograph_pg::store's header does not hide the host's.
add_library(neograph_pg_original STATIC "${CMAKE_CURRENT_LIST_DIR}/original.cpp")
target_include_directories(neograph_pg_original PRIVATE "${support_parent}")
target_compile_features(neograph_pg_original PRIVATE cxx_std_20)
target_link_libraries(neograph_pg_original PRIVATE neograph::postgres neograph::core)

add_library(neograph_pg_support STATIC
    "${CMAKE_CURRENT_LIST_DIR}/coprocess.cpp"
    "${CMAKE_CURRENT_LIST_DIR}/database.cpp"
    "${CMAKE_CURRENT_LIST_DIR}/graph.cpp")
target_include_directories(neograph_pg_support PUBLIC "${support_parent}")
target_compile_features(neograph_pg_support PUBLIC cxx_std_20)
target_link_libraries(neograph_pg_support
    PUBLIC neograph_pg::store neograph::core PostgreSQL::PostgreSQL
    PRIVATE neograph_pg_original)
