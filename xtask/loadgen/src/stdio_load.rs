//! Load straight onto a stdio upstream: one pipe, with a fixed number of calls in flight.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;

use crate::protocol::{self, Era};
use crate::samples::Window;

pub(crate) fn run(era: Era, concurrency: u8, window: Window) -> anyhow::Result<Vec<Duration>> {
    let mut child = Command::new(std::env::current_exe()?)
        .args(["upstream", "--stdio"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut input = BufWriter::new(child.stdin.take().context("the child has no stdin")?);
    let mut output = BufReader::new(child.stdout.take().context("the child has no stdout")?);
    let mut line = String::new();
    if era == Era::Legacy {
        writeln!(input, "{}", protocol::INITIALIZE)?;
        input.flush()?;
        output.read_line(&mut line)?;
        writeln!(input, "{}", protocol::INITIALIZED)?;
    }

    let mut latencies = Vec::new();
    let mut in_flight = HashMap::new();
    let mut last_id = 0;
    let mut has_time = true;
    while has_time || !in_flight.is_empty() {
        while has_time && in_flight.len() < usize::from(concurrency) {
            last_id += 1;
            in_flight.insert(last_id, Instant::now());
            writeln!(input, "{}", protocol::call(era, last_id))?;
        }
        if output.buffer().is_empty() {
            input.flush()?;
        }
        line.clear();
        output.read_line(&mut line)?;
        let id = protocol::answered_call(line.as_bytes())?;
        let started = in_flight
            .remove(&id)
            .with_context(|| format!("call {id} was not in flight"))?;
        has_time = window.record(started, &mut latencies);
    }
    drop(input);
    child.wait()?;
    Ok(latencies)
}
