//! Doubtful and changed tool definitions.
