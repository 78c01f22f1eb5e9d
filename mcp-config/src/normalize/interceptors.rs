//! `mcpInterceptors`.

use super::field::Field;
use super::keys;
use crate::Secret;

pub(super) const KEY: &str = "mcpInterceptors";

/// Which of these exist is for the gateway to say, since an embedder registers names.
pub(super) fn read(field: &Field<'_>) -> Vec<Secret> {
    field.names().into_iter().map(Secret::from).collect()
}

/// For a file with inbound auth, where a list that is misspelt or hidden may have been a guard.
pub(super) fn refuse_unread(root: &Field<'_>) {
    let members = root.value.members().iter();
    let lists = members.filter(|member| keys::closest(&member.key, &[KEY]).is_some());
    for list in keys::latest(lists.map(|list| root.member(list)).collect()) {
        if list.key != KEY && !list.value.is_map() && !list.is_blank() && !keys::is_comment(&list) {
            list.at_key()
                .error(format_args!("unknown key; did you mean `{KEY}`?"));
        }
    }
}
