//! Tool filters.

use mcp_config::ToolFilter;
use proptest::prelude::*;

use crate::support::*;

#[test]
fn include_beats_exclude_and_disabled_tools_beats_both() {
    for (keys, expected) in rows(
        r#"
        "tools": {"include": []}, "alwaysAllow": [] => get_a get_b put.é
        "tools": {"exclude": "get_*"} => put.é
        "tools": {"include": ["get_a", "put.?"], "exclude": ["get_a"]} => get_a put.é
        "tools": {"include": "get_*"}, "disabledTools": ["get_b"] => get_a
        "#,
    ) {
        let filter = server(&format!(r#"{{"command": "x", {keys}}}"#)).tools;
        let mut tools = vec!["get_a", "get_b", "put.é"];
        tools.retain(|tool| filter.admits(tool));
        assert_eq!(tools.join(" "), expected, "{keys}");
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_pattern_matches_what_its_regular_expression_does(pattern in "[aé*?]{0,6}", name in "[aé*]{0,6}") {
        let expression = format!("^{}$", pattern.replace('?', ".").replace('*', ".*"));
        let mut filter = ToolFilter::default();
        filter.include.push(pattern);
        prop_assert_eq!(filter.admits(&name), regex::Regex::new(&expression).unwrap().is_match(&name));
    }
}
