# The extension module of the Python package. pip builds it, as pyproject.toml says.

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

# Two modules share types only if pybind11 gives them the same tag, so ours takes the engine's.
file(GLOB engine_module "${NEOGRAPH_PG_HOST_DIR}/neograph_engine/_neograph.*.so")
file(STRINGS "${engine_module}" engine_tag REGEX "^__pybind11_internals_" LIMIT_COUNT 1)
if(NOT engine_tag MATCHES "_v[0-9]+(_[a-z]+)_libstdcpp(_cxxabi[0-9]+)__$")
    message(FATAL_ERROR "The pybind11 tag of ${engine_module} is not understood: ${engine_tag}")
endif()
set(tag_parts PYBIND11_COMPILER_TYPE="${CMAKE_MATCH_1}" PYBIND11_BUILD_ABI="${CMAKE_MATCH_2}")

file(GLOB module_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/python/*.cpp")
python_add_library(neograph_pg_python MODULE WITH_SOABI ${module_sources})
# The engine's libraries are loaded already when this one is, so it needs no search path.
set_target_properties(
    neograph_pg_python
    PROPERTIES OUTPUT_NAME _native
               UNITY_BUILD ON
               CXX_VISIBILITY_PRESET hidden)
target_compile_definitions(neograph_pg_python PRIVATE ${tag_parts})
target_compile_options(neograph_pg_python PRIVATE -O1 -Wall -Wextra)
# It passes JSON straight to the bridge, so it sees the adapter's private headers.
target_include_directories(neograph_pg_python PRIVATE "${PROJECT_SOURCE_DIR}/src/cpp")
target_include_directories(neograph_pg_python SYSTEM PRIVATE "${rust_output}")
add_dependencies(neograph_pg_python neograph_pg_cargo)
target_link_libraries(neograph_pg_python PRIVATE neograph_pg::store pybind11::headers)
neograph_pg_hide_rust(neograph_pg_python)

file(CONFIGURE OUTPUT engine-version CONTENT "${NEOGRAPH_PG_HOST_VERSION}")
install(TARGETS neograph_pg_python DESTINATION neograph_pg)
install(FILES "${PROJECT_BINARY_DIR}/engine-version" DESTINATION neograph_pg)
install(PROGRAMS "${cli_program}" DESTINATION "${SKBUILD_SCRIPTS_DIR}" ${cli_program_maker})
