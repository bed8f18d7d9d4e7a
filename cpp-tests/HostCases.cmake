# Cuts the host's tests of the public API, and the helpers that they use, out of its source. The
# rest of that file reaches into the libpq store's private members.

set(host_tests "${NEOGRAPH_PG_HOST_SOURCE_DIR}/tests/test_postgres_checkpoint.cpp")
file(READ "${host_tests}" host_text)

# Sets `result` to the host's text from `first` up to `next`, or to the end if that is empty.
function(cut_host_text result first next)
    string(FIND "${host_text}" "${first}" start)
    string(FIND "${host_text}" "${next}" end)
    if(start EQUAL -1 OR end EQUAL -1)
        message(FATAL_ERROR "${host_tests} lacks \"${first}\" or \"${next}\".")
    endif()
    math(EXPR length "${end} - ${start}")
    if(next STREQUAL "")
        set(length -1)
    endif()
    string(SUBSTRING "${host_text}" ${start} ${length} text)
    set(${result} "${text}" PARENT_SCOPE)
endfunction()

cut_host_text(includes "#include <gtest" "namespace neograph::graph::test_access {")
cut_host_text(handles "struct TestPgConn" "struct StalledTcpServer")
cut_host_text(waits "std::optional<int> wait_for_blocked_table_lock" "const char* pg_url")
cut_host_text(maker "Checkpoint make_state_cp" "class PostgresCheckpointTest :")
cut_host_text(cases "TEST_F(" "")

set(host_folder "${CMAKE_CURRENT_BINARY_DIR}/host")
file(CONFIGURE OUTPUT "${host_folder}/host_includes.inc" CONTENT "@includes@" @ONLY)
file(CONFIGURE OUTPUT "${host_folder}/host_helpers.inc" CONTENT "@handles@@waits@@maker@" @ONLY)
file(CONFIGURE OUTPUT "${host_folder}/host_cases.inc" CONTENT "@cases@" @ONLY)

# Its tests of the long-term memory use only the public API, and are all taken.
set(host_tests "${NEOGRAPH_PG_HOST_SOURCE_DIR}/tests/test_store.cpp")
file(READ "${host_tests}" host_text)
cut_host_text(cases "TEST_F(" "")
file(CONFIGURE OUTPUT "${host_folder}/host_memory_cases.inc" CONTENT "@cases@" @ONLY)
