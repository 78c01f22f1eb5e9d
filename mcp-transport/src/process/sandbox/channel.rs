//! The line between a child that confines itself and its supervisor. The child sends its filter's
//! listener, and is sent its Landlock ruleset in return.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

/// One end. Using it neither allocates nor locks, so a child can between fork and exec.
pub(super) struct Channel(UnixStream);

impl Channel {
    pub(super) fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self(one), Self(other)))
    }

    pub(super) fn send(&self, file: &OwnedFd) -> Result<(), Errno> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut rights, files) = (SendAncillaryBuffer::new(&mut space), [file.as_fd()]);
        rights.push(SendAncillaryMessage::ScmRights(&files));
        let byte = [IoSlice::new(&[0])];
        sendmsg(&self.0, &byte, &mut rights, SendFlags::NOSIGNAL).map(drop)
    }

    /// Fails with `PIPE` if either end had no room for what it was sent.
    pub(super) fn receive(&self) -> Result<OwnedFd, Errno> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut rights, mut byte) = (RecvAncillaryBuffer::new(&mut space), [0]);
        let mut byte = [IoSliceMut::new(&mut byte)];
        retry_on_intr(|| recvmsg(&self.0, &mut byte, &mut rights, RecvFlags::CMSG_CLOEXEC))?;
        match rights.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(mut sent)) => sent.next(),
            _ => None,
        }
        .ok_or(Errno::PIPE)
    }
}

/// Every child that is being started has a copy of this end, so closing it would tell nobody.
impl Drop for Channel {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}
