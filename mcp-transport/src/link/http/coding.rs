//! Undoing a response's `Content-Encoding`. We ask for none, but some servers use one anyway.

use std::io;
use std::pin::Pin;

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tokio::io::AsyncRead;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::{Error, ErrorKind};

/// The most that is decoded at once, so that the limit on a message's size holds for a bomb too.
const CHUNK_BYTES: usize = 32 * 1024;

pub(super) const NAMES: [&str; 5] = ["br", "deflate", "gzip", "x-gzip", "zstd"];

pub(super) type Chunks = BoxStream<'static, Result<Bytes, Error>>;

/// `body` without `coding`, one of [`NAMES`], as it arrives.
pub(super) fn decoded(coding: &str, body: Chunks) -> Chunks {
    let coded = StreamReader::new(body.map_err(io::Error::other));
    let decoder: Pin<Box<dyn AsyncRead + Send>> = match coding {
        "gzip" | "x-gzip" => {
            let mut decoder = GzipDecoder::new(coded);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
        "deflate" => Box::pin(ZlibDecoder::new(coded)),
        "br" => Box::pin(BrotliDecoder::new(coded)),
        _ => Box::pin(ZstdDecoder::new(coded)),
    };
    let chunks = ReaderStream::with_capacity(decoder, CHUNK_BYTES).then(async |chunk| {
        // A little input can give output for ever, and other tasks need their turn.
        tokio::task::consume_budget().await;
        chunk.map_err(|error| {
            error.downcast().unwrap_or_else(|error| {
                let problem = format!("its compressed reply is damaged: {error}");
                Error::maybe_sent(ErrorKind::BadReply, problem)
            })
        })
    });
    chunks.boxed()
}
