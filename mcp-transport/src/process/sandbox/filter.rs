//! The seccomp filter, which hands some system calls to the supervisor and lets the others run.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use super::calls::{self, F_SETOWN_EX};

/// `setxattrat`, of Linux 6.13. Nothing from here on has been judged, and nor has the x32 ABI, whose
/// numbers are higher. All of it fails as it would on an older kernel.
const FIRST_UNKNOWN: u32 = 463;

/// They change a file that is open only for reading, name a process to signal, or type at a terminal.
const REFUSED_IOCTLS: [u64; 7] = [
    0x4008_6602, // FS_IOC_SETFLAGS
    0x4008_7602, // FS_IOC_SETVERSION
    0x401c_5820, // FS_IOC_FSSETXATTR
    0x4080_6685, // FS_IOC_ENABLE_VERITY
    0x8901,      // FIOSETOWN
    0x8902,      // SIOCSPGRP
    0x5412,      // TIOCSTI
];

/// A process of another architecture, such as a 32-bit one, is killed at its first system call.
pub(super) fn compile(is_full: bool) -> Result<BpfProgram, BackendError> {
    let is_asked = |number: &i64| {
        calls::of_any_sandbox(*number, [0; 6]).is_some()
            || (is_full && calls::of_full_sandbox(*number, [0; 6]).is_some())
    };
    let mut rules = BTreeMap::new();
    for number in (0..FIRST_UNKNOWN.into()).filter(is_asked) {
        rules.insert(number, conditions(number)?);
    }
    // seccompiler has no action that notifies, so another one holds its place.
    let stand_in = SeccompAction::Trace(0);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, stand_in.clone(), architecture)?;
    let instruction = |code: u32, k, jf| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let load_number = instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0);
    let first = [
        instruction(BPF_JMP | BPF_JGE | BPF_K, FIRST_UNKNOWN, 1),
        instruction(
            BPF_RET | BPF_K,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
            0,
        ),
        // Most calls that are handed over are this one, which would be compared with 60 others first.
        instruction(BPF_JMP | BPF_JEQ | BPF_K, libc::SYS_openat as u32, 1),
        instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0),
    ];
    let mut program = BpfProgram::try_from(filter)?;
    // seccompiler checks the architecture, and then loads the number. Jumps are relative.
    let before_rules = program.iter().take_while(|it| **it != load_number).count() + 1;
    program.splice(before_rules..before_rules, first);
    let stand_in = instruction(BPF_RET | BPF_K, stand_in.into(), 0);
    for action in program.iter_mut().filter(|it| **it == stand_in) {
        action.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Ok(program)
}

/// The call is handed over if any of these holds, or if there is none.
fn conditions(number: i64) -> Result<Vec<SeccompRule>, BackendError> {
    let rule = |index, operator, value| {
        let condition = SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value)?;
        SeccompRule::new(vec![condition])
    };
    let has_flag = |index, flag| rule(index, SeccompCmpOp::MaskedEq(flag), flag);
    let second_is = |value| rule(1, SeccompCmpOp::Eq, value);
    let rules = match number {
        libc::SYS_fcntl => vec![
            second_is(libc::F_SETOWN as u64),
            second_is(F_SETOWN_EX as u64),
        ],
        libc::SYS_ioctl => REFUSED_IOCTLS.map(second_is).into(),
        libc::SYS_prlimit64 => vec![rule(0, SeccompCmpOp::Ne, 0)],
        // With the supervisor gone, a listener of the child's own could let its calls through.
        libc::SYS_seccomp => vec![has_flag(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)],
        libc::SYS_sendmsg => vec![has_flag(2, libc::MSG_FASTOPEN as u64)],
        libc::SYS_sendto | libc::SYS_sendmmsg => vec![has_flag(3, libc::MSG_FASTOPEN as u64)],
        _ => Vec::new(),
    };
    rules.into_iter().collect()
}
