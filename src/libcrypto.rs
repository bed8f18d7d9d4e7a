//! Whether OpenSSL can still be used.
//!
//! If another library, such as libcurl, starts OpenSSL first, OpenSSL frees its own state in an
//! exit handler. A global's destructor can run after that handler, and any use of OpenSSL then
//! crashes, even freeing a TLS session.

use std::ffi::{c_int, c_void};

use crate::{Error, ErrorKind, Result};

unsafe extern "C" {
    fn OPENSSL_init_crypto(options: u64, settings: *const c_void) -> c_int;
}

/// Fails once OpenSSL has shut down.
pub(crate) fn require_running() -> Result<()> {
    // If this is OpenSSL's first use, it starts without an exit handler.
    openssl::init();
    // SAFETY: the settings may be null. After the shutdown it only returns 0.
    match unsafe { OPENSSL_init_crypto(0, std::ptr::null()) } {
        0 => Err(Error::new(
            ErrorKind::Closed,
            "OpenSSL has shut down, because the process is exiting",
        )),
        _ => Ok(()),
    }
}
