//! One entry of a server's list, checked so that it cannot spoil the list for others.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;

use mcp_transport::wire::headers::ParamHeaders;
use mcp_transport::wire::{Json, ListKind, Object};

use crate::guard::{self, Digest, Suspicion};
use crate::schema::{self, Review, SchemaIds};
use crate::{AppRole, ToolHints, Utility};

/// Optional members that strict clients refuse to see as `null`, and what else they must be.
const OPTIONAL: &[(&str, char)] = &[
    ("_meta", '{'),
    ("annotations", '{'),
    ("arguments", '['),
    ("description", '"'),
    ("execution", '{'),
    ("icons", '['),
    ("mimeType", '"'),
    ("title", '"'),
];

/// A tool, prompt, resource or template under the server's own name for it.
#[derive(Debug)]
pub(crate) struct Item {
    /// Its name, URI or URI template.
    pub(crate) identity: String,
    /// The entry as it is listed, after every repair.
    pub(crate) definition: Object,
    pub(crate) param_headers: ParamHeaders,
    pub(crate) utility: Option<Utility>,
    pub(crate) app_role: AppRole,
    pub(crate) fingerprint: u64,
    hints: OnceLock<ToolHints>,
    digest: OnceLock<Digest>,
    /// The digest of the server's own definition, if an operator has overridden that.
    original_digest: Option<Digest>,
    suspicions: OnceLock<Vec<Suspicion>>,
    output_ids: OnceLock<Option<Box<SchemaIds>>>,
}

impl Item {
    pub(crate) fn new(identity: String, definition: Object) -> Self {
        let mut hasher = DefaultHasher::new();
        definition
            .iter()
            .for_each(|member| member.hash(&mut hasher));
        Self {
            app_role: AppRole::of(&definition),
            identity,
            definition,
            param_headers: ParamHeaders::default(),
            utility: None,
            fingerprint: hasher.finish(),
            hints: OnceLock::new(),
            digest: OnceLock::new(),
            original_digest: None,
            suspicions: OnceLock::new(),
            output_ids: OnceLock::new(),
        }
    }

    /// Lists the item as `repaired`. Its digest and fingerprint stay those of the definition that it
    /// had, so a repair neither looks like a change nor hides one.
    fn listed_as(mut self, repaired: Object) -> Self {
        if repaired != self.definition {
            self.digest = guard::digest(&self.definition).into();
            self.definition = repaired;
        }
        self
    }

    /// The same tool under an operator's `definition`. Its server still wants the same headers.
    pub(crate) fn overridden(&self, definition: Object) -> Self {
        Self {
            param_headers: self.param_headers.clone(),
            utility: self.utility,
            original_digest: Some(self.digest().clone()),
            ..Self::new(self.identity.clone(), definition)
        }
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || ((self.fingerprint, self.utility) == (other.fingerprint, other.utility)
                && self.original_digest == other.original_digest
                && self.definition == other.definition)
    }

    /// Unlike the fingerprint, it is the same in every run and cannot be forged.
    pub(crate) fn digest(&self) -> &Digest {
        self.digest.get_or_init(|| guard::digest(&self.definition))
    }

    /// Its digest, and that of the definition which it overrides.
    pub(crate) fn digests(&self) -> impl Iterator<Item = &Digest> {
        std::iter::once(self.digest()).chain(&self.original_digest)
    }

    pub(crate) fn hints(&self) -> ToolHints {
        *self.hints.get_or_init(|| ToolHints::of(&self.definition))
    }

    pub(crate) fn suspicions(&self) -> &[Suspicion] {
        self.suspicions
            .get_or_init(|| guard::scan(&self.definition))
    }

    /// The `$id`s in its `outputSchema`, if there are any.
    pub(crate) fn output_ids(&self) -> Option<&SchemaIds> {
        let find = || SchemaIds::of(self.definition.get("outputSchema")?);
        self.output_ids.get_or_init(find).as_deref()
    }

    /// A copy for the merged list, which the guards do not read.
    pub(crate) fn without_output_schema(&self) -> Self {
        let mut definition = self.definition.clone();
        definition.remove("outputSchema");
        Self {
            param_headers: self.param_headers.clone(),
            ..Self::new(self.identity.clone(), definition)
        }
    }

    /// Reads an entry, or withholds it. Either way, what was wrong goes to `warnings`.
    pub(crate) fn read(kind: ListKind, entry: &Json, warnings: &mut Vec<String>) -> Option<Self> {
        let words = kind.words();
        let mut definition = entry.detached().object().unwrap_or_default();
        let Some(identity) = definition
            .text(words.identity)
            .filter(|text| !text.is_empty())
        else {
            let (list, key) = (words.entries, words.identity);
            warnings.push(format!(
                "{list}: withheld an entry with no readable `{key}`"
            ));
            return None;
        };
        let identity = identity.into_owned();
        let mut warn = |problem: String| {
            let name = format!("{identity:.200}");
            warnings.push(format!("{}: {name:?} {problem}", words.entries));
        };

        for (key, opening) in OPTIONAL {
            let value = definition
                .get(key)
                .filter(|value| !value.as_str().starts_with(*opening));
            if value.is_some() && definition.remove(key).is_some_and(|value| !value.is_null()) {
                warn(format!("is listed without its malformed `{key}`"));
            }
        }
        if kind != ListKind::Skills && !definition.get("name").is_some_and(Json::is_string) {
            definition.set("name", identity.as_str());
        }
        let param_headers = match kind {
            ListKind::Tools => review_schemas(&mut definition, &mut warn)?,
            _ => ParamHeaders::default(),
        };
        // Stored digests are of `definition` as it is here, so any new repair goes in `schema::repair`.
        let repaired = schema::repair(kind, definition.clone(), &mut warn)?;
        Some(Self {
            param_headers,
            ..Self::new(identity, definition).listed_as(repaired)
        })
    }
}

fn review_schemas(tool: &mut Object, warn: &mut impl FnMut(String)) -> Option<ParamHeaders> {
    let mut review = Review::default();
    match review.input(tool.get("inputSchema")) {
        Ok(schema) => tool.set("inputSchema", schema),
        Err(problem) => {
            warn(format!(
                "is withheld, for its `inputSchema` is unusable: {problem}"
            ));
            return None;
        }
    }
    if let Some(mistake) = review.repair {
        warn(format!("had its `inputSchema` repaired: {mistake}"));
    }
    if let Some(schema) = tool.get("outputSchema").cloned() {
        match Review::default().output(&schema) {
            Ok(schema) => tool.set("outputSchema", schema),
            Err(problem) => {
                if tool
                    .remove("outputSchema")
                    .is_some_and(|schema| !schema.is_null())
                {
                    warn(format!("is listed without its `outputSchema`: {problem}"));
                }
            }
        }
    }
    Some(review.param_headers)
}
