//! The lists that a server can offer.

use super::names::method;

/// One of a server's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ListKind {
    /// Tools.
    Tools,
    /// Prompts.
    Prompts,
    /// Resources.
    Resources,
    /// Resource templates.
    Templates,
    /// Skills, of the extension of that name. They are made of resources, and change with them.
    Skills,
}

/// The words that the specification uses for one list.
#[derive(Debug)]
#[non_exhaustive]
pub struct ListWords {
    /// The method that reads it.
    pub method: &'static str,
    /// The member of that method's result which holds the entries.
    pub entries: &'static str,
    /// The member that identifies an entry.
    pub identity: &'static str,
    /// The server capability that declares it.
    pub capability: &'static str,
    /// The notification that it has changed.
    pub changed: &'static str,
    /// The `subscriptions/listen` switch for that notification.
    pub filter: &'static str,
}

const RESOURCES: ListWords = ListWords {
    method: method::LIST_RESOURCES,
    entries: "resources",
    identity: "uri",
    capability: "resources",
    changed: method::RESOURCES_CHANGED,
    filter: "resourcesListChanged",
};

impl ListKind {
    /// Every list.
    pub const ALL: &[Self] = &[
        Self::Tools,
        Self::Prompts,
        Self::Resources,
        Self::Templates,
        Self::Skills,
    ];

    /// The specification's words for this list.
    pub const fn words(self) -> &'static ListWords {
        match self {
            Self::Tools => &ListWords {
                method: method::LIST_TOOLS,
                entries: "tools",
                identity: "name",
                capability: "tools",
                changed: method::TOOLS_CHANGED,
                filter: "toolsListChanged",
            },
            Self::Prompts => &ListWords {
                method: method::LIST_PROMPTS,
                entries: "prompts",
                identity: "name",
                capability: "prompts",
                changed: method::PROMPTS_CHANGED,
                filter: "promptsListChanged",
            },
            Self::Resources => &RESOURCES,
            Self::Templates => &ListWords {
                method: method::LIST_TEMPLATES,
                entries: "resourceTemplates",
                identity: "uriTemplate",
                ..RESOURCES
            },
            Self::Skills => &ListWords {
                method: method::LIST_SKILLS,
                entries: "skills",
                ..RESOURCES
            },
        }
    }

    /// The list that `method` reads.
    pub fn read_by(method: &str) -> Option<Self> {
        ListKinds::ALL.iter().find(|k| k.words().method == method)
    }
}

/// A set of lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ListKinds(u8);

impl ListKinds {
    /// Every list.
    pub const ALL: Self = Self(0b11111);

    /// The lists that the notification `method` says have changed.
    #[cfg(feature = "client")]
    pub(crate) fn changed_by(method: &str) -> Self {
        let all = Self::ALL.iter();
        all.filter(|kind| kind.words().changed == method).collect()
    }

    /// Whether `kind` is in the set.
    pub fn contains(self, kind: ListKind) -> bool {
        self.0 & Self::from(kind).0 != 0
    }

    /// Whether the set is empty.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The lists in the set.
    pub fn iter(self) -> impl Iterator<Item = ListKind> {
        let all = ListKind::ALL.iter().copied();
        all.filter(move |kind| self.contains(*kind))
    }
}

impl From<ListKind> for ListKinds {
    fn from(kind: ListKind) -> Self {
        Self(1 << kind as u8)
    }
}

impl std::ops::BitOrAssign for ListKinds {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl FromIterator<ListKind> for ListKinds {
    fn from_iter<I: IntoIterator<Item = ListKind>>(kinds: I) -> Self {
        let kinds = kinds.into_iter();
        Self(kinds.fold(0, |set, kind| set | Self::from(kind).0))
    }
}
