//! JSON, with comments and trailing commas.

use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions, ParseStringErrorKind, ast};

use super::{MAX_DEPTH, Member, Node, SyntaxError, Value};
use crate::diagnostic::Position;

pub(super) fn parse(text: &str) -> Result<Option<Node>, SyntaxError> {
    // Leniency stops where it would guess: JSON5 reads `"C:\demo"` as `C:demo`.
    let options = ParseOptions {
        allow_extended_string_escapes: false,
        allow_hexadecimal_numbers: false,
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options)
        .map_err(|error| explain(&error, text))?;
    let mut converter = Converter {
        text,
        offset: 0,
        position: Position::START,
    };
    parsed.value.map(|root| converter.node(root, 1)).transpose()
}

/// Visits the tree in the order of the text, so that positions are counted in one pass.
struct Converter<'t> {
    text: &'t str,
    offset: usize,
    position: Position,
}

impl Converter<'_> {
    fn node(&mut self, value: ast::Value<'_>, depth: usize) -> Result<Node, SyntaxError> {
        let position = self.advance_to(value.start());
        let value = match value {
            ast::Value::NullKeyword(_) => Value::Null,
            ast::Value::BooleanLit(flag) => Value::Bool(flag.value.to_string()),
            ast::Value::NumberLit(number) => Value::Number(number.value.to_owned()),
            ast::Value::StringLit(text) => Value::Text(text.value.into_owned()),
            _ if depth > MAX_DEPTH => return Err(SyntaxError::too_deep(position)),
            ast::Value::Array(array) => {
                let items = array.elements.into_iter();
                let items = items.map(|item| self.node(item, depth + 1));
                Value::List(items.collect::<Result<_, _>>()?)
            }
            ast::Value::Object(object) => {
                let members = object.properties.into_iter().map(|property| {
                    Ok(Member {
                        position: self.advance_to(property.start()),
                        key: property.name.into_string(),
                        node: self.node(property.value, depth + 1)?,
                    })
                });
                Value::Map(members.collect::<Result<_, _>>()?)
            }
        };
        Ok(Node { position, value })
    }

    fn advance_to(&mut self, offset: usize) -> Position {
        let skipped = self.text.get(self.offset..offset).unwrap_or_default();
        self.position = self.position.after(skipped);
        self.offset = offset;
        self.position
    }
}

fn explain(error: &ParseError, text: &str) -> SyntaxError {
    use ParseErrorKind as Kind;

    let position = Position {
        line: error.line_display(),
        column: error.column_display(),
    };
    let rest = text.get(error.range().start..).unwrap_or_default();
    let advice = match error.kind() {
        Kind::NestingDepthExceeded => return SyntaxError::too_deep(position),
        Kind::String(ParseStringErrorKind::UnterminatedStringLiteral) => "add the closing quote",
        // The parser's own words would quote part of the string.
        Kind::String(_) => {
            let message = r"invalid escape in a string; write a backslash as \\, or use / in paths";
            return SyntaxError::new(position, message);
        }
        _ if rest.starts_with(['“', '”', '„', '‘', '’']) => {
            "replace curly quotes with \""
        }
        _ if rest.starts_with('#') => "start a comment with //",
        Kind::ExpectedComma => "add a comma before the next item, or close the list or object",
        Kind::ExpectedColonAfterObjectKey => r#"write "key": value"#,
        Kind::UnterminatedArray => "add the closing ]",
        Kind::UnterminatedObject => "add the closing }",
        Kind::UnterminatedCommentBlock => "add the closing */",
        Kind::MultipleRootJsonValues => "put everything inside one pair of braces",
        Kind::UnexpectedComma => "remove it",
        _ => "check the quotes, commas and brackets here",
    };
    let problem = error.kind().to_string().to_lowercase();
    SyntaxError::new(position, format!("invalid JSON: {problem}; {advice}"))
}
