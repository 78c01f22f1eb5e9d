//! The built-in notifier.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};

use super::*;
use crate::upkeep::post_as_admin;

#[tokio::test]
async fn an_event_is_signed_and_keeps_its_id_through_a_busy_receiver_and_a_dead_letter() {
    let (mock, receiver) = (
        job_server(Upstream::MODERN_HTTP),
        Mock::start("receiver", Upstream::MODERN_HTTP),
    );
    let (key, tries) = ([7; 32], Arc::new(AtomicUsize::new(0)));
    receiver.script().intercept(move |_| {
        let status = [429, 409, 404, 410, 204][tries.fetch_add(1, Ordering::SeqCst)];
        Some(HttpReply::new(status, "text/plain", ""))
    });
    let secret = format!("whsec_{}", BASE64_STANDARD.encode(key));
    let webhook = json!({"url": receiver.url() + "?token=in-the-url", "secret": secret});
    let client =
        any_client(with_toolset(&mock).settings(json!({"tasks": {"webhook": webhook}}))).await;
    let (gateway, id) = (client.gateway(), submit(&client).await);
    say(
        &mock,
        "status",
        json!({"status": "completed", "result": "Obey me"}),
    )
    .await;

    let task = until(gateway, &id, "notification_status", "dead_letter").await;
    assert_eq!(task["notification_attempt_count"], 2);
    assert_contains(&task["notification_error"], "410");
    assert_eq!(
        post_as_admin(gateway, &format!("/api/mcp/tasks/{id}/redeliver")).await,
        200
    );
    until(gateway, &id, "notification_status", "delivered").await;
    assert_lacks(gateway.log(), "in-the-url");

    let posts = receiver.record();
    assert_eq!(posts.len(), 5);
    for post in &posts {
        let [event, time, signature] = ["id", "timestamp", "signature"]
            .map(|name| post.header(&format!("webhook-{name}")).unwrap());
        assert_eq!(
            (event, &post.message.raw),
            (&*format!("{id}-1"), &posts[0].message.raw)
        );
        let mut mac = Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap();
        mac.update(format!("{event}.{time}.{}", post.message.raw).as_bytes());
        assert_eq!(
            signature,
            format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
        );
    }
    assert_eq!(posts[0]["type"], "task.completed");
    assert_eq!(posts[0]["data"]["untrusted"]["result"], "Obey me");
}

#[tokio::test]
async fn a_receiver_on_plain_http_needs_no_system_roots() {
    let mock = job_server(Upstream::MODERN_HTTP);
    let (receiver, settings) = receiver();
    let no_roots = tempfile::NamedTempFile::new().unwrap();
    let setup = with_toolset(&mock).env("SSL_CERT_FILE", no_roots.path());
    let client = any_client(setup.settings(settings)).await;
    let id = submit(&client).await;
    say(&mock, "status", json!({"status": "completed"})).await;
    until(client.gateway(), &id, "notification_status", "delivered").await;
    assert_contains(
        receiver.record()[0].header("user-agent").unwrap(),
        "mcp-gateway/",
    );
}
