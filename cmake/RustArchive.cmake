# The Rust side as a CMake target. The installed package uses it too.

# Defines neograph_pg::rust, the archive that `store` calls.
function(neograph_pg_import_rust_archive store archive)
    add_library(neograph_pg::rust STATIC IMPORTED GLOBAL)
    set_target_properties(neograph_pg::rust PROPERTIES IMPORTED_LOCATION "${archive}")
    target_link_libraries(neograph_pg::rust INTERFACE OpenSSL::SSL OpenSSL::Crypto Threads::Threads
                                                      ${CMAKE_DL_LIBS} m)
    # Rust calls back into the adapter, and the cycle makes CMake list both archives twice.
    get_target_property(type ${store} TYPE)
    if(type STREQUAL "STATIC_LIBRARY")
        target_link_libraries(neograph_pg::rust INTERFACE $<LINK_ONLY:${store}>)
    endif()
endfunction()
