//! A task as its owner is shown it.

mod result;

pub(crate) use result::ResultView;
