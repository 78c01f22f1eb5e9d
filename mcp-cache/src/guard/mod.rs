//! Guards on what servers' definitions of tools and skills say: a scan for injected instructions, and a memory of
//! each definition, so that a server cannot quietly change one that was trusted.

mod board;
mod phrases;
mod pins;
mod scan;

use mcp_config::{GuardAction, Guards};
use mcp_transport::wire::ListKind;

pub(crate) use board::PinBoard;
pub use pins::Pins;
pub(crate) use pins::{Digest, digest};
pub use scan::{Suspicion, scan};

use crate::item::Item;

/// The guards as they are set for one build of a catalog.
pub(crate) struct Inspector<'a> {
    pub(crate) guards: &'a Guards,
    pub(crate) pins: &'a mut Pins,
    /// Whether the list is what a server with an MCP App shows to clients that draw none.
    pub(crate) is_text_only: bool,
}

/// What the guards have caught of one server.
#[derive(Clone, Default)]
pub(crate) struct Caught {
    pub(crate) warnings: Vec<String>,
    pub(crate) changed: Vec<String>,
}

impl Inspector<'_> {
    /// Why `tool`, or a skill, is to be withheld, if it is. Whatever is wrong with it goes to `caught`.
    pub(crate) fn inspect(
        &mut self,
        server: &str,
        (kind, tool): (ListKind, &Item),
        caught: &mut Caught,
    ) -> Option<&'static str> {
        if tool.utility.is_some() {
            return None;
        }
        let mut withheld = None;
        let mut report = |action, problem: &'static str, detail: &str| {
            let is_withheld = action == GuardAction::Withhold;
            let fate = if is_withheld {
                "is withheld"
            } else {
                "is listed"
            };
            let name = format!("{:.200}", tool.identity);
            let warning = format!(
                "{}: {name:?} {fate}: {problem}{detail}",
                kind.words().entries
            );
            caught.warnings.push(warning);
            withheld = withheld.or(is_withheld.then_some(problem));
        };

        let action = self.guards.suspicious_descriptions;
        if action != GuardAction::Off && !tool.suspicions().is_empty() {
            let found: Vec<_> = tool.suspicions().iter().map(|it| it.as_str()).collect();
            let detail = format!(" ({})", found.join("; "));
            report(action, "its description is suspicious", &detail);
        }
        let action = self.guards.changed_definitions;
        // With nothing to compare, a warning on every tool would say nothing.
        let is_moot = action == GuardAction::Warn && self.pins.are_lost();
        if action != GuardAction::Off
            && !is_moot
            && !self.pins.admit(server, tool, self.is_text_only)
        {
            report(action, "its definition has changed and is not approved", "");
            caught.changed.push(tool.identity.clone());
        }
        withheld
    }
}
