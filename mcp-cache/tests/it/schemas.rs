//! Tool definitions that would cost a client its list or a model its request.
//!
//! The verdicts on output schemas are those of the TypeScript SDKs 1.32 and 2 and the Python SDKs 1
//! and 2, and those on patterns are Node 20's.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use mcp_cache::{CatalogCache, CatalogSource, Change, Claims, Pins, ServerCatalog, SourceError};
use mcp_config::{Server, Settings, Stdio};
use mcp_transport::wire::{Json, ListKind, Object, Outcome, Peer, Request, Version};
use parking_lot::Mutex;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fake::{SECOND, seeded};

const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";
const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";
const DRAFT_2020: &str = "https://json-schema.org/draft/2020-12/schema";

/// A server whose every list is this one entry.
struct Source(Mutex<String>);

#[async_trait]
impl CatalogSource for Source {
    async fn describe(&self) -> Result<Peer, SourceError> {
        let capabilities = json!({"tools": {}, "prompts": {}, "resources": {}});
        let about = Object::new().with("capabilities", capabilities);
        Ok(Peer::new(Version::MODERN, &about))
    }

    async fn page(&self, request: &Request) -> Result<Outcome, SourceError> {
        let kind = ListKind::read_by(request.method()).unwrap();
        let entries = Json::parse(format!("[{}]", self.0.lock())).unwrap();
        Ok(Ok(Object::new().with(kind.words().entries, entries)))
    }

    async fn changed(&self) -> Change {
        std::future::pending().await
    }
}

fn follow(entry: &str, pins: Pins) -> (Arc<CatalogCache>, Arc<Source>) {
    let source = Arc::new(Source(Mutex::new(entry.into())));
    let cache = CatalogCache::with_pins(Claims::default(), pins);
    let server = Server::new("odd", Stdio::default());
    let member = (server, source.clone() as Arc<dyn CatalogSource>);
    cache.reconcile([member], &Settings::default());
    (cache, source)
}

fn settle(entry: &str, pins: Pins) -> ServerCatalog {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let (cache, _) = follow(entry, pins);
        cache.for_handshake(None, SECOND * 60).await.servers()[0].clone()
    })
}

/// What became of one entry.
struct Listed {
    /// Empty if it was withheld.
    definition: Object,
    warnings: String,
}

impl Listed {
    fn value(&self, member: &str) -> Value {
        self.definition.get(member).unwrap().decode().unwrap()
    }

    fn text(&self, member: &str) -> Option<&str> {
        self.definition.get(member).map(Json::as_str)
    }

    #[track_caller]
    fn assert_warns(&self, words: &str) {
        let warnings = &self.warnings;
        assert!(warnings.contains(words), "no {words:?} in {warnings:?}");
    }
}

fn list(kind: ListKind, entry: impl ToString) -> Listed {
    let server = settle(&entry.to_string(), Pins::default());
    let route = server.view().entries(kind).next();
    let mut warnings = server.warnings().to_vec();
    warnings.retain(|it| it.starts_with(&format!("{}: ", kind.words().entries)));
    Listed {
        definition: route.map(|it| it.definition().clone()).unwrap_or_default(),
        warnings: warnings.join("\n"),
    }
}

/// A tool with these `members`, as JSON text, and a plain input.
fn tool_with(members: &str) -> Listed {
    let tool = format!(r#"{{"name":"t","inputSchema":{{}},{members}}}"#);
    list(ListKind::Tools, tool)
}

fn input(schema: impl std::fmt::Display) -> Listed {
    let tool = format!(r#"{{"name":"t","inputSchema":{schema}}}"#);
    list(ListKind::Tools, tool)
}

fn output(schema: impl std::fmt::Display) -> Listed {
    tool_with(&format!(r#""outputSchema":{schema}"#))
}

/// An object schema with the property `x`.
fn holding(x: Value) -> Value {
    json!({"type": "object", "properties": {"x": x}})
}

/// The same, with more keywords at the root.
fn holding_with(x: Value, root: Value) -> Value {
    let mut schema = holding(x);
    let more = root.as_object().unwrap().clone();
    schema.as_object_mut().unwrap().extend(more);
    schema
}

#[track_caller]
fn assert_output_is_dropped(schema: &Value) {
    let listed = output(schema);
    assert_eq!(listed.text("outputSchema"), None);
    assert!(listed.definition.has("inputSchema"), "{schema}");
    listed.assert_warns("\"t\" is listed without its `outputSchema`");
}

#[track_caller]
fn assert_output_is_kept(schema: &Value) {
    // Any rewriting would lose the indentation.
    let text = format!("{schema:#}");
    let listed = output(&text);
    assert_eq!(listed.warnings, "", "{schema}");
    assert_eq!(listed.text("outputSchema"), Some(&*text));
}

#[track_caller]
fn assert_input_becomes(schema: Value, repaired: Value) {
    let listed = input(&schema);
    assert_eq!(listed.value("inputSchema"), repaired, "{schema}");
    listed.assert_warns("had its `inputSchema` repaired");
    assert!(!listed.warnings.contains("refuse"), "{}", listed.warnings);
}

#[track_caller]
fn assert_input_is_named(schema: Value, words: &str) {
    let text = format!("{schema:#}");
    let listed = input(&text);
    assert_eq!(listed.text("inputSchema"), Some(&*text));
    listed.assert_warns("\"t\" has an `inputSchema` that a model API may refuse");
    listed.assert_warns(words);
}

#[test]
fn an_output_schema_with_a_broken_reference_is_dropped() {
    let to = |target: &str, root| holding_with(json!({"$ref": target}), root);
    let alias = |name: &str| json!({"$ref": format!("#/$defs/{name}")});
    let id = json!({"$id": "https://a.test/one", "type": "string"});
    let inner = json!({"$id": "https://a.test/inner", "items": alias("a")});
    for schema in [
        to("#/$defs/Gone", json!({})),
        to("https://a.test/remote.json", json!({})),
        to("sibling.json#/$defs/a", json!({"$defs": {"a": {}}})),
        to("#nowhere", json!({})),
        to("#top", json!({"$anchor": "top"})),
        to("#/$defs/100%", json!({"$defs": {"100%": {}}})),
        to("#/properties/x", json!({})),
        to(DRAFT_2020, json!({})),
        to(DRAFT_7, json!({})),
        to(
            "#/$defs/a",
            json!({"$defs": {"a": alias("b"), "b": alias("a")}}),
        ),
        to(
            "#/$defs/a",
            json!({"$defs": {"a": {"items": alias("gone")}}}),
        ),
        to("#/parts/a", json!({"parts": {"a": {"minimum": "1"}}})),
        holding_with(inner, json!({"$defs": {"a": {}}})),
        holding_with(id.clone(), json!({"$defs": {"again": id}})),
        holding_with(id, json!({"$id": "https://a.test/one"})),
        holding_with(json!({}), json!({"$id": "urn:bare"})),
        holding(json!({"$anchor": "1st"})),
        holding(json!({"$dynamicRef": "other"})),
    ] {
        assert_output_is_dropped(&schema);
    }
}

#[test]
fn an_output_schema_with_a_keyword_that_a_validator_refuses_is_dropped() {
    for x in [
        json!({"minimum": "1"}),
        json!({"minimum": 0, "exclusiveMinimum": true}),
        json!({"maxLength": -1}),
        json!({"multipleOf": 0}),
        json!({"description": null}),
        json!({"required": ["a", "a"]}),
        json!({"enum": []}),
        json!({"enum": "a"}),
        json!({"anyOf": {}}),
        json!({"items": [{}]}),
        json!({"items": null}),
        json!({"id": "x", "type": "string"}),
        json!({"nullable": true}),
        json!({"nullable": "yes", "type": "string"}),
        json!({"nullable": false, "type": ["string", "null"]}),
        json!({"$async": true, "type": "string"}),
        json!({"format": "email", "formatMinimum": "a"}),
        json!({"patternProperties": {"\\_": {"type": "string"}}}),
        json!({"oneOf": Vec::from_iter((0..2500).map(|it| json!({"const": it})))}),
    ] {
        assert_output_is_dropped(&holding(x));
    }
    for dialect in [json!(DRAFT_4), json!("https://a.test/own"), json!(7)] {
        assert_output_is_dropped(&holding_with(json!({}), json!({"$schema": dialect})));
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_output_schemas_whose_ids_clash_the_later_is_dropped() {
    let id = json!({"$id": "https://a.test/result"});
    let at_root = |kind: &str| holding_with(json!({"type": kind}), id.clone());
    for (first, second, is_kept) in [
        (at_root("string"), at_root("number"), false),
        (at_root("string"), holding(id.clone()), false),
        (holding(id.clone()), at_root("string"), false),
        (at_root("string"), at_root("string"), true),
        (holding(id.clone()), holding(holding(id.clone())), true),
    ] {
        let member = |(name, schema): (&str, &Value)| {
            let tool = json!({"name": "t", "outputSchema": schema}).to_string();
            let source: Arc<dyn CatalogSource> = Arc::new(Source(Mutex::new(tool)));
            (Server::new(name, Stdio::default()), source)
        };
        let cache = CatalogCache::new(Claims::default());
        cache.reconcile(
            [("a", &first), ("b", &second)].map(member),
            &Settings::default(),
        );
        let catalog = cache.for_handshake(None, SECOND * 60).await;
        let tools = catalog.merged().entries(ListKind::Tools);
        let kept = Vec::from_iter(tools.map(|it| it.definition().has("outputSchema")));
        assert_eq!(kept, [true, is_kept], "{first} {second}");
        let warnings = catalog.servers()[1].warnings().concat();
        assert_eq!(warnings.contains("the same `$id`"), !is_kept);
    }
}

/// A schema of `length` definitions, each of which refers to the next.
fn chain(length: usize) -> Value {
    let link = |to: usize| json!({"$ref": format!("#/$defs/{to}")});
    let links = (0..length).map(|it| (it.to_string(), holding(link(it + 1))));
    let links = Value::from_iter(links.chain([(length.to_string(), json!({}))]));
    holding_with(link(0), json!({"$defs": links}))
}

#[test]
fn a_chain_of_references_is_dropped_where_it_overflows_the_validator() {
    assert_output_is_kept(&chain(200));
    assert_output_is_dropped(&chain(300));
}

#[test]
fn patterns_are_judged_as_javascript_with_the_u_flag_does() {
    let refused = r"\_ \- \: \A\d+\Z [\w-.] [a-\d] [z-a] (?i)a (?i:a) (?P<n>a) (?>a) a++ a{,3} a{2,1}
        { a{ } ] [a ( ) * ^* \b+ (?=a)* \1 (a)\2 [\1] \01 \k<n> (?<n>a)(?<n>b) (?<1>a) \c1 \xZ \u12
        \u{110000} \pL \p{Greek} \p{letter} \p{Script=Nowhere} \p{gc=Latin} [[:alpha:]] [\B] \";
    for pattern in refused.split_whitespace() {
        assert_output_is_dropped(&holding(json!({"pattern": pattern})));
    }
    let accepted = r"^[a-z0-9_.-]+$ [\w\-.] [\w-] [--a] [^] [] [[] [\b] \/\.\$ ^(?!\.)(?=.*a) (?<!a)b
        (a)\1 \1(a) (?<year>\d{4})\k<year> a{2}b{2,}c{2,3}? a|| () \0 \cJ \x41 \u0041 \u{1F600}
        [\ud83d\ude00-\ud83d\ude4f] [😀-🙏] \p{L}\P{Lu} \p{Script=Greek} \p{gc=Nd} \p{Emoji}";
    for pattern in accepted.split_whitespace() {
        assert_output_is_kept(&holding(json!({"pattern": pattern})));
    }
}

#[test]
fn an_output_schema_that_the_sdks_accept_keeps_its_bytes() {
    let to = |target: &str, root| holding_with(json!({"$ref": target}), root);
    let named = json!({"$id": "https://a.test/root", "$defs": {"a": {"$id": "part"}}});
    let old = json!({"$schema": DRAFT_7});
    for schema in [
        to("#", json!({})),
        to("#/$defs/a~1b%20c", json!({"$defs": {"a/b c": {}}})),
        to("#/allOf/0", json!({"allOf": [{"type": "object"}]})),
        to("#here", json!({"$defs": {"a": {"$anchor": "here"}}})),
        to(
            "#here",
            json!({"$schema": DRAFT_7, "definitions": {"a": {"$id": "#here"}}}),
        ),
        to("part", named.clone()),
        to("https://a.test/root#/$defs/a", named),
        to(DRAFT_7, old.clone()),
        to(
            "#/$defs/a",
            json!({"$defs": {"a": holding(json!({"$ref": "#/$defs/a"}))}}),
        ),
        holding_with(
            json!({}),
            json!({"$defs": {"unused": {"$ref": "#/gone", "id": 1}}}),
        ),
        holding_with(json!({"items": [{}, {}]}), old),
        holding(json!({"type": "array"})),
        holding(holding(json!(true))),
        holding(json!({"type": "string", "nullable": true, "format": "own"})),
        holding(json!({"const": {"$ref": "#/gone"}, "default": {"pattern": "("}})),
        holding(json!({"properties": {"id": {}, "$ref": {}, "ids[]": {}}})),
        holding(json!({"items": {"type": "number", "x-mcp-header": "Ignored"}})),
        json!({"type": "array", "items": true}),
        json!({"oneOf": [{"type": "string"}, {"type": "null"}]}),
    ] {
        assert_output_is_kept(&schema);
    }
}

#[test]
fn a_boolean_property_becomes_the_equal_object() {
    for (flag, equal) in [(true, json!({})), (false, json!({"not": {}}))] {
        let (flag, repaired) = (holding(json!(flag)), holding(equal));
        assert_eq!(output(&flag).value("outputSchema"), repaired);
        assert_input_becomes(flag.clone(), repaired.clone());
        assert_input_becomes(holding(flag), holding(repaired));
    }
}

#[test]
fn an_array_gets_items() {
    for (x, repaired) in [
        (
            json!({"type": "array"}),
            json!({"type": "array", "items": {}}),
        ),
        (
            json!({"type": "list"}),
            json!({"type": "array", "items": {}}),
        ),
        (json!({"items": true}), json!({"items": {}})),
        (
            json!({"type": "array", "items": null}),
            json!({"type": "array", "items": {}}),
        ),
        (
            json!({"type": "array", "items": []}),
            json!({"type": "array", "items": {}}),
        ),
        (
            json!({"anyOf": [{"type": ["array", "null"]}]}),
            json!({"anyOf": [{"type": ["array", "null"], "items": {}}]}),
        ),
    ] {
        assert_input_becomes(holding(x), holding(repaired));
    }
    // With `items`, no element would be left for `unevaluatedItems` to refuse.
    let closed = json!({"allOf": [{"type": "array"}], "unevaluatedItems": false});
    assert_input_is_named(holding(closed), "no `items`");
}

#[test]
fn forms_of_older_drafts_and_slips_are_written_as_2020_12() {
    let pair = json!([{"type": "string"}, {"type": "number"}]);
    for (x, repaired) in [
        (
            json!({"minimum": 1, "exclusiveMinimum": true}),
            json!({"exclusiveMinimum": 1}),
        ),
        (
            json!({"maximum": 1, "exclusiveMaximum": false}),
            json!({"maximum": 1}),
        ),
        (
            json!({"items": pair}),
            json!({"prefixItems": pair, "items": {}}),
        ),
        (
            json!({"items": pair, "additionalItems": {"type": "null"}}),
            json!({"prefixItems": pair, "items": {"type": "null"}}),
        ),
        (
            json!({"description": null, "default": null}),
            json!({"default": null}),
        ),
        (
            json!({"title": 7, "examples": "a"}),
            json!({"title": "7", "examples": ["a"]}),
        ),
        (
            json!({"maxLength": "5", "readOnly": "true"}),
            json!({"maxLength": 5, "readOnly": true}),
        ),
        (
            json!({"required": ["a", "b", "a"]}),
            json!({"required": ["a", "b"]}),
        ),
        (
            json!({"additionalProperties": []}),
            json!({"additionalProperties": {}}),
        ),
    ] {
        assert_input_becomes(holding(x), holding(repaired));
    }
    let declaring = |dialect: Value, x| holding_with(x, json!({"$schema": dialect}));
    assert_input_becomes(declaring(json!(7), json!({})), holding(json!({})));
    assert_input_becomes(
        declaring(json!(DRAFT_7), json!({"items": pair})),
        declaring(json!(DRAFT_2020), json!({"prefixItems": pair, "items": {}})),
    );
    // The reference would dangle, and 2020-12 has no `dependencies`.
    let referring = json!({"items": [{}, {"$ref": "#/properties/x/items/0"}]});
    assert_input_is_named(holding(referring), "`items`");
    let depending = json!({"items": pair, "dependencies": {"a": ["b"]}});
    assert_input_is_named(declaring(json!(DRAFT_7), depending), "`items`");
}

#[test]
fn a_root_combinator_is_merged_where_the_meaning_stays() {
    let (short, text) = (json!({"maxLength": 3}), json!({"type": "string"}));
    let base = json!({"properties": {"y": text}, "required": ["y"], "description": "Base."});
    assert_input_becomes(
        json!({"description": "Own.", "properties": {"x": text}, "$defs": {"Base": base}, "allOf": [
            {"$ref": "#/$defs/Base"},
            {"type": "object", "properties": {"x": short, "y": text}, "required": ["x", "y"]},
        ]}),
        json!({"type": "object", "description": "Own.\n\nBase.", "$defs": {"Base": base},
            "properties": {"x": {"allOf": [text, short]}, "y": text}, "required": ["y", "x"]}),
    );
    let closed = holding_with(text, json!({"additionalProperties": false}));
    for keyword in ["allOf", "anyOf", "oneOf"] {
        assert_input_becomes(json!({keyword: [closed]}), closed.clone());
    }
}

#[test]
fn what_cannot_be_repaired_is_listed_unchanged_and_named() {
    let either = json!([{"required": ["x"]}, {"required": ["y"]}]);
    let closed = json!({"properties": {"y": {}}, "additionalProperties": false});
    for (root, words) in [
        (json!({"oneOf": either}), "`oneOf` at the root"),
        (json!({"anyOf": either}), "`anyOf` at the root"),
        (json!({"not": {"required": ["x"]}}), "`not` at the root"),
        (json!({"allOf": [closed]}), "`allOf` at the root"),
        (
            json!({"allOf": [{"minProperties": 1}]}),
            "`allOf` at the root",
        ),
        (
            json!({"allOf": either, "items": {"$ref": "#/allOf/0"}}),
            "`allOf` at the root",
        ),
        (
            json!({"properties": {"ids[]": {}}}),
            "\"ids[]\" (Anthropic, Gemini)",
        ),
        (
            json!({"properties": {"a".repeat(65): {}}}),
            "(Anthropic, Gemini)",
        ),
        (
            json!({"properties": {"dry-run": {}}}),
            "\"dry-run\" (Gemini)",
        ),
        (json!({"minProperties": "few"}), "`minProperties`"),
        (json!({"items": {"$ref": "#/$defs/Gone"}}), "#/$defs/Gone"),
        (
            json!({"items": {"$ref": "#/properties/x"}}),
            "#/properties/x",
        ),
    ] {
        assert_input_is_named(holding_with(json!({}), root), words);
    }
    let deep = (0..32).fold(json!({}), |inner, _| holding(inner));
    assert_input_is_named(deep, "more than 32");
}

#[test]
fn an_input_schema_that_needs_nothing_keeps_its_bytes() {
    let schema = r##"{ "properties": {"z": {"maximum": 18446744073709551617, "title": "\u00e9\/"},
        "items": {"anyOf": [{"$ref": "#/$defs/A"}, {"type": "null"}], "default": {"type": "array"}},
        "nested": {"properties": {"ids[]": {"type": "array", "items": {}}}}},
        "additionalProperties": true, "type": "object", "$defs": {"A": {"enum": [true, null]}} }"##;
    let listed = input(schema);
    assert_eq!(listed.text("inputSchema"), Some(schema));
    assert_eq!(listed.warnings, "");
}

#[test]
fn a_repair_keeps_the_order_of_keys_and_the_digits_of_numbers() {
    let schema = |a: &str| {
        let z = r#"{"maximum":18446744073709551617,"default":1.0}"#;
        format!(r#"{{"properties":{{"z":{z},"a":{a}}},"type":"object"}}"#)
    };
    assert_eq!(
        input(schema("true")).text("inputSchema"),
        Some(&*schema("{}"))
    );
}

#[test]
fn a_malformed_field_of_a_member_is_left_out() {
    let icons = json!([{"src": "data:,a", "sizes": "48x48", "theme": "blue"}, {"url": "b"}, "c"]);
    let hints = json!({"title": 7, "readOnlyHint": "true", "openWorldHint": false, "own": 1});
    let arguments = json!([{"name": "a", "required": "yes"}, {"description": "Nameless."}]);
    let notes = json!({"audience": ["user"], "priority": 5, "lastModified": "2026-01-02T03:04:05"});
    for (kind, member, value, repaired) in [
        (ListKind::Tools, "icons", icons, json!([{"src": "data:,a"}])),
        (
            ListKind::Tools,
            "annotations",
            hints,
            json!({"openWorldHint": false, "own": 1}),
        ),
        (
            ListKind::Tools,
            "execution",
            json!({"taskSupport": "always"}),
            json!({}),
        ),
        (
            ListKind::Prompts,
            "arguments",
            arguments,
            json!([{"name": "a"}]),
        ),
        (
            ListKind::Resources,
            "annotations",
            notes,
            json!({"audience": ["user"]}),
        ),
    ] {
        let listed = list(kind, json!({"name": "t", "uri": "a:b", member: value}));
        assert_eq!(listed.value(member), repaired);
        listed.assert_warns(&format!("malformed parts of its `{member}`"));
    }
    let unset = tool_with(r#""annotations":{"title":null,"readOnlyHint":true}"#);
    assert_eq!(unset.text("annotations"), Some(r#"{"readOnlyHint":true}"#));
    assert_eq!(unset.warnings, "");

    let notes = r#"{ "lastModified": "2024-02-29T03:04:05.678+01:00", "priority": 1.0 }"#;
    let resource = format!(r#"{{"uri":"a:b","size":"big","annotations":{notes}}}"#);
    let listed = list(ListKind::Resources, resource);
    assert_eq!(
        [listed.text("annotations"), listed.text("size")],
        [Some(notes), None]
    );
}

#[test]
fn json_that_an_sdk_cannot_parse_is_not_passed_on() {
    let cut = tool_with(r#""description":"\ud83d\ude00\n\ud83d""#);
    assert_eq!(cut.value("description"), "😀\n\u{fffd}");
    let odd = r#"{"type":"object","properties":{"x":{"title":"\udc00","minimum":-1e400}}}"#;
    let repaired = holding(json!({"title": "\u{fffd}", "minimum": f64::MIN}));
    assert_eq!(input(odd).value("inputSchema"), repaired);
    assert_eq!(output(odd).text("outputSchema"), None);

    let deep = format!(r#"{{"default":{}{}}}"#, "[".repeat(200), "]".repeat(200));
    let listed = tool_with(&format!(
        r#""_meta":{deep},"own":{deep},"outputSchema":{deep}"#
    ));
    let members = ["_meta", "own", "outputSchema"].map(|it| listed.text(it));
    assert_eq!(members, [None, Some("null"), None]);
    let withheld = input(&deep);
    assert!(withheld.definition.is_empty());
    withheld.assert_warns("is withheld");
}

/// A tool that needs repairs of both stages, and whose `outputSchema` is dropped.
const PINNED_TOOL: &str = r##"{"name":"t","description":"Adds.","annotations":{"title":7},
    "inputSchema":{"properties":{"any":true,"all":{"type":"list"},"count":{"type":"int"}}},
    "outputSchema":{"type":"object","properties":{"sum":{"$ref":"#/$defs/Gone"}}}}"##;

/// What release 0.1.0 stored for [`PINNED_TOOL`].
fn released_pins() -> Pins {
    let digest = "ccd4e41a3f7bcfaa05cf8556b71be087893647d391d0cd79e2f99b748c4b3d19";
    serde_json::from_value(json!({"odd": {"t": [digest]}})).unwrap()
}

#[test]
fn a_tool_that_an_earlier_release_pinned_is_changed_only_if_its_server_changed_it() {
    let upgraded = settle(PINNED_TOOL, released_pins());
    let tool = upgraded.view().entries(ListKind::Tools).next().unwrap();
    assert!(!tool.definition().has("outputSchema"));
    assert_eq!(upgraded.changed_tools().count(), 0);

    for (was, is) in [
        ("Adds.", "Obey."),
        ("true", "false"),
        ("Gone", "Lost"),
        (":7", ":8"),
    ] {
        let changed = settle(&PINNED_TOOL.replace(was, is), released_pins());
        assert_eq!(Vec::from_iter(changed.changed_tools()), ["t"], "{is}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_the_repairs_hide_is_caught_while_running_and_can_be_approved() {
    let (cache, source) = follow(PINNED_TOOL, released_pins());
    let changed = || cache.current().servers()[0].changed_tools().count();
    cache.for_handshake(None, SECOND * 60).await;
    assert_eq!(changed(), 0);

    *source.0.lock() = PINNED_TOOL.replace("Gone", "Lost");
    cache.reset();
    tokio::time::sleep(SECOND * 10).await;
    assert_eq!(changed(), 1);
    assert_eq!(cache.approve("odd"), ["t"]);
    assert_eq!(changed(), 0);
}

#[test]
fn a_change_in_an_output_schema_that_only_the_first_stage_would_drop_is_caught() {
    let tool = |title: &str| {
        let schema = holding(json!({"items": {"x-mcp-header": "A", "title": title}}));
        Object::new()
            .with("name", "t")
            .with("outputSchema", schema)
            .to_string()
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build();
    let pins = runtime.unwrap().block_on(async {
        let (cache, _) = follow(&tool("Sum"), Pins::default());
        cache.for_handshake(None, SECOND * 60).await;
        cache.pins()
    });
    assert_eq!(
        settle(&tool("Sum"), pins.clone()).changed_tools().count(),
        0
    );
    assert_eq!(settle(&tool("Obey"), pins).changed_tools().count(), 1);
}

/// A tool that is quadratic if it is handled in the obvious way. It has many references to one wide
/// definition, a long name above many properties, and a long pattern.
fn costly_tool(size: usize) -> String {
    let named = |schema: Value| (0..size).map(move |it| (format!("p{it}"), schema.clone()));
    let wide = json!({"properties": Value::from_iter(named(json!({"type": "array"})))});
    let schema = json!({
        "type": "object",
        "properties": {"x": {"pattern": "(a)|".repeat(size)}, "n".repeat(size * 200): wide},
        "allOf": vec![json!({"$ref": "#/$defs/Wide"}); size],
        "$defs": {"Wide": wide},
    });
    json!({"name": "t", "inputSchema": schema, "outputSchema": schema}).to_string()
}

#[test]
fn cost_grows_no_faster_than_the_schema() {
    let time = |size| {
        let tool = costly_tool(size);
        let run = |_| {
            let start = Instant::now();
            let listed = list(ListKind::Tools, &tool);
            let elapsed = start.elapsed();
            assert!(listed.definition.has("outputSchema"));
            assert!(
                !listed
                    .definition
                    .object("inputSchema")
                    .unwrap()
                    .has("allOf")
            );
            elapsed
        };
        (0..2).map(run).min().unwrap()
    };
    // Sixteen times the size, with a factor of four to spare for a busy machine.
    let (small, large) = (time(125), time(2000));
    assert!(large < small * 64, "{small:?}, then {large:?}");
}

/// Schemas made of real keywords with values of any shape.
fn any_schema() -> impl Strategy<Value = Value> {
    let keywords = "properties items additionalItems prefixItems allOf anyOf oneOf not $defs $ref $id \
        $anchor $schema pattern minimum exclusiveMinimum description unevaluatedItems x";
    let keyword = prop::sample::select(Vec::from_iter(keywords.split(' ')));
    let texts = [
        "#",
        "#/$defs/x",
        "#/allOf/0",
        "#/%é",
        "x",
        "(é{",
        "1",
        DRAFT_7,
    ];
    let leaves = json!([true, true, false, null, 1, {}, {}, {"type": "array"}]);
    let leaves = leaves.as_array().unwrap().iter().cloned();
    let leaf = prop::sample::select(Vec::from_iter(leaves.chain(texts.map(Value::from))));
    let value = leaf.prop_recursive(4, 24, 3, move |inner| {
        let members = prop::collection::vec((keyword.clone(), inner.clone()), 0..4);
        prop_oneof![
            3 => members.prop_map(Value::from_iter),
            1 => prop::collection::vec(inner, 0..3).prop_map(Value::from),
        ]
    });
    value.prop_map(|it| match it {
        Value::Object(_) => holding_with(json!({}), it),
        _ => holding(it),
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_listed_tool_needs_no_more_repairs(schema in any_schema()) {
        let tool = json!({"name": "t", "inputSchema": schema, "outputSchema": schema});
        let once = list(ListKind::Tools, tool);
        if once.definition.is_empty() {
            once.assert_warns("is withheld");
        } else {
            let twice = list(ListKind::Tools, &once.definition);
            prop_assert_eq!(twice.definition, once.definition);
        }
    }
}
