//! Printing for people.

use std::fmt::Display;
use std::io::Write;

use mcp_gateway::ServerStatus;

/// Prints a line. Unlike `println!`, it does not panic when the reader has gone, as `head` does.
pub(super) fn print(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// A server's text with nothing left in it that a terminal would obey.
pub(super) fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Prints rows with their columns aligned.
pub(super) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<_> = rows
        .into_iter()
        .map(|row| row.map(|cell| plain(&cell)))
        .collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] =
        std::array::from_fn(|column| width(column).unwrap_or_default().min(128));
    for row in &rows {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("  {cell:width$}"));
        print(cells.collect::<String>().trim_end());
    }
}

pub(super) fn server_states(servers: &[ServerStatus]) {
    table(servers.iter().map(|server| {
        let detail = match (&server.error, server.protocol_version) {
            (Some(error), _) if server.is_down() => error.clone(),
            (_, Some(version)) => format!("{}, protocol {version}", count(server.tools, "tool")),
            _ => String::new(),
        };
        [
            server.name.clone(),
            server.state.into(),
            server.transport.into(),
            detail,
        ]
    }));
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
