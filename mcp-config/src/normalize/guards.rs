//! `gateway.guards`.

use super::table::Table;
use crate::{GuardAction, Guards};

const ACTIONS: [(&str, GuardAction); 3] = [
    ("off", GuardAction::Off),
    ("warn", GuardAction::Warn),
    ("withhold", GuardAction::Withhold),
];

pub(super) fn settings(table: &Table<'_>) -> Guards {
    let action = |key| table.get(key).choice(&ACTIONS).unwrap_or_default();
    Guards {
        suspicious_descriptions: action("suspicious_descriptions"),
        changed_definitions: action("changed_definitions"),
    }
}
