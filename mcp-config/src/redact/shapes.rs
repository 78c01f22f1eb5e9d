//! Secrets that can be told by their look alone.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Each alternative has one group, which is the secret; a label around it stays readable.
/// Word boundaries and case folding are ASCII, which keeps the fast engine on any text.
const PATTERN: &str = r#"(?x)
    (?-u:\b) (
        (?: gh[pousr]_ | github_pat_ | glpat- | xox[abeprs]- | whsec_ | sk- | [sr]k_live_ )
            [A-Za-z0-9_-]{3,}
      | (?: AKIA | ASIA ) [A-Z0-9]{16}
      | AIza [A-Za-z0-9_-]{30,}
      | eyJ [A-Za-z0-9_-]{8,} \. [A-Za-z0-9_-]{8,} \. [A-Za-z0-9_-]*
    )
  | (?i-u: \b bearer | authorization: \x20* basic ) \x20+ ( [A-Za-z0-9._~+/=-]+ )
  | (?i-u: token | key | password | passwd | secret ) = ["']? ( [^\s"'&,;]+ )
  | (?i-u: token | api[_-]?key | password | secret ) ["'] : \x20* ["'] ( [^"'\n]+ )
  | :// [^\s/:@]* : ( [^\s/]+ ) @
  | -----BEGIN [A-Z\x20]* PRIVATE \x20 KEY----- \s* ( [A-Za-z0-9+/=\\\s]+ )
"#;

/// What follows `Bearer` in a sentence or in a `WWW-Authenticate` challenge.
const NOT_TOKENS: [&str; 10] = [
    "auth",
    "authentication",
    "authorization",
    "error=",
    "realm=",
    "resource_metadata=",
    "scheme",
    "scope=",
    "token",
    "tokens",
];

static SHAPES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(PATTERN).expect("the pattern is a tested constant"));

/// Where `text` holds something shaped like a secret.
pub(super) fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    SHAPES.captures_iter(text).filter_map(|groups| {
        let secret = groups.iter().skip(1).flatten().next()?;
        let word = secret.as_str().trim_end_matches('.');
        let prose = NOT_TOKENS.iter().any(|not| not.eq_ignore_ascii_case(word));
        (!prose).then(|| secret.range())
    })
}
