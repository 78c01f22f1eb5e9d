//! Change notifications from a mock, to legacy sessions and to modern listeners.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::peer::{Frame, Outlet};
use super::{Call, Mock};
use crate::{eventually, meta};

/// An open `subscriptions/listen` request.
pub(super) struct Listener {
    id: Value,
    filter: Value,
    outlet: Outlet,
    cancellation: CancellationToken,
}

pub(super) fn listen(call: &Call) {
    let id = call.request["id"].clone();
    let filter = call.request["params"]["notifications"].clone();
    let params = json!({"_meta": {meta::SUBSCRIPTION: id}, "notifications": filter});
    call.notify("notifications/subscriptions/acknowledged", params);
    call.state.listeners.lock().push(Listener {
        id,
        filter,
        outlet: call.outlet.clone(),
        cancellation: call.cancellation.clone(),
    });
}

#[derive(Clone, Copy)]
enum Topic<'a> {
    List(&'a str),
    Resource(&'a str),
}

impl Mock {
    /// Says `times` times in a row that `tools`, `prompts` or `resources` changed, as soon as
    /// anyone would hear it.
    pub async fn announce_change(&self, list: &str, times: usize) {
        let method = format!("notifications/{list}/list_changed");
        (self.announce(Topic::List(list), &method, json!({}), times)).await;
    }

    /// Says that a resource changed, as soon as anyone is subscribed to it.
    pub async fn announce_update(&self, uri: &str) {
        let (method, params) = ("notifications/resources/updated", json!({"uri": uri}));
        self.announce(Topic::Resource(uri), method, params, 1).await;
    }

    /// How many sessions or listeners would hear of a change to this resource.
    pub fn subscribers(&self, uri: &str) -> usize {
        self.audience(Topic::Resource(uri)).len()
    }

    async fn announce(&self, topic: Topic<'_>, method: &str, params: Value, times: usize) {
        let audience = || async { Some(self.audience(topic)).filter(|it| !it.is_empty()) };
        let audience = eventually(&format!("an audience for {method}"), audience).await;
        for (outlet, subscription) in audience {
            let mut message = json!({"jsonrpc": "2.0", "method": method, "params": params});
            if let Some(id) = subscription {
                message["params"]["_meta"] = json!({meta::SUBSCRIPTION: id});
            }
            for _ in 0..times {
                let _ = outlet.send(Frame::Message(message.to_string()));
            }
        }
    }

    /// Each open stream that wants `topic`, with its subscription id if it is modern.
    fn audience(&self, topic: Topic<'_>) -> Vec<(Outlet, Option<Value>)> {
        let mut audience = Vec::new();
        for peer in self.peers() {
            let session = peer.session.lock();
            let wants = match topic {
                Topic::List(_) => session.initialized,
                Topic::Resource(uri) => session.subscriptions.contains(uri),
            };
            let outlet = session.outlet.clone().filter(|_| wants);
            audience.extend(outlet.map(|outlet| (outlet, None)));
        }
        let mut listeners = self.state.listeners.lock();
        listeners.retain(|listener| !listener.cancellation.is_cancelled());
        for listener in listeners.iter() {
            let wants = match topic {
                Topic::List(list) => listener.filter[format!("{list}ListChanged")] == true,
                Topic::Resource(uri) => (listener.filter["resourceSubscriptions"].as_array())
                    .is_some_and(|uris| uris.contains(&json!(uri))),
            };
            if wants {
                audience.push((listener.outlet.clone(), Some(listener.id.clone())));
            }
        }
        audience.retain(|(outlet, _)| !outlet.is_closed());
        audience
    }
}
