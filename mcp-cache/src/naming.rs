//! Exposed names: legal for model APIs, within the length limit, distinct and repeatable.

use std::collections::HashSet;

use mcp_config::{Naming, Server};
use sha2::{Digest, Sha256};

use crate::claims::Holder;

/// An underscore and eight hex digits.
const SUFFIX_LENGTH: usize = 9;

/// A tool or prompt that needs a name.
#[derive(Clone, Copy)]
pub(crate) struct Applicant<'a> {
    pub(crate) server: &'a Server,
    pub(crate) name: &'a str,
    pub(crate) alias: Option<&'a str>,
}

impl Applicant<'_> {
    /// The name that it gets unless another holds it. It depends on nothing but this applicant.
    pub(crate) fn first_choice(&self, naming: &Naming) -> String {
        let plain = self.spell(naming, usize::MAX);
        // Names in other scripts would all be the same row of underscores.
        let is_readable =
            self.alias.is_some() || (self.name.is_ascii() && self.server_part().is_ascii());
        if is_readable && plain.len() <= naming.max_length {
            plain
        } else {
            self.suffixed(naming, 0)
        }
    }

    pub(crate) fn is(&self, holder: &Holder) -> bool {
        holder.server == self.server.name && holder.name == self.name
    }

    fn server_part(&self) -> &str {
        if self.server.tool_name_prefix {
            &self.server.name
        } else {
            ""
        }
    }

    fn suffixed(&self, naming: &Naming, attempt: u64) -> String {
        let digest = Sha256::new()
            .chain_update(&self.server.name)
            .chain_update([0])
            .chain_update(self.name)
            .chain_update(attempt.to_be_bytes())
            .finalize();
        let room = naming.max_length.saturating_sub(SUFFIX_LENGTH);
        format!(
            "{:.room$}_{}",
            self.spell(naming, room),
            hex::encode(&digest[..4])
        )
    }

    /// To fit `room`, the server's name gives way first: the tool's says more to a model.
    fn spell(&self, naming: &Naming, room: usize) -> String {
        let tool = legal(self.alias.unwrap_or(self.name));
        if self.alias.is_some() || !self.server.tool_name_prefix {
            return well_begun(tool);
        }
        let fixed = naming
            .template
            .replace("{server}", "")
            .replace("{tool}", &tool);
        let mut server = legal(&self.server.name);
        server.truncate(room.saturating_sub(fixed.len()).max(room / 3));
        well_begun(
            naming
                .template
                .replace("{server}", &server)
                .replace("{tool}", &tool),
        )
    }
}

fn legal(name: &str) -> String {
    let replace = |c: char| {
        if c.is_ascii_alphanumeric() || c == '-' {
            c
        } else {
            '_'
        }
    };
    name.chars().map(replace).collect()
}

/// Some model APIs want a letter or an underscore first.
fn well_begun(mut name: String) -> String {
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        name.insert(0, '_');
    }
    name
}

/// Whether `server`, whose list is not known, might turn out to have an entry exposed as `name`.
pub(crate) fn could_produce(server: &Server, naming: &Naming, name: &str) -> bool {
    let has_suffix = name.rsplit_once('_').is_some_and(|(_, end)| {
        end.len() == SUFFIX_LENGTH - 1 && end.bytes().all(|byte| byte.is_ascii_hexdigit())
    });
    !server.tool_name_prefix
        || has_suffix
        || fits_template(&server.name, naming, name)
        || server.aliases.values().any(|alias| name.ends_with(alias))
}

/// Which of `servers` the exposed `name` is named after, whatever their lists hold.
pub fn named_after<'a>(
    servers: impl IntoIterator<Item = &'a str>,
    naming: &Naming,
    name: &str,
) -> Option<&'a str> {
    let fitting = (servers.into_iter()).filter(|server| fits_template(server, naming, name));
    let longest = fitting.max_by_key(|server| server.len());
    longest.filter(|_| naming.template.contains("{server}"))
}

fn fits_template(server: &str, naming: &Naming, name: &str) -> bool {
    let pattern = naming.template.replace("{server}", &legal(server));
    let (before, after) = pattern.split_once("{tool}").unwrap_or_default();
    let fits =
        |name: &str| name.starts_with(before) && (after.contains('{') || name.ends_with(after));
    fits(name) || name.strip_prefix('_').is_some_and(fits)
}

/// Gives each applicant a name of its own, in the applicants' order.
///
/// A first choice that is neither `reserved` nor `is_taken` goes to an alias, then to the applicant
/// that already `holds` it, then to the earliest server, and within a server to a name that needed no
/// change.
pub(crate) fn assign(
    applicants: &[Applicant<'_>],
    naming: &Naming,
    reserved: HashSet<String>,
    holds: impl Fn(&Applicant<'_>, &str) -> bool,
    is_taken: impl Fn(&Applicant<'_>, &str) -> bool,
) -> Vec<String> {
    let mut server_rank = 0;
    let mut queue = Vec::with_capacity(applicants.len());
    for (index, applicant) in applicants.iter().enumerate() {
        if index > 0 && applicants[index - 1].server.name != applicant.server.name {
            server_rank += 1;
        }
        let choice = applicant.first_choice(naming);
        let was_changed = legal(applicant.name) != applicant.name;
        let rank = (
            applicant.alias.is_none(),
            !holds(applicant, &choice),
            server_rank,
            was_changed,
        );
        queue.push((rank, index, choice));
    }
    queue.sort();

    let mut given = reserved;
    let mut take =
        |index, name: &String| !is_taken(&applicants[index], name) && given.insert(name.clone());
    let mut names = vec![String::new(); applicants.len()];
    let mut losers = Vec::new();
    for (_, index, choice) in queue {
        if take(index, &choice) {
            names[index] = choice
        } else {
            losers.push(index)
        }
    }
    for index in losers {
        let mut attempts = (0..).map(|attempt| applicants[index].suffixed(naming, attempt));
        names[index] = attempts.find(|name| take(index, name)).unwrap_or_default();
    }
    names
}
