//! Finds where JSON values begin and end, and checks their syntax and depth on the way.
//!
//! It accepts what serde_json accepts, which a property test holds it to. That crate cannot say how
//! deep a skipped value was, and reads a long string eight bytes at a time.

use std::ops::Range;

/// How many bytes of a long string are checked at once.
const BLOCK: usize = 64;

/// A place in a text. Each method gives `None` where the text is not JSON, or is too deep.
#[derive(Clone)]
pub(super) struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
    /// How many more levels may open.
    headroom: usize,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str, max_depth: usize) -> Self {
        Self {
            bytes: text.as_bytes(),
            at: 0,
            headroom: max_depth,
        }
    }

    /// How many bytes have been passed.
    pub(super) fn place(&self) -> usize {
        self.at
    }

    /// The next byte that is not white space.
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Enters an object, and says whether it has a member.
    pub(super) fn open_object(&mut self) -> Option<bool> {
        self.expect(b'{')?;
        self.descend(b'}')
    }

    /// A key, with its quotes. The colon after it is passed too.
    pub(super) fn key(&mut self) -> Option<Range<usize>> {
        self.expect(b'"')?;
        let start = self.at - 1;
        self.rest_of_string()?;
        let key = start..self.at;
        self.expect(b':').map(|()| key)
    }

    /// After a member, says whether another follows. If not, the object has been left.
    pub(super) fn has_next_member(&mut self) -> Option<bool> {
        self.has_next(b'}')
    }

    /// One whole value. It does not recurse, so no depth can overflow the stack.
    pub(super) fn value(&mut self) -> Option<Range<usize>> {
        let first = self.peek()?;
        let start = self.at;
        if !matches!(first, b'{' | b'[') {
            self.at += 1;
            return self.rest_of_scalar(first).map(|()| start..self.at);
        }
        let mut open = Levels::default();
        loop {
            let first = self.peek()?;
            self.at += 1;
            let is_entered = match first {
                b'{' => self.descend(b'}')?,
                b'[' => self.descend(b']')?,
                _ => self.rest_of_scalar(first).map(|()| false)?,
            };
            if is_entered {
                open.push(first == b'{');
            }
            while !is_entered && !open.is_empty() && !self.has_next(open.closer())? {
                open.pop();
            }
            if open.is_empty() {
                return Some(start..self.at);
            }
            if open.closer() == b'}' {
                self.key()?;
            }
        }
    }

    fn descend(&mut self, closer: u8) -> Option<bool> {
        let headroom = self.headroom.checked_sub(1)?;
        let has_content = self.expect(closer).is_none();
        if has_content {
            self.headroom = headroom;
        }
        Some(has_content)
    }

    fn has_next(&mut self, closer: u8) -> Option<bool> {
        if self.expect(b',').is_some() {
            return Some(true);
        }
        self.expect(closer)?;
        self.headroom += 1;
        Some(false)
    }

    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.at..).unwrap_or_default()
    }

    fn rest_of_scalar(&mut self, first: u8) -> Option<()> {
        let rest: &[u8] = match first {
            b'"' => return self.rest_of_string(),
            b'-' | b'0'..=b'9' => return self.rest_of_number(first),
            b't' => b"rue",
            b'f' => b"alse",
            b'n' => b"ull",
            _ => return None,
        };
        self.rest().starts_with(rest).then(|| self.at += rest.len())
    }

    fn rest_of_string(&mut self) -> Option<()> {
        loop {
            self.at += plain_length(self.rest());
            self.at += match self.rest() {
                [b'"', ..] => break,
                [
                    b'\\',
                    b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't',
                    ..,
                ] => 2,
                [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
                _ => return None,
            };
        }
        self.at += 1;
        Some(())
    }

    fn rest_of_number(&mut self, first: u8) -> Option<()> {
        self.at -= usize::from(first != b'-');
        if !self.skip_one_of(b"0") {
            self.digits()?;
        }
        if self.skip_one_of(b".") {
            self.digits()?;
        }
        if self.skip_one_of(b"eE") {
            self.skip_one_of(b"+-");
            self.digits()?;
        }
        Some(())
    }

    fn skip_one_of(&mut self, choices: &[u8]) -> bool {
        let is_there = self.rest().first().is_some_and(|b| choices.contains(b));
        self.at += usize::from(is_there);
        is_there
    }

    fn digits(&mut self) -> Option<()> {
        let digits = self.rest().iter().take_while(|byte| byte.is_ascii_digit());
        let count = digits.count();
        self.at += count;
        (count > 0).then_some(())
    }
}

/// Which of the open levels are objects: one bit each, so that the first 64 allocate nothing.
#[derive(Default)]
struct Levels {
    count: usize,
    innermost: u64,
    outer: Vec<u64>,
}

impl Levels {
    fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn closer(&self) -> u8 {
        if self.innermost & 1 == 1 { b'}' } else { b']' }
    }

    fn push(&mut self, is_object: bool) {
        if self.is_word_full() {
            self.outer.push(self.innermost);
        }
        self.innermost = self.innermost << 1 | u64::from(is_object);
        self.count += 1;
    }

    fn pop(&mut self) {
        self.count -= 1;
        self.innermost >>= 1;
        if self.is_word_full() {
            self.innermost = self.outer.pop().unwrap_or_default();
        }
    }

    fn is_word_full(&self) -> bool {
        self.count > 0 && self.count.is_multiple_of(64)
    }
}

/// Whether `text` can stand between quotes as it is.
pub(super) fn is_plain(text: &str) -> bool {
    plain_length(text.as_bytes()) == text.len()
}

/// How many bytes come before the first quote, backslash or control character.
#[inline]
fn plain_length(bytes: &[u8]) -> usize {
    // Most strings are keys and names, which end within a block.
    for (number, word) in bytes.as_chunks().0.iter().take(BLOCK / 8).enumerate() {
        let specials = specials_in(u64::from_le_bytes(*word));
        if specials != 0 {
            return number * 8 + specials.trailing_zeros() as usize / 8;
        }
    }
    long_plain_length(bytes, (bytes.len() / 8 * 8).min(BLOCK))
}

/// [`plain_length`], where the first `length` bytes are known to be plain.
fn long_plain_length(bytes: &[u8], mut length: usize) -> usize {
    let is_special = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
    // Without a branch, a block becomes vector code.
    while let Some(block) = bytes[length..].first_chunk::<BLOCK>()
        && !block.iter().fold(false, |any, byte| any | is_special(byte))
    {
        length += BLOCK;
    }
    while let Some(word) = bytes[length..].first_chunk() {
        let specials = specials_in(u64::from_le_bytes(*word));
        if specials != 0 {
            return length + specials.trailing_zeros() as usize / 8;
        }
        length += 8;
    }
    length
        + bytes[length..]
            .iter()
            .take_while(|b| !is_special(b))
            .count()
}

/// The lowest bit that is set lies in the first special byte.
fn specials_in(word: u64) -> u64 {
    let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
    let below = |word: u64, bound: u8| word.wrapping_sub(each(bound)) & !word;
    (below(word, b' ') | below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1)) & each(0x80)
}
