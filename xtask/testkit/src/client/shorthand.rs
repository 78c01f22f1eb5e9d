//! The common requests in one line each, the same in both eras.

use serde_json::{Value, json};

use super::{Client, Exchange, Reply, Request};
use crate::{Era, eventually, meta};

impl Client {
    /// Sends any request to its end.
    pub async fn request(&self, method: &str, params: Value) -> Reply {
        self.send(Request::new(method, params)).await
    }

    /// Calls a tool.
    pub async fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.send(Request::call(tool, arguments)).await
    }

    /// Calls a tool that echoes, and returns the mock's name and its own name for the tool.
    pub async fn reach(&self, tool: &str) -> [String; 2] {
        let reply = self.call(tool, json!({})).await;
        ["server", "tool"].map(|key| reply.structured()[key].as_str().unwrap_or("?").into())
    }

    /// The entries of `tools`, `prompts`, `resources` or `resources/templates`, which must come
    /// in one page.
    pub async fn list(&self, list: &str) -> Vec<Value> {
        let reply = self.request(&format!("{list}/list"), json!({})).await;
        assert_eq!(reply.result().get("nextCursor"), None, "a list is unpaged");
        let member = list.replace("resources/templates", "resourceTemplates");
        let entries = reply.result()[member].as_array().cloned();
        entries.unwrap_or_else(|| panic!("no entries in {reply:?}"))
    }

    /// The names in a list, in its order.
    pub async fn names(&self, list: &str) -> Vec<String> {
        let name = |entry: &Value| entry["name"].as_str().expect("a name").to_owned();
        self.list(list).await.iter().map(name).collect()
    }

    /// Lists until `tool` is there.
    pub async fn wait_for_tool(&self, tool: &str) {
        let listed = || async { self.names("tools").await.into_iter().find(|it| it == tool) };
        eventually(&format!("`{tool}` to be listed"), listed).await;
    }

    /// The text of a resource.
    pub async fn read(&self, uri: &Value) -> String {
        let reply = self.request("resources/read", json!({"uri": uri})).await;
        let text = reply.result()["contents"][0]["text"].as_str();
        text.unwrap_or_else(|| panic!("no text in {reply:?}"))
            .into()
    }

    /// Makes `request` ask for log messages of `level` and above.
    pub async fn with_logging(&self, level: &str, request: Request) -> Request {
        if self.era() == Era::Modern {
            return request.meta(meta::LOG_LEVEL, level);
        }
        let params = json!({"level": level});
        self.request("logging/setLevel", params).await.result();
        request
    }

    /// Listens for changes to every list and to these resources. It returns once the gateway has
    /// agreed.
    pub async fn listen(&self, uris: &[&Value]) -> Exchange {
        if self.era() == Era::Modern {
            let filter = json!({
                "toolsListChanged": true,
                "promptsListChanged": true,
                "resourcesListChanged": true,
                "resourceSubscriptions": uris,
            });
            return self.listen_to(filter).await;
        }
        let stream = self.open_stream().await;
        for uri in uris {
            let params = json!({"uri": uri});
            self.request("resources/subscribe", params).await.result();
        }
        stream
    }

    /// Sends a modern `subscriptions/listen` and takes its acknowledgement.
    pub async fn listen_to(&self, filter: Value) -> Exchange {
        let params = json!({"notifications": filter});
        let mut stream = self.begin(Request::new("subscriptions/listen", params));
        let first = stream.next().await;
        let acknowledged = first.method() == "notifications/subscriptions/acknowledged";
        assert!(acknowledged, "a subscription began with {first:?}");
        stream
    }
}
