//! Rules on tool calls: `gateway.policy` and `gateway.approvals`.

use std::time::Duration;

use crate::access::halves;
use crate::pattern::matches;

/// One rule of `gateway.policy`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rule {
    /// The tools that it is about.
    pub tools: Vec<ToolPattern>,
    /// A condition in CEL. Without one, the rule matches every call of its tools.
    pub when: Option<String>,
    /// What becomes of a call that it matches.
    pub action: Action,
    /// What the model is told of a denial, and a person of a request.
    pub reason: Option<String>,
}

impl Rule {
    /// A rule that matches every call of `tools`.
    pub fn new(tools: impl IntoIterator<Item = ToolPattern>, action: Action) -> Self {
        Self {
            tools: tools.into_iter().collect(),
            when: None,
            action,
            reason: None,
        }
    }

    /// Whether it is about the tool that `server` itself calls `name`.
    pub fn covers(&self, server: &str, name: &str) -> bool {
        self.tools.iter().any(|it| it.matches(server, name))
    }
}

/// What becomes of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It is made.
    Allow,
    /// It is refused.
    Deny,
    /// It is made once a person has approved it.
    Ask(Approver),
}

impl Action {
    /// `allow`, `deny` or `ask`, as the `action` key spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Deny => "deny",
            Self::Ask(_) => "ask",
        }
    }
}

/// Who may approve a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Approver {
    /// The caller's user, in their client. An admin decides if the client cannot ask.
    #[default]
    User,
    /// Only an admin.
    Admin,
}

impl Approver {
    /// `user` or `admin`, as the `approver` key spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Admin => "admin",
        }
    }
}

/// A pattern of a [`Group`](crate::Group), split once, since every call is matched against it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolPattern {
    text: String,
    /// Each place of a `/` that may end the server's half.
    slashes: Vec<usize>,
}

impl ToolPattern {
    /// A pattern of the form `server/own name`. Text of any other form matches nothing.
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self {
            slashes: halves(&text).map(|(server, _)| server.len()).collect(),
            text,
        }
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it could match a tool of `server`.
    pub fn touches(&self, server: &str) -> bool {
        self.halves().any(|(servers, _)| fits(servers, server))
    }

    /// Whether it names `server` outright, and yet matches none of its `tools`.
    pub fn misses<'a>(&self, server: &str, mut tools: impl Iterator<Item = &'a str>) -> bool {
        self.halves().any(|(named, _)| named == server) && !tools.any(|it| self.matches(server, it))
    }

    fn matches(&self, server: &str, name: &str) -> bool {
        (self.halves()).any(|(servers, names)| fits(servers, server) && fits(names, name))
    }

    fn halves(&self) -> impl Iterator<Item = (&str, &str)> {
        let slashes = self.slashes.iter();
        slashes.map(|slash| (&self.text[..*slash], &self.text[slash + 1..]))
    }
}

fn fits(glob: &str, name: &str) -> bool {
    glob == "*" || glob == name || matches(glob, name)
}

/// The `gateway.approvals` block.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Approvals {
    /// `wait_seconds`: how long a call waits for an admin before it tells the model to try later.
    pub wait: Duration,
    /// `expire_after_seconds`: how long a request waits for its answer, and the answer for its call.
    pub expire_after: Duration,
}

impl Default for Approvals {
    fn default() -> Self {
        Self {
            wait: Duration::from_secs(45),
            expire_after: Duration::from_secs(3600),
        }
    }
}
