//! Certificates and proxies on the way to remote servers.

use crate::support::*;

async fn assert_reachable(setup: Setup) {
    let client = any_client(setup).await;
    assert_eq!(client.reach("mock_echo").await, ["mock", "echo"]);
}

#[tokio::test]
async fn a_custom_authority_is_trusted_on_every_transport() {
    let authority = Authority::generate();
    each(Upstream::remote(), async |upstream| {
        let mock = Mock::start_tls("mock", upstream, &authority);
        assert_reachable(setup().server_with(&mock, json!({"ssl_verify": authority.root}))).await;
    })
    .await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_systems_roots_are_trusted() {
    let authority = Authority::generate();
    let mock = Mock::start_tls("mock", Upstream::MODERN_HTTP, &authority);
    assert_reachable(setup().env("SSL_CERT_FILE", &authority.root).server(&mock)).await;
}

/// A minimal container has none.
#[tokio::test]
async fn a_plain_url_needs_no_system_roots() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let setup = setup().server(&mock);
    let no_roots = setup.directory().join("no-roots.pem");
    std::fs::write(&no_roots, "").unwrap();
    assert_reachable(setup.env("SSL_CERT_FILE", no_roots)).await;
}

#[tokio::test]
async fn an_untrusted_certificate_is_refused_unless_verification_is_off() {
    let (authority, stranger) = (Authority::generate(), Authority::generate());
    let mock = Mock::start_tls("mock", Upstream::MODERN_HTTP, &authority);
    for trust in [json!(true), json!(stranger.root)] {
        let setup = setup().server_with(&mock, json!({"ssl_verify": trust}));
        let failure = failure_of(&setup.serve().await, "mock").await;
        assert_contains(failure, "certificate");
        assert!(mock.record().is_empty());
    }
    assert_reachable(setup().server_with(&mock, json!({"ssl_verify": false}))).await;
}

#[tokio::test]
async fn a_client_certificate_is_presented_in_each_of_its_forms() {
    let authority = Authority::generate();
    let (certificate, key) = (&authority.client_certificate, &authority.client_key);
    let forms = [
        json!({"client_cert": certificate, "client_key": key}),
        json!({"client_cert": authority.client_bundle}),
        json!({"client_cert": [certificate, key]}),
        json!({"client_cert": [certificate, authority.encrypted_client_key, Authority::PASSWORD]}),
    ];
    each(forms, async |mut keys| {
        let mock = Mock::start_mutual_tls("mock", Upstream::LEGACY_HTTP, &authority);
        keys["ssl_verify"] = json!(authority.root);
        assert_reachable(setup().server_with(&mock, keys)).await;
    })
    .await;
}

#[tokio::test]
async fn a_client_certificate_that_cannot_be_used_fails_with_its_cause() {
    let authority = Authority::generate();
    let (certificate, key) = (
        &authority.client_certificate,
        &authority.encrypted_client_key,
    );
    let cases = [
        (json!([certificate, key, "a-wrong-guess"]), "password"),
        (json!([certificate, key]), "password"),
        (json!(certificate.with_file_name("gone.pem")), "gone.pem"),
    ];
    each(cases, async |(client_cert, cause)| {
        let mock = Mock::start_mutual_tls("mock", Upstream::LEGACY_HTTP, &authority);
        let keys = json!({"ssl_verify": authority.root, "client_cert": client_cert});
        let gateway = setup().server_with(&mock, keys).serve().await;
        let failure = failure_of(&gateway, "mock").await;
        assert_contains(&failure, cause);
        assert_lacks(failure + &gateway.log(), "a-wrong-guess");
        assert!(mock.record().is_empty());
    })
    .await;
}

#[tokio::test]
async fn plain_requests_follow_the_proxy_variables() {
    each(
        ["HTTP_PROXY", "http_proxy", "ALL_PROXY"],
        async |variable| {
            let mock = Mock::start("mock", Upstream::MODERN_HTTP);
            let proxy = Proxy::to(&mock);
            assert_reachable(setup().env(variable, proxy.url()).server(&mock)).await;
            assert_contains(proxy.heads().concat(), &format!("POST {} ", mock.url()));
        },
    )
    .await;
}

#[tokio::test]
async fn tls_is_tunnelled_through_the_proxy_which_sees_no_credential() {
    let authority = Authority::generate();
    let mock = Mock::start_tls("mock", Upstream::LEGACY_HTTP, &authority);
    let proxy = Proxy::to(&mock);
    let keys = json!({"ssl_verify": authority.root, "headers": {"X-Key": "for-the-server"}});
    let setup = setup().env("HTTPS_PROXY", proxy.url());
    assert_reachable(setup.server_with(&mock, keys)).await;
    let heads = proxy.heads().concat();
    assert_contains(&heads, &format!("CONNECT {} ", mock.address()));
    assert_lacks(&heads, "for-the-server");
}

#[tokio::test]
async fn no_proxy_exempts_a_host() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let proxy = Proxy::to(&mock);
    let setup = setup().env("HTTP_PROXY", proxy.url());
    assert_reachable(setup.env("NO_PROXY", "127.0.0.1").server(&mock)).await;
    assert_eq!(proxy.heads(), [""; 0]);
}
