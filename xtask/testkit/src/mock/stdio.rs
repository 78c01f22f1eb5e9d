//! The mock's end of a child process. `src/bin/mock-stdio.rs` describes the frames.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::peer::{CloseOnDrop, Frame};
use super::{Peer, State};

pub(super) async fn serve(state: Arc<State>, stream: TcpStream) -> io::Result<()> {
    let (reader, writer) = stream.into_split();
    let mut reader = BufReader::new(reader);
    let (_, hello) = read_frame(&mut reader).await?;
    let peer = Arc::new(greet(&String::from_utf8_lossy(&hello)));
    let (outlet, frames) = mpsc::unbounded_channel();
    peer.session.lock().outlet = Some(outlet.clone());
    state.peers.lock().push(peer.clone());
    let _close = CloseOnDrop(peer.clone());
    let _writer = AbortOnDropHandle::new(tokio::spawn(write_frames(writer, frames)));
    {
        let script = state.script.lock();
        peer.send(Frame::Bytes(script.banner.clone()));
        if let Some((complaint, code)) = &script.exit_at_start {
            peer.send(Frame::Stderr(complaint.clone()));
            peer.crash(*code);
        }
    }
    let mut silent_until = state.script.lock().silent_until.take();
    let mut unanswered = Vec::new();
    loop {
        let (kind, line) = read_frame(&mut reader).await?;
        if kind == b'L' {
            let received = state.admit(&line, None).await;
            silent_until.take_if(|kind| *kind == received.kind());
            unanswered.push(received);
            if silent_until.is_none() {
                for received in unanswered.drain(..) {
                    state.dispatch(&peer, received, outlet.clone());
                }
            }
        } else {
            peer.session.lock().saw_eof = true;
            if !state.script.lock().ignores_eof {
                peer.crash(0);
            }
        }
    }
}

fn greet(hello: &str) -> Peer {
    let mut fields = hello.split('\0');
    Peer {
        pid: fields.next().and_then(|pid| pid.parse().ok()),
        cwd: fields.next().unwrap_or_default().into(),
        env: (fields.filter_map(|variable| variable.split_once('=')))
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
        ..Peer::default()
    }
}

async fn read_frame(reader: &mut BufReader<OwnedReadHalf>) -> io::Result<(u8, Vec<u8>)> {
    let kind = reader.read_u8().await?;
    let mut payload = vec![0; reader.read_u32().await? as usize];
    reader.read_exact(&mut payload).await?;
    Ok((kind, payload))
}

async fn write_frames(
    mut writer: OwnedWriteHalf,
    mut frames: mpsc::UnboundedReceiver<Frame>,
) -> io::Result<()> {
    while let Some(frame) = frames.recv().await {
        let (kind, payload) = match frame {
            Frame::Message(text) | Frame::Response(_, text) => (b'O', (text + "\n").into_bytes()),
            Frame::Bytes(text) => (b'O', text.into_bytes()),
            Frame::Stderr(text) => (b'E', text.into_bytes()),
            Frame::Crash(code) => (b'X', vec![code]),
            Frame::Suspend | Frame::End => continue,
        };
        let length = u32::try_from(payload.len()).map_err(io::Error::other)?;
        let bytes = [&[kind][..], &length.to_be_bytes(), &payload].concat();
        writer.write_all(&bytes).await?;
    }
    Ok(())
}
