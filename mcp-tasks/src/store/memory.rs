//! A store that forgets everything when it is dropped.
