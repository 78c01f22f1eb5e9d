//! Who holds a name that more than one server wants.

use std::collections::BTreeMap;

use mcp_transport::wire::ListKind;
use serde::{Deserialize, Serialize};

/// The holders of names and URIs. A holder keeps its name for as long as it is configured and does
/// not withdraw it, so a server that is added, or is the only one up, cannot take over another's
/// calls. Stored between runs, the claims make that hold across restarts too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    pub(crate) tools: Holders,
    pub(crate) prompts: Holders,
    pub(crate) resources: Holders,
    /// The last server to have been the only one with resources, whose URIs were shown unmarked.
    #[serde(skip)]
    pub(crate) sole_resource_server: Option<String>,
    #[serde(skip)]
    pub(crate) are_lost: bool,
}

impl Claims {
    /// Stands in for stored claims that cannot be read: a name that two servers may want goes to neither.
    pub fn lost() -> Self {
        Self {
            are_lost: true,
            ..Self::default()
        }
    }

    pub(crate) fn of(&self, kind: ListKind) -> &Holders {
        match kind {
            ListKind::Tools => &self.tools,
            ListKind::Prompts => &self.prompts,
            _ => &self.resources,
        }
    }

    pub(crate) fn of_mut(&mut self, kind: ListKind) -> &mut Holders {
        match kind {
            ListKind::Tools => &mut self.tools,
            ListKind::Prompts => &mut self.prompts,
            _ => &mut self.resources,
        }
    }

    /// Adds the claims of `earlier` that are still `held`: a rival that is down today may be back
    /// tomorrow.
    pub(crate) fn keep(&mut self, earlier: &Self, held: &Self) {
        for (kept, earlier, held) in [
            (&mut self.tools, &earlier.tools, &held.tools),
            (&mut self.prompts, &earlier.prompts, &held.prompts),
            (&mut self.resources, &earlier.resources, &held.resources),
        ] {
            let standing = earlier
                .iter()
                .filter(|(name, holder)| held.get(*name) == Some(holder));
            kept.extend(standing.map(|(name, holder)| (name.clone(), holder.clone())));
        }
    }
}

/// By exposed name.
pub(crate) type Holders = BTreeMap<String, Holder>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub(crate) server: String,
    /// The server's own name for the entry.
    pub(crate) name: String,
}
