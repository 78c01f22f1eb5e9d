//! Other clients' config files.
