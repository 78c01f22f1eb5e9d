//! The last step of a child's start, in which it runs its program.
//!
//! The standard library would end with `execvp`. That gives a file which the kernel refuses, such as a
//! program for another processor, to `/bin/sh` as a script, and the reason is lost.

use std::ffi::{CString, OsStr, c_char};
use std::io;
use std::os::unix::ffi::OsStrExt;

use tokio::process::{Child, Command};

/// Spawns `command`, which must have the full path of its program and inherit no variable.
#[expect(unsafe_code)]
pub(super) fn spawn(command: &mut Command) -> io::Result<Child> {
    let given = command.as_std();
    let words = [given.get_program()].into_iter().chain(given.get_args());
    let assignment = |(name, value): (&OsStr, Option<&OsStr>)| {
        Some([name, value?].map(OsStr::as_bytes).join(&b'='))
    };
    let words = Strings::new(words.map(|it| it.as_bytes().to_vec()))?;
    let variables = Strings::new(given.get_envs().filter_map(assignment))?;
    let run = move || {
        // SAFETY: both lists end with a null pointer, and the first word is the program.
        unsafe { libc::execve(*words.as_ptr(), words.as_ptr(), variables.as_ptr()) };
        Err(io::Error::last_os_error())
    };
    // SAFETY: between fork and exec the closure neither allocates nor locks.
    unsafe { command.pre_exec(run) }.spawn()
}

/// A list of strings as C has one.
struct Strings {
    _strings: Vec<CString>,
    /// Their addresses and then zero. Pointers could not be sent to another thread.
    addresses: Vec<usize>,
}

impl Strings {
    fn new(texts: impl Iterator<Item = Vec<u8>>) -> io::Result<Self> {
        let strings = texts.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let addresses = strings.iter().map(|it| it.as_ptr().expose_provenance());
        Ok(Self {
            addresses: addresses.chain([0]).collect(),
            _strings: strings,
        })
    }

    fn as_ptr(&self) -> *const *const c_char {
        self.addresses.as_ptr().cast()
    }
}
