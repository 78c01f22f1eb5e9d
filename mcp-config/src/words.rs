//! Splitting a command line that was written as one string.

/// Splits at white space outside quotes. `None` when a quote is left open.
///
/// This is not a shell's splitting, which would silently eat the backslashes of `C:\data` and
/// everything from `#general` on: here a backslash escapes only a quote or a space.
pub(crate) fn split(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut open_quote = None;
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match (character, open_quote) {
            ('"' | '\'', None) => {
                open_quote = Some(character);
                word.get_or_insert_default();
            }
            (_, Some(quote)) if character == quote => open_quote = None,
            (_, None) if character.is_whitespace() => words.extend(word.take()),
            ('\\', None | Some('"')) => {
                let escapable = if open_quote.is_some() { "\"" } else { "\"' " };
                let escaped = characters.next_if(|next| escapable.contains(*next));
                word.get_or_insert_default().push(escaped.unwrap_or('\\'));
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    open_quote.is_none().then_some(words)
}
