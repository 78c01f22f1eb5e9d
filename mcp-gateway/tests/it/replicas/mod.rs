//! Three gateways on one PostgreSQL, behind nginx.
