//! Masking, merging and writing.
