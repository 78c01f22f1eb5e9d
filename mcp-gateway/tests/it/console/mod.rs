//! The console's own routes. The page itself is tested in a browser, by `cargo xtask console`.

mod link;
mod page;
mod tools;
