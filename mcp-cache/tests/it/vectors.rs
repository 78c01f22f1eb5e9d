//! Search by meaning, with a model that knows three subjects.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcp_cache::search::{EmbedError, Embedder, Vectors};
use mcp_cache::{CatalogCache, CatalogSource};
use mcp_transport::wire::ListKind;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::fake::{Fake, SECOND, cache_of};

const SUBJECTS: [&[&str]; 3] = [
    &["navigate", "web"],
    &["entities", "fact"],
    &["bake", "bread"],
];
const TOOLS: [&str; 3] = ["navigate", "createEntities", "get_page"];

#[derive(Default)]
struct Model {
    /// Each request's texts.
    asked: Vec<Vec<String>>,
    delay: Duration,
    is_down: bool,
    /// How many more requests it refuses for no reason.
    stumbles: usize,
    max_batch: Option<usize>,
    extra_dimensions: usize,
}

#[derive(Default)]
struct Endpoint(Mutex<Model>);

#[async_trait]
impl Embedder for Endpoint {
    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbedError> {
        let delay = self.0.lock().delay;
        sleep(delay).await;
        let mut model = self.0.lock();
        model
            .asked
            .push(texts.iter().map(|it| (*it).into()).collect());
        if model.is_down {
            return Err(EmbedError::Unavailable("down".into()));
        }
        if model.stumbles > 0 {
            model.stumbles -= 1;
            return Err(EmbedError::Refused("stumbled".into()));
        }
        if texts.len() > model.max_batch.unwrap_or(32) || texts.concat().contains("poison") {
            return Err(EmbedError::Refused("refused".into()));
        }
        // As with many real models, even unrelated texts are much alike.
        let vector = |text: &&str| {
            let is_about = |words: &[&str]| words.iter().any(|it| text.to_lowercase().contains(it));
            let subjects = SUBJECTS.map(|words| f32::from(is_about(words)));
            [&subjects[..], &vec![3.0; 1 + model.extra_dimensions]].concat()
        };
        Ok(texts.iter().map(vector).collect())
    }
}

struct Rig {
    cache: Arc<CatalogCache>,
    endpoint: Arc<Endpoint>,
    vectors: Vectors,
}

async fn start(tools: &[impl ToString], model: Model, file: Option<&Path>) -> Rig {
    let cache = cache_of(&[Fake::new("kit", tools, |_, _| {})]);
    cache.complete(ListKind::Tools).await;
    let endpoint = Arc::new(Endpoint(model.into()));
    let vectors = Vectors::start(endpoint.clone(), file.map(Into::into), cache.watch());
    vectors.settled().await;
    Rig {
        cache,
        endpoint,
        vectors,
    }
}

impl Rig {
    async fn search_in(&self, cache: &CatalogCache, query: &str) -> Vec<String> {
        let catalog = cache.complete(ListKind::Tools).await;
        let found = catalog
            .search_with(Some(&self.vectors), query, |_, _| true)
            .await;
        Vec::from_iter(
            found
                .unwrap()
                .tools
                .iter()
                .map(|it| it.own_name().to_owned()),
        )
    }

    async fn search(&self, query: &str) -> Vec<String> {
        self.search_in(&self.cache, query).await
    }

    fn take_texts(&self) -> Vec<String> {
        std::mem::take(&mut self.endpoint.0.lock().asked).concat()
    }
}

#[tokio::test(start_paused = true)]
async fn meaning_joins_words_and_only_a_ranked_query_is_sent() {
    let rig = start(&TOOLS, Model::default(), None).await;
    assert_eq!(
        rig.take_texts(),
        ["kit create Entities:", "kit get page:", "kit navigate:"]
    );
    assert_eq!(rig.search("remember a fact").await, ["createEntities"]);
    let mut both = rig.search("a web page").await;
    both.sort();
    assert_eq!(both, ["get_page", "navigate"]);
    assert_eq!(rig.search("+kit the  web").await[0], "navigate");
    for exact in ["select:kit_navigate", "navi.*"] {
        assert_eq!(rig.search(exact).await, ["navigate"]);
    }
    rig.search(&"é".repeat(4000)).await;
    assert_eq!(
        rig.take_texts(),
        ["remember a fact", "a web page", "the web", &"é".repeat(250)]
    );

    let catalog = rig.cache.current();
    let narrowed = catalog.search_with(Some(&rig.vectors), "web", |_, it| {
        it.own_name() != "navigate"
    });
    let narrowed = narrowed.await.unwrap();
    assert!(
        narrowed
            .tools
            .iter()
            .chain(&narrowed.further)
            .all(|it| it.own_name() != "navigate")
    );
}

#[tokio::test(start_paused = true)]
async fn a_restart_embeds_only_what_has_changed_or_was_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("vectors/model");
    let embedded = async |tools: &[&str]| {
        let rig = start(tools, Model::default(), Some(&file)).await;
        let texts = rig.take_texts();
        assert_eq!(rig.search("the web").await[0], "navigate");
        texts
    };
    assert_eq!(embedded(&TOOLS).await.len(), 3);
    assert_eq!(embedded(&TOOLS).await.len(), 0);
    assert_eq!(embedded(&["navigate", "bake"]).await, ["kit bake:"]);
    let mut bytes = std::fs::read(&file).unwrap();
    let in_last_vector = bytes.len() - 9;
    bytes[in_last_vector] ^= 1;
    std::fs::write(&file, bytes).unwrap();
    assert_eq!(embedded(&["navigate", "bake"]).await, ["kit bake:"]);
    assert_eq!(embedded(&["navigate", "bake", "get_page"]).await.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_slow_or_dead_endpoint_costs_one_search_under_a_second_and_is_used_again_later() {
    let rig = start(&TOOLS, Model::default(), None).await;
    for (delay, is_down) in [(3600, false), (2, false), (0, true)] {
        *rig.endpoint.0.lock() = Model {
            delay: SECOND * delay,
            is_down,
            ..Model::default()
        };
        for longest in [SECOND, Duration::from_millis(1), Duration::from_millis(1)] {
            let started = Instant::now();
            assert_eq!(rig.search("a web page").await, ["get_page"]);
            assert!(started.elapsed() < longest);
            assert!(rig.vectors.status().outage.is_some());
            sleep(SECOND * 100).await;
        }
        *rig.endpoint.0.lock() = Model::default();
        sleep(SECOND * 121).await;
        assert_eq!(rig.vectors.status().outage, None);
        assert_eq!(rig.search("the web").await, ["navigate"]);
    }
}

#[tokio::test(start_paused = true)]
async fn tools_wait_out_an_outage_at_the_start() {
    let tools = Vec::from_iter((0..40).map(|it| format!("tool_{it}")));
    let rig = start(
        &tools,
        Model {
            is_down: true,
            ..Model::default()
        },
        None,
    )
    .await;
    assert_eq!(rig.search("7").await, ["tool_7"]);
    sleep(SECOND * 600).await;
    assert!(
        rig.endpoint.0.lock().asked.len() < 25,
        "it does not back off"
    );
    *rig.endpoint.0.lock() = Model {
        delay: SECOND / 2,
        ..Model::default()
    };
    for embedded in [32, 40] {
        let reached = async {
            while rig.vectors.status().embedded < embedded {
                sleep(SECOND / 10).await;
            }
        };
        timeout(SECOND * 65, reached).await.unwrap();
        sleep(SECOND / 10).await;
        let status = rig.vectors.status();
        assert_eq!(
            (status.embedded, status.outage, status.tool_failure),
            (embedded, None, None)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_batch_or_query_costs_only_the_text_at_fault() {
    let mut tools = Vec::from_iter((0..100).map(|it| format!("tool_{it}")));
    tools.extend(["poison".into(), "navigate".into()]);
    let rig = start(
        &tools,
        Model {
            max_batch: Some(10),
            ..Model::default()
        },
        None,
    )
    .await;
    let status = rig.vectors.status();
    assert_eq!(
        (status.embedded, status.tool_failure.as_deref()),
        (101, Some("refused"))
    );
    rig.endpoint.0.lock().delay = SECOND / 2;
    assert_eq!(rig.search("poison").await, ["poison"]);
    assert_eq!(rig.search("the web").await, ["navigate"]);
}

#[tokio::test(start_paused = true)]
async fn a_tool_is_not_given_up_after_one_refusal() {
    let model = Model {
        stumbles: 1,
        ..Model::default()
    };
    let rig = start(&["navigate"], model, None).await;
    sleep(SECOND * 5).await;
    let status = rig.vectors.status();
    assert_eq!((status.embedded, status.tool_failure), (1, None));
}

#[tokio::test(start_paused = true)]
async fn a_lost_probe_prolongs_an_outage_by_seconds() {
    let rig = start(&TOOLS, Model::default(), None).await;
    rig.endpoint.0.lock().delay = SECOND * 3600;
    rig.search("a web page").await;
    sleep(SECOND * 2).await;
    rig.endpoint.0.lock().delay = Duration::ZERO;
    sleep(SECOND * 15).await;
    assert_eq!(rig.vectors.status().outage, None);
}

#[tokio::test(start_paused = true)]
async fn another_model_under_the_same_name_replaces_every_vector() {
    let rig = start(&TOOLS, Model::default(), None).await;
    rig.endpoint.0.lock().extra_dimensions = 2;
    assert_eq!(rig.search("the web").await.len(), 0);
    sleep(SECOND * 5).await;
    assert_eq!(rig.vectors.status().embedded, 3);
    assert_eq!(rig.search("the web").await, ["navigate"]);
}

#[tokio::test(start_paused = true)]
async fn a_personal_tool_is_embedded_alone_and_found_only_by_its_user() {
    let rig = start(&TOOLS, Model::default(), None).await;
    let own: Arc<dyn CatalogSource> =
        Fake::new("kit", &[&TOOLS[..], &["bake"]].concat(), |_, _| {});
    let personal = rig.cache.overlay([("kit".into(), own)]);
    rig.take_texts();
    assert_eq!(rig.search_in(&personal, "web").await[0], "navigate");
    rig.vectors.settled().await;
    let mut texts = rig.take_texts();
    texts.sort();
    assert_eq!(texts, ["kit bake:", "web"]);
    assert_eq!(rig.search_in(&personal, "bread").await[0], "bake");
    assert!(!rig.search("bread").await.contains(&"bake".into()));
}
