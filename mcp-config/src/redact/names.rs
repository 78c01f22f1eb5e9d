//! Names that say that their value is a secret.

const SECRET_WORDS: [&str; 15] = [
    "access_key",
    "api_key",
    "apikey",
    "authorization",
    "bearer",
    "cookie",
    "credential",
    "credentials",
    "passphrase",
    "passwd",
    "password",
    "private_key",
    "secret",
    "secret_key",
    "token",
];
/// These count only as the last word, since `bypass` and `pass_rate` name no secret.
const LAST_WORDS: [&str; 4] = ["_jwt_", "_pass_", "_pw_", "_pwd_"];

/// Whether `name` has one of the words whole, or ends in one with the words run together.
pub(super) fn tells_of_secret(name: &str) -> bool {
    let words = format!("_{}_", snake_case(name));
    let letters = words.replace(|c: char| !c.is_ascii_alphabetic(), "");
    // `PWD` alone is the shell's working directory.
    let ends_in_one = name != "PWD" && LAST_WORDS.iter().any(|word| words.ends_with(word));
    ends_in_one
        || SECRET_WORDS.iter().any(|word| {
            words.contains(&format!("_{word}_")) || letters.ends_with(&word.replace('_', ""))
        })
}

/// `X-APIToken` is `x_api_token`.
fn snake_case(key: &str) -> String {
    let characters: Vec<char> = key.chars().collect();
    let mut name = String::new();
    for (index, character) in characters.iter().enumerate() {
        let follows_lower = index > 0 && !characters[index - 1].is_ascii_uppercase();
        let precedes_lower = characters
            .get(index + 1)
            .is_some_and(char::is_ascii_lowercase);
        let starts_word = character.is_ascii_uppercase() && (follows_lower || precedes_lower);
        if (starts_word || !character.is_ascii_alphanumeric()) && !name.ends_with('_') {
            name.push('_');
        }
        if character.is_ascii_alphanumeric() {
            name.push(character.to_ascii_lowercase());
        }
    }
    name
}
