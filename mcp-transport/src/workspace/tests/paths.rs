use super::*;

impl Rig {
    async fn translated(&self, result: &str) -> String {
        let mut result = Json::parse(result).unwrap().object().unwrap();
        self.tree.translate(&mut result, PREFIX).await;
        result.to_json().to_string()
    }

    async fn translated_text(&self, text: &str) -> String {
        let result = json!({"content": [{"type": "text", "text": text}]});
        let result = self.translated(&result.to_string()).await;
        let result: Value = serde_json::from_str(&result).unwrap();
        result["content"][0]["text"].as_str().unwrap().into()
    }
}

fn uri(path: &str) -> String {
    Url::from_file_path(path).unwrap().into()
}

#[tokio::test]
async fn paths_in_text_that_name_a_file_of_the_thread_are_translated() {
    let rig = Rig::new();
    let (shot, copy) = (rig.file("out/shot.png"), rig.file("out/shot.png (1).png"));
    let resolved = fs::canonicalize(&shot).unwrap().display().to_string();
    rig.file("../outputs/é.pdf");
    rig.file("new.yml");
    symlink(&shot, rig.workspace.join("out/alias")).unwrap();
    let cases = [
        (format!("Saved to {shot}."), "Saved to @/out/shot.png."),
        (format!("{resolved}:3:1"), "@/out/shot.png:3:1"),
        (format!("{copy} is it"), "@/out/shot.png (1).png is it"),
        (format!("{shot},{shot}"), "@/out/shot.png,@/out/shot.png"),
        (format!("{{\"a\":\"{shot}\"}}"), r#"{"a":"@/out/shot.png"}"#),
        (format!("<{}>", uri(&shot)), "<file://@/out/shot.png>"),
        (format!("file://{shot}"), "file://@/out/shot.png"),
        ("[Shot](./out/shot.png)".into(), "[Shot](@/out/shot.png)"),
        ("Saved:out/alias".into(), "Saved:@/out/shot.png"),
        ("../outputs/é.pdf".into(), "/mnt/user-data/outputs/é.pdf"),
        ("Wrote new.yml.".into(), "Wrote @/new.yml."),
    ];
    for (text, expected) in cases {
        let expected = expected.replace('@', "/mnt/user-data/workspace");
        assert_eq!(rig.translated_text(&text).await, expected);
    }
}

#[tokio::test]
async fn other_paths_are_left_alone() {
    let rig = Rig::new();
    let (shot, secret) = (rig.file("out/shot.png"), rig.secret());
    backdate(Path::new(&rig.file("README.md")), DAY);
    symlink(&secret, rig.workspace.join("out/leak")).unwrap();
    let other = rig.workspaces.tree("bob", "one");
    let workspace = rig.workspace.display();
    let cases = [
        secret,
        write(&other.workspace().directory.join("theirs.txt"), ""),
        format!("{shot}.bak {workspace}/out {workspace}/ {workspace}/out/leak"),
        format!("{workspace}/../../../../../secret.txt"),
        format!("/backup{}", shot.replace(' ', "")),
        "https://example.com/view?file=out/shot.png out/leak missing/shot.png".into(),
        "See README.md, and/or 3.14.".into(),
    ];
    for text in cases {
        assert_eq!(rig.translated_text(&text).await, text);
    }
}

#[tokio::test]
async fn links_and_data_are_translated_and_every_other_byte_stays() {
    let rig = Rig::new();
    let path = rig.file("a#1.txt");
    let result = |path: &str, link: &str| {
        format!(
            r#"{{"content":[ {{"uri" : "{link}", "type":"resource_link","size":1.10}},
                {{"type":"resource_link","uri":"{path}"}}, 7, {{"type":"text","text":"\ud800\/"}},
                {{"type":"resource","resource":{{"uri":"{link}","text":"./a#1.txt"}}}} ],"z":1e400,"structuredContent":{{"z": [["{path}"]], "id":"./a#1.txt", "\"":"\u00e9\\"}}}}"#
        )
    };
    let translated = rig.translated(&result(&path, &uri(&path))).await;
    let expected = result(
        "/mnt/user-data/workspace/a#1.txt",
        "file:///mnt/user-data/workspace/a%231.txt",
    );
    assert_eq!(translated, expected);
}

#[tokio::test]
async fn file_checks_are_bounded_and_lookalikes_do_not_crowd_out_absolute_paths() {
    let rig = Rig::new();
    let shot = rig.file("out/shot.png");
    let noise: String = (0..3000).map(|number| format!("a/{number} ")).collect();
    let text = format!("{noise}out/shot.png {shot}");
    let expected = format!("{noise}out/shot.png /mnt/user-data/workspace/out/shot.png");
    assert_eq!(rig.translated_text(&text).await, expected);
}

#[test]
fn arguments_that_are_virtual_paths_are_restored() {
    let rig = Rig::new();
    let restore = |text: &str| rig.tree.restore(&Json::parse(text).unwrap(), PREFIX);
    let workspace = rig.workspace.to_str().unwrap();
    let cases = [
        ("/mnt/user-data/workspace/a b", format!("{workspace}/a b")),
        (r"\/mnt\/user-data\/workspace\/", format!("{workspace}/")),
        ("/mnt/user-data//workspace", workspace.into()),
        (
            "file:///mnt/user-data/workspace/a%20b",
            uri(workspace) + "/a%20b",
        ),
    ];
    for (argument, real) in cases {
        let arguments = |path| format!(r#"{{"/mnt/user-data" : [1.10, {{"a": "{path}"}}]}}"#);
        let restored = restore(&arguments(argument)).unwrap();
        assert_eq!(restored.as_str(), arguments(&real));
    }
    for untouched in [
        "/mnt/user-data/../other",
        "file:///mnt/user-data/%2e%2e/other",
        "/mnt/user-database",
        "See /mnt/user-data/workspace/a",
        "/mnt/user-data/workspace/a\nis the first line",
    ] {
        assert_eq!(restore(&json!({"path": untouched}).to_string()), None);
    }
}
