//! The process that a gateway starts for a stdio mock: `mock-stdio PORT`.
//!
//! It lends its pipes, environment and life to the mock that listens on that loopback port inside
//! the test. It ends when the mock goes away, so a failed test leaves no process behind.
//!
//! A frame is a kind byte, a big-endian `u32` length and a payload. To the mock go `H` (the pid,
//! directory and environment, separated by NUL), `L` (a line of stdin) and `Z` (stdin closed).
//! From it come `O` (bytes for stdout), `E` (bytes for stderr) and `X` (an exit code).

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::{env, process, thread};

fn main() -> io::Result<()> {
    let port = env::args().nth(1).and_then(|port| port.parse().ok());
    let port: u16 = port.ok_or_else(|| io::Error::other("usage: mock-stdio PORT"))?;
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    socket.set_nodelay(true)?;
    send(&mut socket, b'H', hello()?.as_bytes())?;

    let mut orders = BufReader::new(socket.try_clone()?);
    thread::spawn(move || {
        for line in io::stdin().lock().split(b'\n') {
            send(&mut socket, b'L', &line?)?;
        }
        send(&mut socket, b'Z', b"")
    });
    loop {
        let mut head = [0; 5];
        orders.read_exact(&mut head)?;
        let [kind, length @ ..] = head;
        let mut payload = vec![0; u32::from_be_bytes(length) as usize];
        orders.read_exact(&mut payload)?;
        // A closed pipe is no reason to exit: some tests need a child that would outlive its parent.
        let _ = match kind {
            b'O' => (io::stdout().write_all(&payload)).and_then(|()| io::stdout().flush()),
            b'E' => io::stderr().write_all(&payload),
            _ => process::exit(payload.first().copied().unwrap_or(0).into()),
        };
    }
}

fn hello() -> io::Result<String> {
    let mut text = format!("{}\0{}", process::id(), env::current_dir()?.display());
    for (name, value) in env::vars_os() {
        text += &format!("\0{}={}", name.display(), value.display());
    }
    Ok(text)
}

fn send(socket: &mut TcpStream, kind: u8, payload: &[u8]) -> io::Result<()> {
    let length = u32::try_from(payload.len()).map_err(io::Error::other)?;
    socket.write_all(&[&[kind][..], &length.to_be_bytes(), payload].concat())
}
