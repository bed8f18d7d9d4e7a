# The NeoGraph for those who have none: headers from the pinned release's source archive, and the
# library from its wheel. Compiling it would take minutes, and GCC 12 miscompiles it.

set(pinned_version 0.12.1)
set(pinned_sha256_source 51250cf49dd8df9ad6f66a461c0b4cd0a40a34679832da32fb06ac3b130340b4)
set(pinned_sha256_x86_64 a1d44adde1aa7050829e644650c72da9f272abbc1b6d161056881caf74201f35)
set(pinned_sha256_aarch64 f0f1c5799d2028d4364f76b3efeef00baacf4d6a662f8a9ba148d7bcbac69440)

if(NOT "$ENV{NEOGRAPH_PG_CACHE_DIR}" STREQUAL "")
    set(default_cache "$ENV{NEOGRAPH_PG_CACHE_DIR}")
elseif(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
    set(default_cache "$ENV{XDG_CACHE_HOME}/neograph-pg")
elseif(IS_DIRECTORY "$ENV{HOME}")
    set(default_cache "$ENV{HOME}/.cache/neograph-pg")
else()
    set(default_cache "${PROJECT_BINARY_DIR}/cache")
endif()
set(NEOGRAPH_PG_CACHE_DIR "${default_cache}" CACHE PATH "Where the pinned NeoGraph is kept")

# The Python package builds with the release that it requires, and tests name others. For those,
# the index is trusted as pip trusts it.
if(NEOGRAPH_PG_BUILD_PYTHON)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)
    file(STRINGS pyproject.toml requirement REGEX "^dependencies = ")
    string(REGEX MATCH "neograph-engine==([0-9a-z.]+)" requirement "${requirement}")
    set(NEOGRAPH_PG_HOST_VERSION ${CMAKE_MATCH_1})
    set(NEOGRAPH_PG_PYTHON "${Python_EXECUTABLE}")
elseif(NOT NEOGRAPH_PG_HOST_VERSION)
    set(NEOGRAPH_PG_HOST_VERSION ${pinned_version})
endif()
if(NOT NEOGRAPH_PG_HOST_VERSION STREQUAL pinned_version)
    foreach(file IN ITEMS source x86_64 aarch64)
        set(pinned_sha256_${file} any)
    endforeach()
endif()

# Unpacks one file of the release into `destination`, after a download if the cache lacks it.
# The remaining arguments make pip choose that file.
function(neograph_pg_unpack name sha256 destination)
    set(downloads "${NEOGRAPH_PG_CACHE_DIR}/downloads")
    if(NOT EXISTS "${downloads}/${name}")
        message(STATUS "neograph-pg: downloading ${name} to ${downloads}")
        find_program(NEOGRAPH_PG_PYTHON NAMES python3 python DOC "A Python that has pip")
        # pip runs a source archive's build backend, so it has to check the hash before we can.
        set(requirement "${PROJECT_BINARY_DIR}/pinned-host.txt")
        file(WRITE "${requirement}" "neograph-engine==${NEOGRAPH_PG_HOST_VERSION}")
        if(NOT sha256 STREQUAL "any")
            file(APPEND "${requirement}" " --hash=sha256:${sha256}")
        endif()
        execute_process(
            COMMAND "${NEOGRAPH_PG_PYTHON}" -m pip download --quiet --no-deps
                    --requirement "${requirement}" --dest "${downloads}" ${ARGN}
            RESULT_VARIABLE status
            ERROR_VARIABLE errors
            OUTPUT_QUIET)
        if(NOT status EQUAL 0)
            message(
                FATAL_ERROR
                    "No NeoGraph was found, and pip could not download it (${status}). "
                    "Name your own in CMAKE_PREFIX_PATH, or install Python 3 with pip, or put "
                    "${name} from PyPI in ${downloads}.\n${errors}")
        endif()
    endif()
    file(SHA256 "${downloads}/${name}" actual)
    if(NOT sha256 MATCHES "^(any|${actual})$")
        message(FATAL_ERROR "${downloads}/${name} has the SHA-256 ${actual} and not ${sha256}. "
                            "Delete it and configure again.")
    endif()
    file(ARCHIVE_EXTRACT INPUT "${downloads}/${name}" DESTINATION "${destination}")
endfunction()

# Defines neograph::core, and sets NEOGRAPH_PG_HOST_DIR and NEOGRAPH_PG_HOST_SOURCE_DIR.
function(neograph_pg_use_pinned_host)
    set(arch ${CMAKE_SYSTEM_PROCESSOR})
    execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE glibc ERROR_QUIET)
    string(REGEX MATCH "[0-9]+\\.[0-9]+" glibc "${glibc}")
    if(NOT DEFINED pinned_sha256_${arch} OR NOT glibc VERSION_GREATER_EQUAL 2.34)
        message(
            FATAL_ERROR
                "No NeoGraph was found, and its prebuilt release needs x86_64 or aarch64 with "
                "glibc 2.34 or later. Build NeoGraph from source, as docs/building.md describes, "
                "and name its prefix in CMAKE_PREFIX_PATH.")
    endif()

    set(release neograph_engine-${NEOGRAPH_PG_HOST_VERSION})
    set(root "${NEOGRAPH_PG_CACHE_DIR}/${release}-${arch}")
    file(LOCK "${root}.lock" GUARD FUNCTION)
    if(NOT EXISTS "${root}")
        set(staging "${root}.partial")
        file(REMOVE_RECURSE "${staging}")
        # The C++ libraries do not use Python, so one wheel serves whichever Python is installed.
        neograph_pg_unpack(
            ${release}-cp311-cp311-manylinux_2_34_${arch}.whl ${pinned_sha256_${arch}} "${staging}"
            --only-binary=:all: --implementation=cp --python-version=3.11
            --platform=manylinux_2_34_${arch})
        neograph_pg_unpack(${release}.tar.gz ${pinned_sha256_source} "${staging}"
                           --no-binary=neograph-engine)
        file(RENAME "${staging}/${release}" "${staging}/source")
        file(RENAME "${staging}" "${root}")
    endif()

    message(STATUS "neograph-pg: using the pinned NeoGraph in ${root}")
    neograph_pg_import_host("${root}")
    if(NEOGRAPH_PG_HOST_VERSION VERSION_GREATER_EQUAL 0.13)
        target_include_directories(neograph::core BEFORE
                                   INTERFACE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/stand-in")
    endif()
    set(NEOGRAPH_PG_HOST_DIR "${root}" PARENT_SCOPE)
    set(NEOGRAPH_PG_HOST_SOURCE_DIR "${root}/source" PARENT_SCOPE)
endfunction()

# Defines neograph::postgres, the pinned release's libpq store.
function(neograph_pg_import_original_store)
    add_library(neograph::postgres SHARED IMPORTED)
    set_target_properties(
        neograph::postgres
        PROPERTIES IMPORTED_LOCATION
                   "${NEOGRAPH_PG_HOST_DIR}/neograph_engine/libneograph_postgres.so.0"
                   IMPORTED_SONAME libneograph_postgres.so.0)
    target_link_libraries(neograph::postgres INTERFACE neograph::core)
endfunction()
