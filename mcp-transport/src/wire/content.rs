//! Content blocks for a client whose revision predates their type, and that would refuse the whole
//! result over one.

use super::{Json, Object, Version};

/// Puts each block of a tool's or a prompt's `result` into a type that `version` has. A sound
/// becomes an embedded resource, and a link a line of text.
pub fn fit_content(result: &mut Object, version: Version) {
    if version >= Version::V2025_06_18 {
        return;
    }
    edit_each(result, "content", |block| fitted(block, version));
    edit_each(result, "messages", |message| {
        let block = fitted(&message.object("content")?, version)?;
        Some(message.clone().with("content", block))
    });
}

/// Replaces the items of the array `key` for which `edit` has another.
fn edit_each(result: &mut Object, key: &str, edit: impl Fn(&Object) -> Option<Object>) {
    let before = result.get(key).and_then(Json::array).unwrap_or_default();
    let edited = |item: &Json| Some(edit(&item.object().ok()?)?.into());
    let after = Vec::from_iter(
        before
            .iter()
            .map(|it| edited(it).unwrap_or_else(|| it.clone())),
    );
    if after != before {
        result.set(key, Json::from_iter(after));
    }
}

fn fitted(block: &Object, version: Version) -> Option<Object> {
    let mut fitted = match &*block.text("type")? {
        "audio" if version < Version::V2025_03_26 => {
            let resource = Object::new()
                .with("uri", "audio://embedded")
                .with("mimeType", block.get("mimeType")?.clone())
                .with("blob", block.get("data")?.clone());
            Object::new()
                .with("type", "resource")
                .with("resource", resource)
        }
        "resource_link" => {
            let parts = ["name", "uri", "description"].map(|key| block.text(key));
            let text = Vec::from_iter(parts.into_iter().flatten()).join(": ");
            Object::new()
                .with("type", "text")
                .with("text", text.as_str())
        }
        _ => return None,
    };
    if let Some(annotations) = block.get("annotations") {
        fitted.set("annotations", annotations.clone());
    }
    Some(fitted)
}
