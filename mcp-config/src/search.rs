//! Tool search, and the hints that steer a model to a tool.

/// The `gateway.tool_search` block.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolSearch {
    /// Whether clients are shown the search tools in place of the whole list.
    pub enabled: bool,
    /// The most tools that routing hints promote for one message, from 1 to 5.
    pub auto_promote_top_k: usize,
    /// The tools that are listed all the same.
    pub always_listed: Vec<String>,
}

impl Default for ToolSearch {
    fn default() -> Self {
        Self {
            enabled: false,
            auto_promote_top_k: 3,
            always_listed: Vec::new(),
        }
    }
}

/// A `routing` block: when a model should prefer a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Routing {
    /// Whether `mode` is `prefer`.
    pub is_preferred: bool,
    /// From 0 to 100. The higher goes first.
    pub priority: u8,
    /// The words of a request that call for the tool.
    pub keywords: Vec<String>,
}
