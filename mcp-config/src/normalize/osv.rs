//! `gateway.osv`.

use super::table::{Table, set};
use crate::Osv;

pub(super) fn settings(table: &Table<'_>) -> Osv {
    let mut osv = Osv::default();
    set(&mut osv.enabled, table.get("enabled").flag());
    let endpoint = table.get("endpoint").http_url();
    set(&mut osv.endpoint, endpoint.map(|(text, _)| text.into()));
    osv
}
