//! `gateway.policy` and `gateway.approvals`. Every mistake here refuses the file.

use super::access::{object, pattern};
use super::field::Field;
use super::table::{Table, set};
use crate::{Action, Approvals, Approver, Rule, ToolPattern};

const MAX_RULES: usize = 1000;
const ACTIONS: [(&str, Action); 3] = [
    ("allow", Action::Allow),
    ("deny", Action::Deny),
    ("ask", Action::Ask(Approver::User)),
];
const APPROVERS: [(&str, Approver); 2] = [("user", Approver::User), ("admin", Approver::Admin)];

pub(super) fn policy(field: &Field<'_>) -> Vec<Rule> {
    let items = field.items();
    if items.len() > MAX_RULES {
        field.error(format_args!(
            "more than {MAX_RULES} rules; give one rule several `tools`"
        ));
    }
    let read = |item: &Field<'_>| object(item.require("write a rule"), rule);
    items.iter().filter_map(read).collect()
}

fn rule(table: &Table<'_>) -> Option<Rule> {
    let tools = table.get("tools");
    let patterns = required(&tools, r#"write ["server/name"], or ["*"] for every tool"#);
    let patterns = Vec::from_iter(patterns.one_or_many().iter().filter_map(pattern));
    let (action, approver) = (table.get("action"), table.get("approver"));
    let (when, reason) = (table.get("when").word(), table.get("reason").word());
    if table.field.value.member("when").is_some() && table.get("when").is_absent() {
        table
            .get("when")
            .error("empty; write a condition, or remove the key to match every call");
    }
    let action = match (
        chosen(required(&action, "write allow, deny or ask"), &ACTIONS),
        chosen(&approver, &APPROVERS),
    ) {
        (Some(Action::Ask(_)), Some(approver)) => Action::Ask(approver),
        (Some(_), Some(_)) => approver.reject(r#"only for "action": "ask"; remove it"#)?,
        (action, _) => action?,
    };
    Some(Rule {
        when,
        reason,
        ..Rule::new(patterns.into_iter().map(ToolPattern::new), action)
    })
}

/// A rule that is dropped for an empty value would let through what it was meant to stop.
fn required<'f, 'a>(field: &'f Field<'a>, advice: &str) -> &'f Field<'a> {
    if field.is_blank() && !field.is_absent() {
        field.error(format_args!("empty; {advice}"));
    }
    field.require(advice)
}

/// One of `choices`. A variable that is set to nothing does not stand for a default here.
fn chosen<T: Copy>(field: &Field<'_>, choices: &[(&str, T)]) -> Option<T> {
    let choice = field.choice(choices);
    if choice.is_none() {
        field.word();
    }
    choice
}

pub(super) fn approvals(table: &Table<'_>) -> Approvals {
    let mut approvals = Approvals::default();
    set(
        &mut approvals.wait,
        table.get("wait_seconds").seconds_or_zero(),
    );
    set(
        &mut approvals.expire_after,
        table.get("expire_after_seconds").seconds(),
    );
    approvals
}
