# Finding and checking the NeoGraph that the store derives from. The installed package uses it too.

# Defines neograph::core if the user has a NeoGraph. It is global so that a parent project sees it.
macro(neograph_pg_find_users_host)
    if(NOT TARGET neograph::core)
        find_package(NeoGraph CONFIG QUIET GLOBAL)
        if(NeoGraph_CONSIDERED_CONFIGS AND NOT TARGET neograph::core)
            message(
                FATAL_ERROR
                    "neograph-pg found ${NeoGraph_CONSIDERED_CONFIGS}, which did not give "
                    "neograph::core. ${NeoGraph_NOT_FOUND_MESSAGE}")
        endif()
    endif()
endmacro()

# What a program needs of the pinned release, relative to the folder that it is unpacked in.
set(neograph_pg_host_library neograph_engine/libneograph_core.so.0)
set(neograph_pg_host_includes source/include source/deps/yyjson source/deps/asio/include)

# Defines neograph::core from the pinned release in `root`.
function(neograph_pg_import_host root)
    add_library(neograph::core SHARED IMPORTED GLOBAL)
    set_target_properties(
        neograph::core
        PROPERTIES IMPORTED_LOCATION "${root}/${neograph_pg_host_library}"
                   IMPORTED_SONAME libneograph_core.so.0)
    list(TRANSFORM neograph_pg_host_includes PREPEND "${root}/")
    target_include_directories(neograph::core INTERFACE ${neograph_pg_host_includes})
    target_compile_definitions(neograph::core INTERFACE ASIO_STANDALONE ASIO_NO_DEPRECATED)
    target_compile_features(neograph::core INTERFACE cxx_std_20)
    target_link_libraries(neograph::core INTERFACE Threads::Threads)
endfunction()

# Sets `fingerprint` to a digest of the host's headers that fix the store's ABI, or `problem` to the
# reason that the host cannot work. Version numbers would not do: 0.1.0 calls itself 2.0.0.
# Sets `neograph_pg_host_definitions` to the macros that tell our sources what the host asks for.
function(neograph_pg_inspect_host fingerprint problem)
    set(${problem} "" PARENT_SCOPE)
    get_target_property(folders neograph::core INTERFACE_INCLUDE_DIRECTORIES)
    list(TRANSFORM folders REPLACE "^\\$<BUILD_INTERFACE:(.*)>$" "\\1")
    foreach(folder IN LISTS folders)
        if(NOT EXISTS "${folder}/neograph/graph/checkpoint.h")
            continue()
        endif()
        file(READ "${folder}/neograph/graph/checkpoint.h" checkpoint)
        file(READ "${folder}/neograph/json.h" json)
        string(SHA256 digest "${checkpoint}${json}")
        set(${fingerprint} ${digest} PARENT_SCOPE)
        if(checkpoint MATCHES "acquire_managed_budget_lease")
            set(neograph_pg_host_definitions NEOGRAPH_PG_MANAGED_BUDGETS PARENT_SCOPE)
        endif()
        return()
    endforeach()
    set(${problem} "No include folder of neograph::core holds neograph/graph/checkpoint.h."
        PARENT_SCOPE)
endfunction()

# The host has a postgres_checkpoint.h too. Compilers search every -I folder before any -isystem
# one, so marking the host's as system and ours as not makes ours win in any link order.
function(neograph_pg_put_header_first store)
    set(folders "$<TARGET_PROPERTY:neograph::core,INTERFACE_INCLUDE_DIRECTORIES>")
    set_property(TARGET ${store} APPEND PROPERTY INTERFACE_SYSTEM_INCLUDE_DIRECTORIES
                                                 "$<BUILD_INTERFACE:${folders}>")
    set_target_properties(${store} PROPERTIES SYSTEM OFF)
endfunction()
