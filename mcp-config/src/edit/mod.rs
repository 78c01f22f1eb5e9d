//! Changing a config file in place, without showing or losing anything in it.
