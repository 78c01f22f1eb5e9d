//! The `.env` file beside a Hermes config.
//!
//! Hermes reads it with Python's rules, under which a bare `$` is literal and an unquoted value may
//! hold spaces. The Rust crates follow the shell, which would corrupt such passwords, and they
//! consult the real environment of the process.

/// The assignments in `text`, in order, with `${NAME}` left as written. A line that assigns nothing
/// is skipped: if it mattered, the variable is reported as unset where it is used.
pub(crate) fn assignments(mut text: &str) -> Vec<(&str, String)> {
    let mut found = Vec::new();
    while !text.is_empty() {
        let (line, next_line) = text.split_once('\n').unwrap_or((text, ""));
        let Some((name, value)) = line.split_once('=').filter(|_| !is_comment(line)) else {
            text = next_line;
            continue;
        };
        let from_value = &text[line.len() - value.trim_start().len()..];
        let name = name.trim();
        let name = name.strip_prefix("export ").unwrap_or(name).trim();
        text = next_line;
        if !from_value.starts_with(['"', '\'']) {
            found.push((name, unquoted(value).to_owned()));
        } else if let Some((value, rest)) = quoted(from_value) {
            found.push((name, value));
            text = rest.split_once('\n').map_or("", |(_, next_line)| next_line);
        }
    }
    found
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

fn unquoted(value: &str) -> &str {
    let comment = [" #", "\t#"]
        .iter()
        .filter_map(|mark| value.find(mark))
        .min();
    value[..comment.unwrap_or(value.len())].trim()
}

/// The value that `text` opens, which may span lines, and what follows its closing quote.
fn quoted(text: &str) -> Option<(String, &str)> {
    let mut characters = text.chars();
    let quote = characters.next()?;
    let mut value = String::new();
    loop {
        match characters.next()? {
            '\\' => match (characters.next()?, quote) {
                ('n', '"') => value.push('\n'),
                ('r', '"') => value.push('\r'),
                ('t', '"') => value.push('\t'),
                (escaped, _) if escaped == quote || escaped == '\\' => value.push(escaped),
                (other, _) => value.extend(['\\', other]),
            },
            closing if closing == quote => return Some((value, characters.as_str())),
            character => value.push(character),
        }
    }
}
