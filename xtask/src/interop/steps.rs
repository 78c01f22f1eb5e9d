//! What every client does, and what it must see. No step makes a server use the network.

use std::path::Path;

use serde_json::{Value, json};

use super::job::{Era, MODEL_REPLY, Step, USER_NAME};

const TEXT: &str = "/result/content/0/text";
const PROMPT_TEXT: &str = "/result/messages/0/content/text";
const RESOURCE_TEXT: &str = "/result/contents/0/text";
const SAMPLING_TEXT: &str = "/asked/0/messages/0/content/text";

/// All three copies of server-everything have this URI.
const DOCUMENT: &str = "demo://resource/static/document/architecture.md";

pub(super) fn for_servers(servers: &[&str], label: &str, era: Era, files: &Path) -> Vec<Step> {
    let mut plan = Plan {
        server: "",
        tools: Vec::new(),
        prompts: Vec::new(),
        resources: Vec::new(),
        steps: Vec::new(),
    };
    for &server in servers {
        plan.server = server;
        let steps = match server {
            "filesystem" => plan.filesystem(label, files),
            "memory" => plan.memory(label),
            // A server of both eras is spoken to in its caller's, unless one is pinned.
            "modern" => plan.modern(label, era),
            "modern-pinned" => plan.modern(label, Era::Modern),
            "time" => plan.time(),
            _ => plan.everything(label),
        };
        plan.steps.extend(steps);
    }
    let listing = |method, list, key, values: Vec<String>| {
        let lists = |step: Step, value| step.lists(list, key, value);
        values.into_iter().fold(Step::new(method, json!({})), lists)
    };
    let opening = [
        listing("tools/list", "/result/tools", "name", plan.tools),
        listing("prompts/list", "/result/prompts", "name", plan.prompts),
        listing("resources/list", "/result/resources", "uri", plan.resources),
        // An error comes first, to show that the connection outlives it.
        Step::new(
            "tools/call",
            json!({ "name": "no_such_tool", "arguments": {} }),
        )
        .fails_with("no_such_tool"),
    ];
    opening.into_iter().chain(plan.steps).collect()
}

/// Collects the names that the steps use, each of which must also be listed.
struct Plan<'a> {
    server: &'a str,
    tools: Vec<String>,
    prompts: Vec<String>,
    resources: Vec<String>,
    steps: Vec<Step>,
}

impl Plan<'_> {
    fn everything(&mut self, label: &str) -> Vec<Step> {
        let message = format!("{label}: \"quotes\", a\nnew line, \u{2028}, 世界 and 🦀");
        let document = if self.resources.is_empty() {
            DOCUMENT.to_owned()
        } else {
            format!("{DOCUMENT}#mcp-server={}", self.server)
        };
        self.resources.push(document.clone());
        vec![
            self.call("echo", json!({ "message": message }))
                .equals(TEXT, format!("Echo: {message}")),
            self.call("get-sum", json!({ "a": 19, "b": 23.5 }))
                .contains(TEXT, " 42.5"),
            self.call("get-structured-content", json!({ "location": "Chicago" }))
                .equals("/result/structuredContent/humidity", 82),
            self.call("get-tiny-image", json!({}))
                .contains("/result/content/1/data", "iVBORw0KGgo"),
            self.call(
                "trigger-long-running-operation",
                json!({ "duration": 0.3, "steps": 3 }),
            )
            .progresses(3)
            .contains(TEXT, "Steps: 3"),
            self.call("trigger-elicitation-request", json!({}))
                .asks("/asked/0/requestedSchema/required/0", "name")
                .contains("/result/content/1/text", USER_NAME),
            self.call("trigger-sampling-request", json!({ "prompt": label }))
                .asks(SAMPLING_TEXT, label)
                .contains(TEXT, MODEL_REPLY),
            self.prompt("args-prompt", json!({ "city": label }))
                .contains(PROMPT_TEXT, label),
            read(&document)
                .equals("/result/contents/0/uri", document)
                .contains(RESOURCE_TEXT, "Architecture"),
            read("demo://resource/dynamic/text/7").contains(RESOURCE_TEXT, "Resource 7:"),
        ]
    }

    fn filesystem(&mut self, label: &str, files: &Path) -> Vec<Step> {
        let name = format!("{label}.txt");
        let path = files.join(&name);
        // Longer than a pipe's buffer, so that it arrives in pieces.
        let content = format!("{label} é\n").repeat(5000);
        vec![
            self.call("write_file", json!({ "path": path, "content": content }))
                .contains(TEXT, &name),
            self.call("read_text_file", json!({ "path": path }))
                .equals(TEXT, content),
            self.call("list_directory", json!({ "path": files }))
                .contains(TEXT, &name),
        ]
    }

    fn memory(&mut self, label: &str) -> Vec<Step> {
        let entities =
            json!([{ "name": label, "entityType": "client", "observations": ["called"] }]);
        let place = "/result/structuredContent/entities";
        vec![
            self.call("create_entities", json!({ "entities": entities }))
                .equals(place, entities.clone()),
            self.call("open_nodes", json!({ "names": [label] }))
                .equals(place, entities),
        ]
    }

    fn modern(&mut self, label: &str, era: Era) -> Vec<Step> {
        vec![
            self.call("revision", json!({})).equals(TEXT, era.version()),
            self.call("count", json!({ "steps": 3 }))
                .progresses(3)
                .equals(TEXT, "Counted to 3."),
            self.call("greet", json!({}))
                .asks("/asked/0/message", "Who is there?")
                .equals(TEXT, format!("Welcome, {USER_NAME}.")),
            self.call("consult", json!({ "prompt": label }))
                .asks(SAMPLING_TEXT, label)
                .equals(TEXT, format!("{label} {MODEL_REPLY}")),
            self.prompt("review", json!({ "subject": label }))
                .equals(PROMPT_TEXT, format!("Review {label}.")),
            read(&format!("modern://notes/{label}"))
                .equals(RESOURCE_TEXT, format!("A note on {label}.")),
        ]
    }

    fn time(&mut self) -> Vec<Step> {
        // Neither zone has summer time, so the answer is the same all year.
        let conversion = json!({ "source_timezone": "Asia/Tokyo", "time": "12:00", "target_timezone": "Asia/Kolkata" });
        vec![
            self.call("get_current_time", json!({ "timezone": "Asia/Tokyo" }))
                .contains(TEXT, "+09:00"),
            self.call("convert_time", conversion)
                .contains(TEXT, "T08:30:00+05:30"),
        ]
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Step {
        let name = format!("{}_{tool}", self.server);
        self.tools.push(name.clone());
        Step::new(
            "tools/call",
            json!({ "name": name, "arguments": arguments }),
        )
    }

    fn prompt(&mut self, prompt: &str, arguments: Value) -> Step {
        let name = format!("{}_{prompt}", self.server);
        self.prompts.push(name.clone());
        Step::new(
            "prompts/get",
            json!({ "name": name, "arguments": arguments }),
        )
    }
}

fn read(uri: &str) -> Step {
    Step::new("resources/read", json!({ "uri": uri }))
}
