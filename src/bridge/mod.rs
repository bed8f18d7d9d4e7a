//! [`Store`](crate::Store) as C++ and the Python module call it. Nothing else in the crate knows of
//! them, and no panic leaves here.
//!
//! Each method of a [`Handle`](handle::Handle) gives an [`Operation`](operation::Operation). Those
//! that the engine calls in every step have typed arguments. All others are a [`request`] in JSON.

mod budget;
mod claim;
mod convert;
mod ffi;
mod handle;
mod memory;
mod operation;
mod options;
mod request;
mod types;
