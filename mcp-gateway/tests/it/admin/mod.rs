//! The admin API, the launch policy and the malware check.
