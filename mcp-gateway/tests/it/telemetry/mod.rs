//! Metrics, traces, logs and the audit trail.
