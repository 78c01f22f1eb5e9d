//! Which of a server's tools are exposed.

/// Patterns over a server's own tool names, in which `*` is any text and `?` any one character.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolFilter {
    /// When not empty, exactly the tools that match are exposed, whatever `exclude` says.
    pub include: Vec<String>,
    /// Tools to hide.
    pub exclude: Vec<String>,
    /// `disabledTools`: tools to hide, whatever `include` says.
    pub disabled: Vec<String>,
}

impl ToolFilter {
    /// Whether the tool that its server calls `raw_name` is exposed.
    pub fn admits(&self, raw_name: &str) -> bool {
        let listed = |patterns: &[String]| patterns.iter().any(|glob| matches(glob, raw_name));
        if listed(&self.disabled) {
            false
        } else if self.include.is_empty() {
            !listed(&self.exclude)
        } else {
            listed(&self.include)
        }
    }
}

/// Only the latest `*` is ever retried, so the time is at worst the product of the lengths.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name) = (pattern.chars(), name.chars());
    let mut latest_star = None;
    loop {
        let wanted = pattern.next();
        if wanted == Some('*') {
            latest_star = Some((pattern.clone(), name.clone()));
            continue;
        }
        match (wanted, name.next()) {
            (None, None) => return true,
            (Some(wanted), Some(found)) if wanted == '?' || wanted == found => continue,
            _ => {}
        }
        let Some((after_star, unclaimed)) = &mut latest_star else {
            return false;
        };
        if unclaimed.next().is_none() {
            return false;
        }
        (pattern, name) = (after_star.clone(), unclaimed.clone());
    }
}
