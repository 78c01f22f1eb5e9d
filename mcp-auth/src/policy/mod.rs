//! Judging a tool call by `gateway.policy`.
//!
//! ```
//! use mcp_auth::Caller;
//! use mcp_auth::policy::{Call, Policy, Tool};
//! use mcp_config::{Action, Rule, ToolPattern};
//!
//! let policy = Policy::new(&[Rule::new([ToolPattern::new("files/delete_*")], Action::Deny)]);
//! let caller = Caller::local();
//! let call = |tool| Call::new(&caller, "files", Tool::new(tool), r#"{"path": "notes.txt"}"#);
//!
//! assert_eq!(policy.judge(&call("delete_file")).map(|it| it.action()), Some(Action::Deny));
//! assert!(policy.judge(&call("read_file")).is_none());
//! ```
//!
//! Whatever is in doubt is denied: a condition that cannot be evaluated, and arguments that a server
//! might read in another way than a condition does.

mod ambiguity;
#[cfg(feature = "cel")]
mod condition;
#[cfg(not(feature = "cel"))]
#[path = "no_condition.rs"]
mod condition;

use mcp_config::{Action, Rule};

pub use self::ambiguity::check_arguments;
pub(crate) use self::ambiguity::checked_members;
use self::condition::{Compiler, Condition, Evaluator};
use crate::Caller;

/// The rules of one config, with their conditions compiled.
pub struct Policy {
    rules: Vec<CompiledRule>,
    /// Absent if no rule has a condition.
    evaluator: Option<Evaluator>,
}

struct CompiledRule {
    rule: Rule,
    condition: Option<Result<Condition, String>>,
}

/// A tool call, as its server will get it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// Who makes it.
    pub caller: &'a Caller,
    /// The caller's groups.
    pub groups: &'a [String],
    /// The server's name.
    pub server: &'a str,
    /// The tool.
    pub tool: Tool<'a>,
    /// The arguments, as the JSON text of an object.
    pub arguments: &'a str,
}

/// What a rule can know of a tool.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Tool<'a> {
    /// Its server's own name for it.
    pub name: &'a str,
    /// Whether it changes nothing.
    pub is_read_only: bool,
    /// Whether it may delete or overwrite.
    pub is_destructive: bool,
    /// Whether it reaches things outside its server.
    pub is_open_world: bool,
}

/// The rule that decides a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ruling<'a> {
    /// Its place among the rules, from 0.
    pub index: usize,
    /// The rule.
    pub rule: &'a Rule,
    /// Why its condition could not say, which denies the call.
    pub doubt: Option<Doubt>,
}

/// Why a call cannot be judged. Its text may name an argument, and quotes no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Doubt(String);

impl<'a> Call<'a> {
    /// A call by someone who is in no group.
    pub fn new(caller: &'a Caller, server: &'a str, tool: Tool<'a>, arguments: &'a str) -> Self {
        Self {
            caller,
            groups: &[],
            server,
            tool,
            arguments,
        }
    }
}

impl<'a> Tool<'a> {
    /// A tool with no annotations.
    pub fn new(name: &'a str) -> Self {
        Self {
            name,
            is_read_only: false,
            is_destructive: true,
            is_open_world: true,
        }
    }
}

impl Ruling<'_> {
    /// What becomes of the call.
    pub fn action(&self) -> Action {
        match self.doubt {
            Some(_) => Action::Deny,
            None => self.rule.action,
        }
    }
}

impl Policy {
    /// Compiles `rules`. One that is among the [`mistakes`](Self::mistakes) denies the calls that reach it.
    pub fn new(rules: &[Rule]) -> Self {
        let mut compiler = None;
        let compile = |rule: &Rule| CompiledRule {
            condition: (rule.when.as_ref())
                .map(|it| compiler.get_or_insert_with(Compiler::new).compile(it)),
            rule: rule.clone(),
        };
        Self {
            rules: rules.iter().map(compile).collect(),
            evaluator: compiler.map(Compiler::finish),
        }
    }

    /// What is wrong with each condition that does not compile, and the place of its rule.
    pub fn mistakes(&self) -> impl Iterator<Item = (usize, &str)> {
        let rules = self.rules.iter().enumerate();
        rules.filter_map(|(index, it)| {
            Some((index, it.condition.as_ref()?.as_ref().err()?.as_str()))
        })
    }

    /// Whether it has no rules.
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// The first rule that matches `call`, or that cannot tell.
    pub fn judge(&self, call: &Call<'_>) -> Option<Ruling<'_>> {
        let mut evaluation = self.evaluator.as_ref().map(|it| it.begin(call));
        for (index, CompiledRule { rule, condition }) in self.rules.iter().enumerate() {
            if !rule.covers(call.server, call.tool.name) {
                continue;
            }
            let holds = match (condition, &mut evaluation) {
                (None, _) => Ok(true),
                (Some(Ok(condition)), Some(evaluation)) => evaluation.holds(condition),
                (Some(_), _) => Err(Doubt("the condition has a mistake".into())),
            };
            if holds != Ok(false) {
                let doubt = holds.err();
                return Some(Ruling { index, rule, doubt });
            }
        }
        None
    }
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list()
            .entries(self.rules.iter().map(|it| &it.rule))
            .finish()
    }
}
