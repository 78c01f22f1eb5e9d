//! Which layer gives each header, and which values may go out at all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use mcp_auth::{Caller, Chain, Credential, CredentialError, CredentialSource, Rejection, Supplied};
use mcp_config::{ContextHeaders, OnMissing, Remote, Secret, UserAuth};
use proptest::prelude::*;
use proptest::sample::select;

const NAMES: [&str; 3] = ["authorization", "x-api-key", "x-tenant"];
const MARKER: &str = "zq7marker";

/// The same cases on every run.
fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

struct FixedToken {
    token: String,
    fetches: AtomicUsize,
}

#[async_trait]
impl CredentialSource for FixedToken {
    async fn authorization(&self, _: Option<&str>) -> Result<Option<Secret>, CredentialError> {
        self.fetches.fetch_add(1, Ordering::Relaxed);
        Ok(Some(self.token.as_str().into()))
    }

    async fn rejected(&self, _: Option<&str>, _: &Rejection) -> Result<(), CredentialError> {
        Ok(())
    }
}

/// The layers whose value depends on the caller.
#[derive(Clone, Copy, Debug)]
enum Layer {
    Forwarded,
    User,
    Context,
}

/// A server's entry, and what the user `ada` brings.
#[derive(Default)]
struct Case {
    remote: Remote,
    supplied: Supplied,
    oauth: Option<Arc<FixedToken>>,
}

impl Case {
    fn issue(&mut self, token: &str) {
        let (token, fetches) = (token.into(), AtomicUsize::new(0));
        self.oauth = Some(Arc::new(FixedToken { token, fetches }));
    }

    fn lay(&mut self, layer: Layer, header: &str, value: Option<&str>, on_missing: OnMissing) {
        let layers = &mut self.remote.credentials;
        match layer {
            Layer::Forwarded => {
                layers.forward_headers.push(header.into());
                value.inspect(|value| self.supplied.set_header(&header.to_uppercase(), *value));
            }
            Layer::User => {
                let block = layers.user_auth.insert(UserAuth::default());
                (block.header, block.on_missing) = (header.into(), on_missing);
                block.users.insert("bob".into(), "of bob".into());
                block
                    .users
                    .extend(value.map(|value| ("ada".into(), value.into())));
            }
            Layer::Context => {
                let block = layers.from_context.insert(ContextHeaders::default());
                block.on_missing = on_missing;
                block.headers.insert(header.into(), "wiki_token".into());
                value.map(|value| self.supplied.set_secret("Wiki-Token", value));
            }
        }
    }

    fn choose(&self, user: &str) -> Result<Credential, CredentialError> {
        let oauth = self.oauth.clone().map(|it| it as Arc<dyn CredentialSource>);
        let caller = Caller::local().with_user(user).unwrap();
        Chain::new(&self.remote, oauth).choose(&caller, &self.supplied)
    }

    fn headers(&self) -> Result<BTreeMap<String, String>, CredentialError> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let headers = runtime.block_on(self.choose("ada")?.headers())?;
        Ok(headers
            .into_iter()
            .map(|(name, value)| (name, value.expose().into()))
            .collect())
    }

    #[track_caller]
    fn denial(&self) -> String {
        match self.headers() {
            Err(CredentialError::Denied(reason)) => reason,
            other => panic!("expected a denial: {other:?}"),
        }
    }
}

/// One of a few names, each letter in either case.
fn header() -> impl Strategy<Value = String> {
    (select(&NAMES[..]), any::<[bool; 16]>()).prop_map(|(name, capitals)| {
        let spell = |(c, capital): (char, bool)| if capital { c.to_ascii_uppercase() } else { c };
        name.chars().zip(capitals).map(spell).collect()
    })
}

fn layer() -> impl Strategy<Value = Layer> {
    select(&[Layer::Forwarded, Layer::User, Layer::Context][..])
}

fn on_missing() -> impl Strategy<Value = OnMissing> {
    select(&[OnMissing::Deny, OnMissing::Passthrough][..])
}

fn illegal_value() -> impl Strategy<Value = String> {
    let control = (0..32u8).chain([127]).map(char::from).collect::<Vec<_>>();
    let bad = prop_oneof![select(control), prop::char::range('\u{80}', char::MAX)];
    prop_oneof![
        4 => (bad, 0..=2usize).prop_map(|(bad, place)| {
            let mut value = MARKER.repeat(2);
            value.insert(place * MARKER.len(), bad);
            value
        }),
        1 => select(vec![format!(" {MARKER}"), format!("{MARKER} "), " ".into(), MARKER.repeat(4000)]),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_header_goes_out_once_from_the_highest_layer_that_has_it(
        fixed in prop::option::of(header()),
        has_oauth: bool,
        upper in prop::array::uniform3(prop::option::of((header(), any::<bool>()))),
    ) {
        let (mut case, mut expected) = (Case::default(), BTreeMap::new());
        if let Some(name) = fixed {
            expected.insert(name.to_lowercase(), "static".to_owned());
            case.remote.headers.insert(name, "static".into());
        }
        if has_oauth {
            case.issue("oauth");
            expected.insert("authorization".into(), "oauth".into());
        }
        case.supplied.set_header("cookie", "not listed");
        case.supplied.set_secret("other", "not mapped");
        for (layer, setting) in [Layer::Forwarded, Layer::User, Layer::Context].into_iter().zip(upper) {
            let Some((name, is_present)) = setting else { continue };
            let value = is_present.then(|| format!("{layer:?}"));
            case.lay(layer, &name, value.as_deref(), OnMissing::Passthrough);
            expected.extend(value.map(|value| (name.to_lowercase(), value)));
        }

        prop_assert_eq!(&case.headers().unwrap(), &expected);
        if let Some(oauth) = &case.oauth {
            let is_needed = expected["authorization"] == "oauth";
            prop_assert_eq!(oauth.fetches.load(Ordering::Relaxed), usize::from(is_needed));
        }
    }

    #[test]
    fn a_legal_value_goes_out_unchanged(
        layer in layer(), name in header(), value in "[!-~]([ -~]{0,40}[!-~])?",
    ) {
        let mut case = Case::default();
        case.lay(layer, &name, Some(&value), OnMissing::Deny);
        prop_assert_eq!(case.headers().unwrap(), BTreeMap::from([(name.to_lowercase(), value)]));
    }

    #[test]
    fn an_illegal_value_always_denies_and_is_never_echoed(
        layer in layer(), name in header(), value in illegal_value(), on_missing in on_missing(),
    ) {
        let mut case = Case::default();
        case.remote.headers.insert(name.clone(), "static".into());
        case.lay(layer, &name, Some(&value), on_missing);
        let reason = case.denial();
        prop_assert!(reason.contains("not a legal header value") && !reason.contains(MARKER), "{reason}");
        let printed = format!("{:?} {:?}", case.supplied, case.remote);
        prop_assert!(!printed.contains(MARKER));
    }

    #[test]
    fn an_illegal_token_denies_too(value in illegal_value()) {
        let mut case = Case::default();
        case.issue(&value);
        prop_assert!(!case.denial().contains(MARKER));
    }

    #[test]
    fn fingerprints_are_equal_exactly_when_user_and_value_are(
        pair in prop::array::uniform2((select(&["a", "ab"][..]), "[ab]{1,2}", header())),
    ) {
        let [one, other] = pair.map(|(user, value, name)| {
            let mut case = Case::default();
            case.lay(Layer::Context, &name, Some(&value), OnMissing::Deny);
            let fingerprint = case.choose(user).unwrap().fingerprint().unwrap().clone();
            ((user, value, name.to_lowercase()), fingerprint)
        });
        prop_assert_eq!(one.0 == other.0, one.1 == other.1);
    }
}

#[test]
fn a_missing_or_empty_value_denies_naming_its_key_unless_it_may_pass_through() {
    for (layer, key) in [(Layer::User, "\"ada\""), (Layer::Context, "\"wiki_token\"")] {
        for value in [None, Some("")] {
            let mut case = Case::default();
            case.remote
                .headers
                .insert("x-api-key".into(), "static".into());
            case.lay(layer, "X-Api-Key", value, OnMissing::Deny);
            assert!(case.denial().contains(key), "{}", case.denial());

            case.lay(layer, "X-Api-Key", value, OnMissing::Passthrough);
            assert_eq!(case.headers().unwrap()["x-api-key"], "static");
            assert_eq!(case.choose("ada").unwrap().fingerprint(), None);
        }
    }
}
