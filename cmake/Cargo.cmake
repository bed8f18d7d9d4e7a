# Builds the Rust side. Cargo runs in every build and decides for itself what is out of date.

include("${CMAKE_CURRENT_LIST_DIR}/RustArchive.cmake")

find_program(NEOGRAPH_PG_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT NEOGRAPH_PG_CARGO)
    message(FATAL_ERROR "neograph-pg needs Rust, and `cargo` is not on PATH.")
endif()

set(default_target_dir "$ENV{NEOGRAPH_PG_CARGO_TARGET_DIR}")
if(NOT default_target_dir)
    set(default_target_dir "${PROJECT_BINARY_DIR}/cargo")
endif()
set(NEOGRAPH_PG_CARGO_TARGET_DIR "${default_target_dir}"
    CACHE PATH "Cargo's target folder. Builds that share one compile the dependencies once")

# The crate compiles the bridge's C++ half, which must agree with the adapter on the standard
# library. Other flags stay behind: -flto or -Werror would break it.
separate_arguments(abi_flags UNIX_COMMAND "${CMAKE_CXX_FLAGS}")
list(FILTER abi_flags INCLUDE REGEX "^(-stdlib=|-D_GLIBCXX_(USE_CXX11_ABI|DEBUG))")
list(JOIN abi_flags " " abi_flags)

# Make names its job server in MAKEFLAGS but does not hand it to a custom command.
set(cargo "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS --unset=MFLAGS "CXX=${CMAKE_CXX_COMPILER}"
          "CXXFLAGS=${abi_flags}" "CARGO_TARGET_DIR=${NEOGRAPH_PG_CARGO_TARGET_DIR}"
          "${NEOGRAPH_PG_CARGO}")
set(cargo_flags --release --locked)

# Cargo's results are copied here, where another build that shares its folder cannot change them.
set(rust_output "${PROJECT_BINARY_DIR}/rust")
set(rust_archive "${rust_output}/libneograph_pg_rust.a")
set(cli_program "${PROJECT_BINARY_DIR}/neograph-pg")

# For install rules. CMake 4.5 warns unless it is told which target makes such a file.
if(CMAKE_VERSION VERSION_GREATER_EQUAL 4.5)
    set(rust_archive_maker BUILD_DEPENDS neograph_pg_cargo)
    set(cli_program_maker BUILD_DEPENDS neograph_pg_cli)
endif()

# Builds neograph_pg::rust before `store`, and gives `store` the bridge's headers.
function(neograph_pg_add_rust_archive store)
    set(copy COMMAND "${CMAKE_COMMAND}" -E copy_if_different)
    set(copies ${copy} "${NEOGRAPH_PG_CARGO_TARGET_DIR}/release/libneograph_pg.a" "${rust_archive}")
    set(outputs "${rust_archive}")
    foreach(header IN ITEMS neograph-pg/src/bridge/ffi.rs.h neograph-pg/src/bridge/types.rs.h
                            rust/cxx.h)
        list(APPEND copies ${copy} "${NEOGRAPH_PG_CARGO_TARGET_DIR}/cxxbridge/${header}"
             "${rust_output}/${header}")
        list(APPEND outputs "${rust_output}/${header}")
    endforeach()
    add_custom_target(
        neograph_pg_cargo
        COMMAND ${cargo} rustc ${cargo_flags} --lib --no-default-features --features bridge
                --crate-type staticlib ${copies}
        BYPRODUCTS ${outputs}
        WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
        COMMENT "Building the Rust store"
        USES_TERMINAL VERBATIM)
    neograph_pg_import_rust_archive(${store} "${rust_archive}")
    add_dependencies(${store} neograph_pg_cargo)
    target_include_directories(${store} SYSTEM PRIVATE "${rust_output}")
endfunction()

# Keeps the Rust archive's and the bridge's symbols inside the shared library `target`.
function(neograph_pg_hide_rust target)
    set(version_script "${PROJECT_SOURCE_DIR}/cmake/private-symbols.map")
    target_link_options(
        ${target} PRIVATE "LINKER:--exclude-libs,libneograph_pg_rust.a"
        "LINKER:--version-script,${version_script}" "LINKER:--gc-sections")
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${version_script}")
endfunction()

# Builds the command. Cargo keeps each feature set's results apart, and locks its folder.
function(neograph_pg_add_cli)
    add_custom_target(
        neograph_pg_cli ALL
        COMMAND ${cargo} build ${cargo_flags} --bin neograph-pg
        COMMAND "${CMAKE_COMMAND}" -E copy_if_different
                "${NEOGRAPH_PG_CARGO_TARGET_DIR}/release/neograph-pg" "${cli_program}"
        BYPRODUCTS "${cli_program}"
        WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
        COMMENT "Building the neograph-pg command"
        USES_TERMINAL VERBATIM)
endfunction()
