// The Rust archive is not instrumented, so ThreadSanitizer sees its memcpy and free but not the
// locks around them. This setting leaves it to judge the C++ code, whose accesses it sees whole.
extern "C" const char* __tsan_default_options() {
    return "ignore_interceptors_accesses=1 halt_on_error=1";
}

// Nor does it see the atomic with which Rust drops the last reference to a waiting coroutine.
extern "C" const char* __tsan_default_suppressions() { return "race:~Waiter\n"; }
