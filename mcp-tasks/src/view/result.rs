//! A result is stored whole, and only its views are cut.

use mcp_config::Tasks;
use mcp_transport::wire::{Json, Object};

use crate::text::{cut, or_null};

pub(crate) enum ResultView {
    Whole(Option<Json>),
    Preview(String),
}

impl ResultView {
    pub(crate) fn of(result: Option<&Json>, settings: &Tasks) -> Self {
        match result.map(Json::as_str) {
            Some(text) if text.len() > settings.max_result_bytes => {
                Self::Preview(cut(text, settings.result_preview_max_chars))
            }
            _ => Self::Whole(result.cloned()),
        }
    }

    /// The result and the preview, of which at most one is there.
    pub(super) fn into_parts(self) -> (Option<Json>, Option<String>) {
        match self {
            Self::Whole(result) => (result, None),
            Self::Preview(preview) => (None, Some(preview)),
        }
    }

    pub(crate) fn add_to(self, view: &mut Object) {
        let (result, preview) = self.into_parts();
        view.set("result", or_null(result));
        view.set("result_preview", or_null(preview.as_deref()));
        view.set("result_truncated", preview.is_some());
    }
}
