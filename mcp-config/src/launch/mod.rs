//! What a stdio entry would run: whether an API may set it up, and which packages it fetches.
//!
//! Both questions need to know where a launcher's own options end and the server's begin, so both
//! read a command line with the same tables, which are derived from the launchers themselves.
//!
//! ```
//! use mcp_config::Stdio;
//! use mcp_config::launch::{Policy, packages};
//!
//! // After the package's name, `-c` is the server's own option.
//! let server = Stdio::new("npx", ["-y", "atlas@1.2.0", "-c", "atlas.toml"]);
//! assert!(Policy::default().check(&server).is_ok());
//! assert_eq!(packages(&server)[0].to_string(), "atlas 1.2.0 (npm)");
//!
//! let shell = Stdio::new("npx", ["-c", "echo hello"]);
//! assert!(Policy::default().check(&shell).is_err());
//! ```

mod download;
mod launcher;
mod package;
mod paths;
mod policy;
mod tables;

pub use download::Download;
pub use package::{Ecosystem, Package, packages};
pub(crate) use paths::ends_in_dot;
pub use paths::{anchor_arguments, anchor_variable, has_workspace_dot};
#[cfg(feature = "edit")]
pub(crate) use policy::exec_variable;
pub use policy::{Policy, Violation};

pub use crate::words::split_command;
