//! For tests: a thread that can open no file.

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Does `work` on a thread whose every open fails with the error `number`.
pub(super) fn where_opens_fail<T: Send>(number: i32, work: impl FnOnce() -> T + Send) -> T {
    let filter = SeccompFilter::new(
        [libc::SYS_openat, libc::SYS_openat2]
            .map(|it| (it, Vec::new()))
            .into(),
        SeccompAction::Allow,
        SeccompAction::Errno(number.cast_unsigned()),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    let filtered = || {
        seccompiler::apply_filter(&filter).unwrap();
        work()
    };
    std::thread::scope(|scope| scope.spawn(filtered).join().unwrap())
}
