//! The body of a mock's event stream.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http::Response;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::mpsc;

use super::http::Answer;
use super::peer::{CloseOnDrop, Frame, Outlet};
use super::{Peer, State};

/// An event stream, which can outlive the response that began it.
pub(super) struct Events {
    pub(super) ready: VecDeque<Frame>,
    pub(super) frames: mpsc::UnboundedReceiver<Frame>,
    /// Keeps the stream open when a handler drops its call.
    _outlet: Outlet,
    peer: Arc<Peer>,
    /// The id of the newest event, if the stream can be resumed.
    last_id: Option<String>,
    pub(super) ends_with_response: bool,
    pub(super) closes: Option<CloseOnDrop>,
}

impl Events {
    pub(super) fn new(state: &State, peer: &Arc<Peer>) -> (Outlet, Self) {
        let (outlet, frames) = mpsc::unbounded_channel();
        let last_id = state.script.lock().resumable.then(next_event_id);
        let primer = last_id
            .iter()
            .map(|id| format!("id: {id}\nretry: 50\ndata:\n\n"));
        let events = Self {
            ready: primer.map(Frame::Bytes).collect(),
            frames,
            _outlet: outlet.clone(),
            peer: peer.clone(),
            last_id,
            ends_with_response: true,
            closes: None,
        };
        (outlet, events)
    }

    pub(super) fn into_response(self) -> Answer {
        let chunks = futures_util::stream::unfold(self, Self::next_chunk);
        let body = StreamBody::new(chunks);
        let response = Response::builder().header("content-type", "text/event-stream");
        response.body(body.boxed_unsync()).map_err(io::Error::other)
    }

    async fn next_chunk(mut self) -> Option<(io::Result<hyper::body::Frame<Bytes>>, Self)> {
        let frame = match self.ready.pop_front() {
            Some(frame) => frame,
            None => self.frames.recv().await?,
        };
        if matches!(frame, Frame::Response(..)) && self.ends_with_response {
            self.ready.push_back(Frame::End);
        }
        let chunk = match frame {
            Frame::Message(text) | Frame::Response(_, text) => Ok(self.event(&text)),
            Frame::Bytes(bytes) => Ok(bytes),
            Frame::Stderr(_) => Ok(String::new()),
            Frame::Crash(_) => Err(io::ErrorKind::ConnectionReset.into()),
            Frame::End => return None,
            Frame::Suspend => {
                let (peer, last_id) = (self.peer.clone(), self.last_id.clone()?);
                peer.session.lock().suspended.insert(last_id, self);
                return None;
            }
        };
        Some((chunk.map(Bytes::from).map(hyper::body::Frame::data), self))
    }

    fn event(&mut self, text: &str) -> String {
        let mut event = String::from("event: message\n");
        if let Some(id) = &mut self.last_id {
            *id = next_event_id();
            event += &format!("id: {id}\n");
        }
        for line in text.split('\n') {
            event += &format!("data: {line}\n");
        }
        event + "\n"
    }
}

fn next_event_id() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("event-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}
