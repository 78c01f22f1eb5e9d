//! Interceptors, as HTTP hooks and in an embedder's process, and an embedder's own tools.

mod embedded;
pub(crate) mod hooks;
