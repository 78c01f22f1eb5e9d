//! Reading a launcher's command line as far as the program that it runs.

use super::tables;
use crate::words::program_name;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Launcher {
    Npx,
    Uvx,
    Pipx,
}

/// Option names without their dashes, by [`Arity`].
pub(super) struct Table {
    pub(super) switches: &'static [&'static str],
    pub(super) values: &'static [&'static str],
    pub(super) texts: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arity {
    Switch,
    /// Takes the next word, whatever it is.
    Value,
    /// Takes the next word unless that looks like an option.
    Text,
    /// npx reads on as if it were `Text`; the others, as if it were a `Switch`.
    Unknown,
}

/// One option on a command line.
pub(super) struct Given<'a> {
    /// Without dashes.
    pub(super) name: &'a str,
    pub(super) is_long: bool,
    pub(super) arity: Arity,
    pub(super) value: Option<&'a str>,
    /// Whether the value was a word of its own.
    pub(super) is_apart: bool,
}

/// The launcher's part of a command line.
pub(super) struct Invocation<'a> {
    pub(super) options: Vec<Given<'a>>,
    /// The program, then its own arguments.
    pub(super) rest: &'a [&'a str],
    /// Whether a `--` stands before `rest`.
    pub(super) is_fenced: bool,
}

impl Launcher {
    /// The launcher that `command` names, also by its path or its Windows shim.
    pub(super) fn of(command: &str) -> Option<Self> {
        match program_name(command).as_str() {
            "npx" => Some(Self::Npx),
            "uvx" => Some(Self::Uvx),
            "pipx" => Some(Self::Pipx),
            _ => None,
        }
    }

    pub(super) fn arity(self, name: &str) -> Arity {
        let table = match self {
            Self::Npx => &tables::NPX,
            Self::Uvx => &tables::UVX,
            Self::Pipx => &tables::PIPX,
        };
        let classes = [
            (table.switches, Arity::Switch),
            (table.values, Arity::Value),
            (table.texts, Arity::Text),
        ];
        let class = classes.into_iter().find(|(names, _)| names.contains(&name));
        class.map_or(Arity::Unknown, |(_, arity)| arity)
    }

    pub(super) fn read<'a>(self, mut rest: &'a [&'a str]) -> Invocation<'a> {
        let mut options = Vec::new();
        while let [word, after @ ..] = rest
            && is_option(word)
        {
            rest = after;
            self.split(word.trim(), &mut options);
            if let (Some(last), [next, after @ ..]) = (options.last_mut(), rest)
                && last.value.is_none()
                && self.takes(last.arity, next)
            {
                (last.value, last.is_apart) = (Some(*next), true);
                rest = after;
            }
        }
        let fenced = rest.strip_prefix(&["--"]);
        Invocation {
            options,
            rest: fenced.unwrap_or(rest),
            is_fenced: fenced.is_some(),
        }
    }

    fn takes(self, arity: Arity, next: &str) -> bool {
        match arity {
            Arity::Value => true,
            Arity::Text | Arity::Unknown => self == Self::Npx && !next.starts_with('-'),
            Arity::Switch => false,
        }
    }

    /// Adds the options in one word.
    fn split<'a>(self, word: &'a str, options: &mut Vec<Given<'a>>) {
        let mut word = Some(word);
        while let Some(text) = word.take() {
            let is_long = text.starts_with("--");
            let text = text.trim_start_matches('-');
            if !is_long && self != Self::Npx {
                return self.split_cluster(text, options);
            }
            let (name, value) = match text.split_once('=') {
                Some((name, value)) => (name.trim_end(), Some(value)),
                None => (text, None),
            };
            let option = self.given(name, is_long, value);
            // npm splits at `=` first, so what a switch does not take is read as the next option.
            word = value.filter(|value| {
                self == Self::Npx && option.arity != Arity::Value && is_option(value)
            });
            options.push(option);
        }
    }

    /// `-qp3.13` is `-q -p 3.13`.
    fn split_cluster<'a>(self, letters: &'a str, options: &mut Vec<Given<'a>>) {
        for (start, letter) in letters.char_indices() {
            let (name, tail) = letters[start..].split_at(letter.len_utf8());
            if self.arity(name) == Arity::Value {
                let value = (!tail.is_empty()).then(|| tail.trim_start_matches('='));
                return options.push(self.given(name, false, value));
            }
            options.push(self.given(name, false, None));
        }
    }

    fn given<'a>(self, name: &'a str, is_long: bool, value: Option<&'a str>) -> Given<'a> {
        Given {
            name,
            is_long,
            arity: self.arity(name),
            value,
            is_apart: false,
        }
    }
}

fn is_option(word: &str) -> bool {
    let word = word.trim();
    word.starts_with('-') && !matches!(word, "-" | "--")
}
