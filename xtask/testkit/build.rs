//! Compiles the mock's child process.
//!
//! Cargo builds a dependency's library but not its binaries, so the tests of other crates would
//! not find one. The program uses only `std`, and so `rustc` alone can build it here.

use std::env::var;
use std::error::Error;
use std::path::Path;
use std::process::Command;

const SOURCE: &str = "src/bin/mock-stdio.rs";

fn main() -> Result<(), Box<dyn Error>> {
    let name = format!("mock-stdio{}", std::env::consts::EXE_SUFFIX);
    let program = Path::new(&var("OUT_DIR")?).join(name);
    let status = Command::new(var("RUSTC")?)
        .args(["--edition=2024", "-Cstrip=debuginfo", SOURCE, "-o"])
        .arg(&program)
        .status()?;
    if !status.success() {
        return Err(format!("rustc could not compile {SOURCE}").into());
    }
    println!("cargo::rerun-if-changed={SOURCE}");
    println!("cargo::rustc-env=MOCK_STDIO={}", program.display());
    Ok(())
}
