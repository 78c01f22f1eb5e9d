use mcp_auth::Key;
use mcp_config::Config;
use mcp_gateway::{HttpFront, Options};

use crate::support::*;

#[tokio::test]
async fn a_link_buys_one_token_that_stands_in_for_the_admin_key() {
    let (config, directory) = (Config::default(), tempfile::tempdir().unwrap());
    let front = HttpFront::bind("127.0.0.1:0", &config.settings).await;
    let front = front.unwrap();
    let options = Options::new(directory.path()).unwrap();
    let gateway = mcp_gateway::Gateway::start(config, options).unwrap();
    assert_eq!(front.console_link(&gateway), None);

    let front = front.with_admin_key(Key::new(Setup::ADMIN_KEY).unwrap());
    let link = front.console_link(&gateway).unwrap();
    let (base, code) = link.split_once("/#code=").unwrap();
    assert_eq!(base, format!("http://{}", front.address()));
    tokio::spawn(front.serve(gateway, std::future::pending()));

    let redeem = async |code: &str| {
        let request = http_client().post(format!("{base}/console/session"));
        request.json(&json!({"code": code})).send().await.unwrap()
    };
    let status = async |method, path: &str, token: &str| {
        let request = http_client().request(method, format!("{base}/api/mcp{path}"));
        request.bearer_auth(token).send().await.unwrap().status()
    };
    assert_eq!(status(Method::GET, "/servers", code).await, 401);
    assert_eq!(redeem("a guess").await.status(), 400);
    let bought: Value = redeem(code).await.json().await.unwrap();
    let token = bought["token"].as_str().unwrap();
    assert_ne!(token, Setup::ADMIN_KEY);
    assert_eq!(redeem(code).await.status(), 400);
    assert_eq!(redeem(token).await.status(), 400);

    let audit = http_client().get(format!("{base}/api/mcp/audit?limit=4"));
    let audit: Value = audit
        .bearer_auth(token)
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    let records = audit["records"].as_array().unwrap();
    assert!(
        records
            .iter()
            .all(|it| it["action"] == "POST /console/session")
    );
    let outcomes = Vec::from_iter(records.iter().map(|it| &it["outcome"]));
    assert_eq!(outcomes, ["denied", "denied", "ok", "denied"]);

    for bearer in [Setup::ADMIN_KEY, token] {
        assert_eq!(status(Method::GET, "/servers", token).await, 200);
        let signed_out = status(Method::DELETE, "/console/session", bearer).await;
        assert_eq!(signed_out, 200);
    }
    assert_eq!(status(Method::GET, "/servers", token).await, 401);
    assert_eq!(status(Method::GET, "/servers", Setup::ADMIN_KEY).await, 200);
}

#[tokio::test]
async fn no_link_is_printed_to_a_pipe() {
    let mock = Mock::start("mock", Upstream::LEGACY_STDIO);
    let gateway = setup().server(&mock).serve().await;
    let reported = || async { gateway.stdout().contains("ready").then_some(()) };
    eventually("the servers' states", reported).await;
    assert!(!(gateway.stdout() + &gateway.log()).contains("#code"));
}
