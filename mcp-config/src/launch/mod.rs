//! What a stdio entry will start, and whether an API caller may have it started.
