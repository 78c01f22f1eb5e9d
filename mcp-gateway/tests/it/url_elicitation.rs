//! Elicitation by URL, which has an `elicitationId` in the legacy era only.

use crate::support::*;

const URL: &str = "https://login.example/start";

in_every_era_pair!(
    url_elicitation_reaches_the_caller,
    a_client_with_only_forms_is_not_sent_a_url,
);

fn ask_for_a_visit(server: Era) -> Request {
    let mut params = json!({"mode": "url", "url": URL, "message": "Please sign in."});
    if server == Era::Legacy {
        params["elicitationId"] = json!("visit-1");
    }
    let request = json!({"method": ELICITATION, "params": params});
    Request::call("mock_ask", json!({"requests": [request]}))
}

async fn send_as(profile: Profile, route: Route) -> Reply {
    let mock = Mock::start("mock", route.upstream);
    let gateway = setup().server(&mock).start(route.front).await;
    let client = gateway.connect(profile).await;
    client.send(ask_for_a_visit(route.upstream.era)).await
}

async fn url_elicitation_reaches_the_caller(route: Route) {
    let reply = send_as(Profile::capable(route.client), route).await;
    assert_eq!(reply.structured()["answers"][0]["action"], "accept");
    let params = &reply.asked[0]["params"];
    assert_eq!(params["url"], URL);
    if route.client == Era::Legacy {
        assert!(params["elicitationId"].is_string(), "{params}");
    }
}

async fn a_client_with_only_forms_is_not_sent_a_url(route: Route) {
    let profile = Profile::from(route.client).capabilities(json!({"elicitation": {}}));
    let reply = send_as(profile, route).await;
    reply.error();
    assert!(reply.asked.is_empty(), "{reply:?}");
}
