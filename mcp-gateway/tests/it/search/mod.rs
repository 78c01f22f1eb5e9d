//! Tool search and routing hints.
