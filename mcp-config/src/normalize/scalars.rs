//! Reading a field as text, a path, a switch, a number or a duration.
//!
//! Any of them may be written as a string, because that is the only way to use a variable.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf, is_separator};
use std::time::Duration;

use url::Url;

use super::field::Field;
use super::schema::Asked;
use crate::document::Value;
use crate::redact::suspects::is_token_like;
use crate::variables::{Definitions, Expansion, is_name};

/// Ten years: long enough to mean "never", and far from overflowing an `Instant`.
const MAX_SECONDS: f64 = 315_360_000.0;
const MIN_SECONDS: f64 = 0.001;
/// Counts size semaphores, whose own limit is 2^29 on 32-bit machines.
pub(super) const MAX_COUNT: usize = 100_000_000;
pub(super) const TRUE_WORDS: [&str; 4] = ["true", "1", "yes", "on"];
pub(super) const FALSE_WORDS: [&str; 4] = ["false", "0", "no", "off"];

impl Field<'_> {
    /// Text in which an unset variable is a warning, and is left empty.
    pub(super) fn text(&self) -> Option<String> {
        let expansion = self.expansion()?;
        self.report_gaps(&expansion);
        Some(expansion.text)
    }

    /// Text that is of no use, or unsafe, with a part missing: an unset variable holds the server
    /// back.
    pub(super) fn whole_text(&self) -> Option<String> {
        self.if_whole(self.expansion()?)
    }

    pub(super) fn if_whole(&self, expansion: Expansion) -> Option<String> {
        for gap in &expansion.gaps {
            self.hold_back(gap);
        }
        expansion.gaps.is_empty().then_some(expansion.text)
    }

    /// [`whole_text`](Self::whole_text) that is written as a string and is not blank, trimmed.
    pub(super) fn word(&self) -> Option<String> {
        self.note(Asked::string);
        if !matches!(self.value, Value::Text(_)) {
            self.expected("a string", "write one value, in quotes");
            return None;
        }
        match self.whole_text()?.trim() {
            "" => self.reject("empty; give it a value, or remove the key"),
            word => Some(word.to_owned()),
        }
    }

    /// A list of names, or one name alone.
    pub(super) fn names(&self) -> Vec<String> {
        match self.value {
            _ if self.is_blank() => Vec::new(),
            Value::List(_) => {
                let items = self.items();
                let names = items
                    .iter()
                    .filter_map(|item| item.require("write a name").whole_text());
                names.collect()
            }
            _ => self.word().into_iter().collect(),
        }
    }

    /// The items of a list, or one value alone, for a reader that checks each in its place.
    pub(super) fn one_or_many(&self) -> Vec<Self> {
        let items = match self.value {
            _ if self.is_blank() => return Vec::new(),
            Value::List(_) => self.items(),
            _ => return vec![self.clone()],
        };
        for item in &items {
            item.require("write a name");
        }
        items
    }

    /// The path of a file that no server is to read. It may start with `~`, or be relative to the
    /// config file.
    pub(super) fn private_file(&self) -> Option<PathBuf> {
        let path = self.resolve(&self.word()?)?;
        self.scope.source.variables.note_private(&path);
        Some(path)
    }

    pub(super) fn resolve(&self, path: &str) -> Option<PathBuf> {
        self.resolve_in(&self.scope.source.directory, path)
    }

    pub(super) fn resolve_in_project(&self, path: &str) -> Option<PathBuf> {
        self.resolve_in(&self.scope.source.project, path)
    }

    fn resolve_in(&self, directory: &Path, path: &str) -> Option<PathBuf> {
        Some(directory.join(self.with_home(path)?).components().collect())
    }

    pub(super) fn with_home(&self, path: &str) -> Option<String> {
        let is_home = |rest: &&str| rest.is_empty() || rest.starts_with(is_separator);
        let Some(rest) = path.strip_prefix('~').filter(is_home) else {
            return Some(path.to_owned());
        };
        match self
            .scope
            .source
            .environment
            .home()
            .and_then(|home| home.to_str())
        {
            Some(home) => Some(format!("{home}{rest}")),
            None => self.reject("the home directory is unknown; write the path without ~"),
        }
    }

    /// The text as written, since a server may care about the spelling, and its parsed form.
    pub(super) fn http_url(&self) -> Option<(String, Url)> {
        let text = self.word()?;
        // The parser forgives `http:/host` and drops line breaks, which hides a bad paste.
        let scheme = text
            .split_once("://")
            .map(|(scheme, _)| scheme.to_lowercase());
        let problem = match Url::parse(&text) {
            _ if !matches!(scheme.as_deref(), Some("http" | "https")) => "wrong scheme".to_owned(),
            _ if text.contains(char::is_control) => "a control character".to_owned(),
            Ok(url) => return Some((text, url)),
            Err(error) => error.to_string(),
        };
        self.reject(format_args!(
            "not an http or https URL ({problem}); write it like https://host/path"
        ))
    }

    /// [`http_url`](Self::http_url) whose answers nobody on the network can forge.
    pub(super) fn secure_url(&self) -> Option<(String, Url)> {
        let (text, url) = self.http_url()?;
        if url.scheme() == "https" || crate::is_loopback(&url) {
            return Some((text, url));
        }
        self.reject("plain http is safe only on loopback; write an https URL")
    }

    pub(super) fn flag(&self) -> Option<bool> {
        self.note(Asked::flag);
        self.parse_flag(&self.setting("true or false")?)
    }

    /// A flag that turns something off, so that its default is no safe guess: an unset variable
    /// holds the server back.
    pub(super) fn switch(&self) -> Option<bool> {
        self.note(Asked::flag);
        match self.value.scalar() {
            Some(_) => self.parse_flag(&self.whole_text()?),
            None => self.flag(),
        }
    }

    fn parse_flag(&self, text: &str) -> Option<bool> {
        parse_flag(text).or_else(|| self.reject("not a switch; write true or false"))
    }

    /// One of `choices`, whatever its case and punctuation.
    pub(super) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        let letters = |text: &str| text.replace(['-', '_', ' '], "").to_lowercase();
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        self.note(|asked| asked.choice(&names));
        let one_of = format!("one of {}", names.join(", "));
        let written = letters(&self.setting(&one_of)?);
        match choices.iter().find(|(name, _)| letters(name) == written) {
            Some((_, choice)) => Some(*choice),
            None => self.reject(format_args!("unknown value; write {one_of}")),
        }
    }

    pub(super) fn number(&self) -> Option<f64> {
        self.note(Asked::number);
        match self.setting("a number")?.parse::<f64>() {
            Ok(number) if number.is_finite() => Some(number),
            _ => self.reject("not a number; write digits with no unit, such as 30 or 2.5"),
        }
    }

    pub(super) fn integer(&self, range: RangeInclusive<usize>) -> Option<usize> {
        self.note(|asked| asked.integer_in(&range));
        let number = self.number()?;
        let integer = number as usize;
        if integer as f64 == number && range.contains(&integer) {
            return Some(integer);
        }
        let (least, most) = range.into_inner();
        self.reject(format_args!(
            "out of range; write a whole number from {least} to {most}"
        ))
    }

    /// A whole number of seconds in `range`.
    pub(super) fn whole_seconds(&self, range: RangeInclusive<usize>) -> Option<Duration> {
        self.integer(range).map(|it| Duration::from_secs(it as u64))
    }

    pub(super) fn count(&self) -> Option<usize> {
        self.integer(1..=MAX_COUNT)
    }

    /// A time limit in seconds, which zero would make useless.
    pub(super) fn seconds(&self) -> Option<Duration> {
        self.note(|asked| asked.number_in(MIN_SECONDS..=MAX_SECONDS));
        self.duration(self.number()?)
    }

    /// A wait in seconds, where zero is no wait.
    pub(super) fn seconds_or_zero(&self) -> Option<Duration> {
        self.note(|asked| asked.number_in(0.0..=MAX_SECONDS));
        match self.number()? {
            0.0 => Some(Duration::ZERO),
            seconds => self.duration(seconds),
        }
    }

    /// An expiry in seconds, where zero or less is never.
    pub(super) fn seconds_or_never(&self) -> Option<Duration> {
        self.duration(self.number().filter(|seconds| *seconds > 0.0)?)
    }

    pub(super) fn duration(&self, seconds: f64) -> Option<Duration> {
        if (MIN_SECONDS..=MAX_SECONDS).contains(&seconds) {
            return Some(Duration::from_secs_f64(seconds));
        }
        self.reject(format_args!(
            "out of range; write from {MIN_SECONDS} to {MAX_SECONDS} seconds"
        ))
    }

    /// The text of a value that has a default, which applies when it is empty or has a gap.
    fn setting(&self, what: &str) -> Option<String> {
        if self.value.scalar().is_none() {
            self.expected(what, "write a single value");
            return None;
        }
        let expansion = self.expansion()?;
        self.report_gaps(&expansion);
        let text = expansion.text.trim();
        (expansion.gaps.is_empty() && !text.is_empty()).then(|| text.to_owned())
    }

    /// The variable that this field names, and its value. People paste the value itself here.
    pub(super) fn named_variable(&self) -> Option<(String, Expansion)> {
        let name = self.word()?;
        if !is_name(&name) {
            return self
                .reject("not a variable's name; put the value in a variable, and name that");
        }
        let mut value = self.expand(&format!("${{{name}}}"))?;
        let is_printable = !is_token_like(&name) && !name.contains(char::is_lowercase);
        let shown = if is_printable { &name } else { "named here" };
        for gap in &mut value.gaps {
            *gap = format!("the variable {shown} is not set; set it");
        }
        Some((name, value))
    }

    pub(super) fn report_gaps(&self, expansion: &Expansion) {
        for gap in &expansion.gaps {
            self.complain(gap);
        }
    }

    pub(super) fn expansion(&self) -> Option<Expansion> {
        self.note(Asked::text);
        let Some(template) = self.value.scalar() else {
            self.expected("a string", "write one value, in quotes");
            return None;
        };
        self.expand(template)
    }

    /// Expands `template`, which is this field's text or a part of it.
    pub(super) fn expand(&self, template: &str) -> Option<Expansion> {
        let expansion = self.expand_any(template)?;
        if expansion.text.contains('\0') {
            return self.reject("holds a NUL character; remove it");
        }
        Some(expansion)
    }

    /// [`expand`](Self::expand) for a reader that judges the characters itself.
    pub(super) fn expand_any(&self, template: &str) -> Option<Expansion> {
        self.note(Asked::string);
        // JSON reads the `\n` and `\t` of `"C:\new\tools"` as escapes, and finds nothing wrong.
        if let [b'A'..=b'Z' | b'a'..=b'z', b':', 0x08..=0x0D, ..] = template.as_bytes() {
            self.warn(r"a backslash in this path was read as an escape; write it as \\, or use /");
        }
        let none = Definitions::new();
        let own = self.scope.own_variables.get().unwrap_or(&none);
        match self.scope.source.variables.expand(template, own) {
            Ok(mut expansion) => {
                let mut findings = self.scope.findings.borrow_mut();
                findings.credentials.append(&mut expansion.credentials);
                expansion.gaps.dedup();
                Some(expansion)
            }
            Err(overflow) => self.reject(overflow),
        }
    }
}

pub(super) fn parse_flag(text: &str) -> Option<bool> {
    let is_one_of = |words: [&str; 4]| {
        words
            .iter()
            .any(|word| word.eq_ignore_ascii_case(text.trim()))
    };
    (is_one_of(TRUE_WORDS) || is_one_of(FALSE_WORDS)).then(|| is_one_of(TRUE_WORDS))
}
