//! A task as its owner is shown it.

mod rest;
mod result;
pub(crate) mod wire;

pub use rest::{Detail, Summary};
pub(crate) use result::ResultView;
