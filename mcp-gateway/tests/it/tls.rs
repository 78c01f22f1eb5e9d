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

/// The URL of `mock` under a name that only a mock proxy can reach.
fn proxied_url(mock: &Mock) -> String {
    mock.url().replace("127.0.0.1", Authority::PROXIED_NAME)
}

#[tokio::test]
async fn plain_requests_follow_the_proxy_variables() {
    each(
        ["HTTP_PROXY", "http_proxy", "ALL_PROXY"],
        async |variable| {
            let mock = Mock::start("mock", Upstream::MODERN_HTTP);
            let (proxy, url) = (Proxy::to(&mock), proxied_url(&mock));
            let setup = setup().env(variable, proxy.url());
            assert_reachable(setup.server_with(&mock, json!({"url": url}))).await;
            assert_contains(proxy.heads().concat(), &format!("POST {url} "));
        },
    )
    .await;
}

#[tokio::test]
async fn tls_is_tunnelled_through_the_proxy_which_sees_no_credential() {
    let authority = Authority::generate();
    let mock = Mock::start_tls("mock", Upstream::LEGACY_HTTP, &authority);
    let proxy = Proxy::to(&mock);
    let mut keys = json!({"ssl_verify": authority.root, "headers": {"X-Key": "for-the-server"}});
    keys["url"] = proxied_url(&mock).into();
    let setup = setup().env("HTTPS_PROXY", proxy.url());
    assert_reachable(setup.server_with(&mock, keys)).await;
    let heads = proxy.heads().concat();
    let (name, port) = (Authority::PROXIED_NAME, mock.address().port());
    assert_contains(&heads, &format!("CONNECT {name}:{port} "));
    assert_lacks(&heads, "for-the-server");
}

#[tokio::test]
async fn a_proxy_gets_the_credentials_in_its_variable() {
    let authority = Authority::generate();
    let plain = Mock::start("mock", Upstream::MODERN_HTTP);
    let secure = Mock::start_tls("mock", Upstream::MODERN_HTTP, &authority);
    for mock in [plain, secure] {
        let proxy = Proxy::to(&mock);
        let keys = json!({"ssl_verify": authority.root, "url": proxied_url(&mock)});
        let setup = setup().env("ALL_PROXY", proxy.url().replace("//", "//ada:pw@"));
        assert_reachable(setup.server_with(&mock, keys)).await;
        assert_contains(proxy.heads().concat(), ": Basic YWRhOnB3\r\n");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn without_verification_a_certificate_with_a_short_key_is_accepted() {
    if !is_installed("openssl", "version") || !is_installed("node", "--version") {
        return;
    }
    let (mock, setup, port) = (
        Mock::start("mock", Upstream::MODERN_HTTP),
        setup(),
        Port::reserve().unwrap(),
    );
    let (ours, theirs) = (port.address.port(), mock.address().port());
    let script = format!(
        r#"openssl req -new -newkey rsa:1024 -nodes -subj /CN=old -keyout key.pem -out request.pem
        openssl x509 -req -in request.pem -signkey key.pem -out cert.pem
        exec node -e "const [key, cert] = ['key.pem', 'cert.pem'].map((it) => fs.readFileSync(it));
            tls.createServer({{ key, cert, ciphers: 'DEFAULT@SECLEVEL=0' }}, (it) =>
                stream.pipeline(it, net.connect({theirs}, '127.0.0.1'), it, () => {{}})).listen({ours}, '127.0.0.1')""#
    );
    let mut front = tokio::process::Command::new("sh");
    front
        .args(["-c", &script])
        .current_dir(setup.directory())
        .stderr(std::process::Stdio::null());
    let _front = front.kill_on_drop(true).spawn().unwrap();
    eventually("the TLS front", async || {
        tokio::net::TcpStream::connect(port.address).await.ok()
    })
    .await;
    let entry = json!({"url": format!("https://{}/mcp", port.address), "ssl_verify": false});
    assert_reachable(setup.entry("mock", entry)).await;
}

#[tokio::test]
async fn loopback_is_dialled_directly_by_the_relay_and_by_other_clients() {
    let mock = Mock::start("mock", Upstream::MODERN_HTTP);
    let hook = Mock::start("hook", Upstream::MODERN_HTTP);
    (hook.script()).intercept(|_| Some(HttpReply::new(204, "text/plain", "")));
    let proxy = Proxy::to(&mock);
    let setup = setup().env("HTTP_PROXY", proxy.url()).server(&mock);
    assert_reachable(setup.top_level(json!({"mcpInterceptors": [hook.url()]}))).await;
    assert_eq!(proxy.heads(), [""; 0]);
    assert_ne!(hook.connections(), 0);
}
