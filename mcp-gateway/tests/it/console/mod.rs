//! The console's page and routes. Its browser test is `cargo xtask console`.
