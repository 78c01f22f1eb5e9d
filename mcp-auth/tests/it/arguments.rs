//! Arguments as an approval holds them.

use mcp_auth::approval::Arguments;

#[test]
fn only_spacing_escapes_and_the_order_of_the_outermost_keys_may_differ() {
    let parse = |text| Arguments::parse(text).unwrap();
    let approved = parse(r#"{"a":"é\\","b":{"x":1,"y":[9007199254740993]}}"#);
    assert_eq!(
        parse(r#" { "b": {"x": 1 , "y": [ 9007199254740993 ]}, "\u0061": "\u00e9\\" } "#),
        approved
    );
    for other in [
        r#"{"a":"é\\ ","b":{"x":1,"y":[9007199254740993]}}"#,
        r#"{"a":"é\\","b":{"x":1,"y":[9007199254740992]}}"#,
        r#"{"a":"é\\","b":{"x":1.0,"y":[9007199254740993]}}"#,
        r#"{"a":"é\\","b":{"y":[9007199254740993],"x":1}}"#,
    ] {
        assert_ne!(parse(other), approved, "{other}");
    }
    for ambiguous in [r#"{"a":1,"A":1}"#, r#"{"a":[{"b":1,"b":1}]}"#, "[]"] {
        assert!(Arguments::parse(ambiguous).is_err(), "{ambiguous}");
    }
}

#[test]
fn a_person_sees_every_character_and_no_line_that_a_model_began() {
    let given = "{\"to\":\"\\u0065ve\u{202e}\u{e0041}\",\"x\\n\":{\"a\":[\"}\\n,\\\"\",{}]},\"z\":\"\\ud800\u{200b}\"}";
    let lines = [
        "{",
        r#"  "to": "eve\u202e\udb40\udc41","#,
        r#"  "x\n": {"a": ["}\n,\"", {}]},"#,
        r#"  "z": "\ud800\u200b""#,
        "}",
    ];
    assert_eq!(
        Arguments::parse(given).unwrap().to_lines(),
        lines.join("\n")
    );
    assert_eq!(Arguments::parse("{ }").unwrap().to_lines(), "{}");
}
