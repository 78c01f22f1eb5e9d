//! The protocol revisions that we speak.

/// A revision of MCP. Later revisions compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Version {
    /// 2024-11-05.
    V2024_11_05,
    /// 2025-03-26.
    V2025_03_26,
    /// 2025-06-18.
    V2025_06_18,
    /// 2025-11-25.
    V2025_11_25,
    /// 2026-07-28.
    V2026_07_28,
}

impl Version {
    /// The newest revision that has a handshake.
    pub const LEGACY: Self = Self::V2025_11_25;
    /// The newest stateless revision.
    pub const MODERN: Self = Self::V2026_07_28;
    /// Every revision, newest first.
    pub const ALL: &[Self] = &[
        Self::V2026_07_28,
        Self::V2025_11_25,
        Self::V2025_06_18,
        Self::V2025_03_26,
        Self::V2024_11_05,
    ];

    /// The revision with this date.
    pub fn parse(date: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|v| v.as_str() == date)
    }

    /// The revision's date.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    /// Whether every request stands alone.
    pub fn is_modern(self) -> bool {
        self > Self::LEGACY
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use rmcp::model::ProtocolVersion;

    use super::Version;

    #[test]
    fn every_revision_that_the_official_sdk_knows_is_spoken() {
        for known in ProtocolVersion::KNOWN_VERSIONS {
            assert!(Version::parse(known.as_str()).is_some(), "{known}");
        }
    }
}
