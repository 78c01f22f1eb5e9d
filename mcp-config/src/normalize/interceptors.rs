//! `mcpInterceptors`.

use super::field::Field;
use crate::Secret;

/// Which of these exist is for the gateway to say, since an embedder registers names.
pub(super) fn read(field: &Field<'_>) -> Vec<Secret> {
    field.names().into_iter().map(Secret::from).collect()
}
