//! Printing. Data goes to stdout, and remarks to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use console::{Term, truncate_str};
use mcp_gateway::ServerStatus;
use serde::{Deserialize, Serialize};
use unicode_width::UnicodeWidthStr;

use super::progress;

const GAP: &str = "  ";
/// One long name must not push every other row off the screen.
const WIDEST_COLUMN: usize = 64;
const NARROWEST_LAST_COLUMN: usize = 20;

static WRITE_FAILURE: OnceLock<io::Error> = OnceLock::new();

/// Prints a line. A reader may leave early, as `head` does, and that is no failure.
pub(super) fn print(line: impl Display) {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => drop(WRITE_FAILURE.set(error)),
        _ => {}
    }
}

/// Why something that was printed is lost, as on a full disk.
pub(super) fn write_failure() -> Option<&'static io::Error> {
    WRITE_FAILURE.get()
}

/// Prints JSON text. A string in it may hold characters that a terminal would obey.
pub(super) fn print_json(json: &str) {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if c > '~' && is_obeyed(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    print(escaped);
}

/// Whether one result is to be shown as text, which a script could not rely on.
pub(super) fn is_for_a_person(json_flag: bool) -> bool {
    !json_flag && io::stdout().is_terminal()
}

/// Prints a remark. Unlike `eprintln!`, it does not panic when the reader has gone.
pub(super) fn note(line: impl Display) {
    let _ = progress::stderr().write_all(format!("{line}\n").as_bytes());
}

/// A server's text on one line, with nothing left in it that a terminal would obey.
pub(super) fn plain(text: &str) -> String {
    text.replace(is_obeyed, " ")
}

/// Like [`plain`], with its lines and tabs kept.
pub(super) fn plain_lines(text: &str) -> String {
    text.replace(|c| is_obeyed(c) && !matches!(c, '\n' | '\t'), " ")
}

fn is_obeyed(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Prints rows with their columns aligned, indented, as part of a report.
pub(super) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) {
    for (start, last) in align(rows) {
        print(format!("{GAP}{start}{last}").trim_end());
    }
}

/// Prints rows with their columns aligned, as a command's whole output. On a terminal the last
/// column is cut to fit.
pub(super) fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) {
    let screen = Term::stdout().size_checked();
    for (start, last) in align(rows) {
        let room = screen.map_or(usize::MAX, |(_, width)| {
            usize::from(width).saturating_sub(start.width())
        });
        let last = truncate_str(&last, room.max(NARROWEST_LAST_COLUMN), "…");
        print(format!("{start}{last}").trim_end());
    }
}

/// Each row's padded cells, and its last one.
fn align<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<(String, String)> {
    let rows: Vec<_> = rows
        .into_iter()
        .map(|row| row.map(|cell| plain(&cell)))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| row[column].width());
        widths.max().unwrap_or_default().min(WIDEST_COLUMN)
    });
    let pad = |(cell, width): (&String, usize)| {
        let padding = " ".repeat(width.saturating_sub(cell.width()));
        format!("{cell}{padding}{GAP}")
    };
    let split = rows.iter().filter_map(|row| row.split_last());
    split
        .map(|(last, start)| (start.iter().zip(widths).map(pad).collect(), last.clone()))
        .collect()
}

/// One line on a server.
#[derive(Deserialize, Serialize)]
pub(super) struct StatusRow {
    pub(super) name: String,
    pub(super) is_down: bool,
    cells: [String; 3],
}

impl From<&ServerStatus> for StatusRow {
    fn from(server: &ServerStatus) -> Self {
        let detail = match (&server.error, server.protocol_version) {
            (Some(error), _) if server.is_down() => error.clone(),
            (_, Some(version)) if server.state == "starting" => format!("protocol {version}"),
            (_, Some(version)) => format!("{}, protocol {version}", count(server.tools, "tool")),
            _ => server.download.clone().unwrap_or_default(),
        };
        Self {
            name: server.name.clone(),
            is_down: server.is_down(),
            cells: [server.state.into(), server.transport.into(), detail],
        }
    }
}

pub(super) fn server_states(servers: &[ServerStatus]) {
    status_rows(&Vec::from_iter(servers.iter().map(StatusRow::from)));
}

pub(super) fn status_rows(rows: &[StatusRow]) {
    table(rows.iter().map(|row| {
        let [state, transport, detail] = row.cells.clone();
        [row.name.clone(), state, transport, detail]
    }));
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_whose_list_is_not_in_yet_is_not_said_to_have_no_tools() {
        let mut server = ServerStatus::default();
        server.protocol_version = Some("2025-11-25");
        for (state, detail) in [
            ("starting", "protocol 2025-11-25"),
            ("ready", "0 tools, protocol 2025-11-25"),
        ] {
            server.state = state;
            assert_eq!(StatusRow::from(&server).cells[2], detail);
        }
    }
}
