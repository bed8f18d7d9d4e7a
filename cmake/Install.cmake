# Install rules. Every path in the package is relative, so the prefix can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/NeoGraphPg")
set(private_dir "${CMAKE_INSTALL_LIBDIR}/neograph-pg")
# Straight under include/, our header would overwrite that of a NeoGraph in the same prefix.
set(header_dir "${CMAKE_INSTALL_INCLUDEDIR}/neograph-pg")

install(TARGETS neograph_pg_store EXPORT NeoGraphPgTargets INCLUDES DESTINATION "${header_dir}")
install(EXPORT NeoGraphPgTargets NAMESPACE neograph_pg:: DESTINATION "${config_dir}")
install(DIRECTORY include/ DESTINATION "${header_dir}")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/neograph-pg")

if(TARGET neograph_pg_cli)
    install(PROGRAMS "${cli_program}" TYPE BIN ${cli_program_maker})
endif()

if(NOT BUILD_SHARED_LIBS)
    install(FILES "${rust_archive}" DESTINATION "${private_dir}" ${rust_archive_maker})
endif()

# Whoever had no NeoGraph to build with has none to link with, so the pinned one goes along.
if(NEOGRAPH_PG_HOST_DIR)
    set(bundles_host TRUE)
    cmake_path(GET neograph_pg_host_library PARENT_PATH library_dir)
    install(FILES "${NEOGRAPH_PG_HOST_DIR}/${neograph_pg_host_library}"
            DESTINATION "${private_dir}/${library_dir}")
    foreach(folder IN LISTS neograph_pg_host_includes)
        install(DIRECTORY "${NEOGRAPH_PG_HOST_DIR}/${folder}/"
                DESTINATION "${private_dir}/${folder}")
    endforeach()
    install(FILES "${NEOGRAPH_PG_HOST_SOURCE_DIR}/LICENSE"
                  "${NEOGRAPH_PG_HOST_SOURCE_DIR}/THIRD_PARTY_LICENSES.md"
            DESTINATION "${private_dir}/source")
    set_property(TARGET neograph_pg_store APPEND
                 PROPERTY INSTALL_RPATH "$ORIGIN/neograph-pg/${library_dir}")
else()
    set(bundles_host FALSE)
    set_property(TARGET neograph_pg_store APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
    set_target_properties(neograph_pg_store PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

get_target_property(store_type neograph_pg_store TYPE)
configure_package_config_file(
    cmake/NeoGraphPgConfig.cmake.in NeoGraphPgConfig.cmake
    INSTALL_DESTINATION "${config_dir}"
    PATH_VARS private_dir)
write_basic_package_version_file(NeoGraphPgConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/NeoGraphPgConfig.cmake"
              "${PROJECT_BINARY_DIR}/NeoGraphPgConfigVersion.cmake" cmake/Host.cmake
              cmake/RustArchive.cmake
        DESTINATION "${config_dir}")
