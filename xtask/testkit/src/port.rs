//! A loopback port that stays ours while nothing listens on it.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

/// A port on which any server that sets `SO_REUSEADDR` can listen, stop and listen again.
pub struct Port {
    /// Its address.
    pub address: SocketAddr,
    /// Bound but never listening: a stopped server refuses connections, and no other test can
    /// be given its port in the meantime.
    _reservation: TcpSocket,
}

impl Port {
    /// Takes a free one.
    pub fn reserve() -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        // Only after the bind, so that the system picks a port that nobody shares.
        socket.set_reuseaddr(true)?;
        socket.set_reuseport(true)?;
        Ok(Self {
            address: socket.local_addr()?,
            _reservation: socket,
        })
    }

    /// Serves connections until the handle is dropped, which also cuts those that are open.
    pub(crate) fn serve<Served>(
        &self,
        serve: impl Fn(TcpStream) -> Served + Send + 'static,
    ) -> io::Result<AbortOnDropHandle<()>>
    where
        Served: Future<Output = io::Result<()>> + Send + 'static,
    {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.set_reuseport(true)?;
        socket.set_nodelay(true)?;
        socket.bind(self.address)?;
        let listener = socket.listen(1024)?;
        Ok(AbortOnDropHandle::new(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(serve(stream));
            }
        })))
    }
}
