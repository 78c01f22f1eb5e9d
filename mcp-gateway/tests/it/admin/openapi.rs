use super::*;

fn references<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    match value {
        Value::Object(members) => {
            found.extend(members.get("$ref").and_then(Value::as_str));
            members.values().for_each(|value| references(value, found));
        }
        Value::Array(items) => items.iter().for_each(|item| references(item, found)),
        _ => {}
    }
}

#[tokio::test]
async fn the_document_is_public_whole_and_true_to_the_router() {
    let keys = json!([{"key": "key-of-ada-0123456789", "user": "ada"}]);
    let gateway = setup()
        .settings(json!({"auth": {"keys": keys}}))
        .serve()
        .await;
    let response = http_client().get(gateway.url("/openapi.json")).send();
    let document: Value = response.await.unwrap().json().await.unwrap();

    let mut targets = Vec::new();
    references(&document, &mut targets);
    assert!(targets.contains(&"#/components/schemas/ServerEntry"));
    for target in targets {
        assert!(document.pointer(&target[1..]).is_some(), "{target}");
    }

    let mut ids = std::collections::HashSet::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            assert!(
                ids.insert(operation["operationId"].as_str().unwrap()),
                "{path}"
            );
            let method: Method = method.to_uppercase().parse().unwrap();
            let url = gateway.url(&path.replace(['{', '}'], ""));
            let status = http_client()
                .request(method.clone(), url)
                .send()
                .await
                .unwrap()
                .status();
            let is_public = operation["security"] == json!([]);
            assert_eq!(status != 401, is_public, "{method} {path}: {status}");
            let described = operation["responses"].get(status.as_str());
            assert!(described.is_some(), "{method} {path}: {status}");
        }
    }
}
