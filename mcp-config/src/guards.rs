//! Guards against what a server's tool definitions say.

/// The `gateway.guards` block.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Guards {
    /// For a tool whose descriptions hold injected instructions or invisible characters.
    pub suspicious_descriptions: GuardAction,
    /// For a tool whose definition is not the one that was first seen, or last approved.
    pub changed_definitions: GuardAction,
}

/// What a guard does with a tool that it has caught.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GuardAction {
    /// The guard does not look.
    Off,
    /// The log and the server's status say so.
    #[default]
    Warn,
    /// The tool is also neither listed nor callable.
    Withhold,
}
