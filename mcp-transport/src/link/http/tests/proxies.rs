//! Each proxy here answers the request itself, so the server's name is never looked up.

use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::*;

const URL: &str = "http://mock.invalid/mcp";

async fn answer(mut stream: impl AsyncRead + AsyncWrite + Unpin, line: &str) -> Option<()> {
    let head = read_head(&mut stream).await?;
    assert!(head.starts_with(line), "{head}");
    stream
        .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
        .await
        .ok()?;
    stream.shutdown().await.ok()
}

async fn expect(stream: &mut TcpStream, wanted: &[u8], reply: &[u8]) -> Option<()> {
    let mut received = vec![0; wanted.len()];
    stream.read_exact(&mut received).await.ok()?;
    assert_eq!(received, wanted);
    stream.write_all(reply).await.ok()
}

#[tokio::test]
async fn a_socks_proxy_gets_its_credentials_and_the_name_or_the_address() {
    for (scheme, url, connect) in [
        ("socks5h", URL, &b"\x05\x01\0\x03\x0cmock.invalid\0\x50"[..]),
        (
            "socks5",
            "http://127.0.0.1/mcp",
            b"\x05\x01\0\x01\x7f\0\0\x01\0\x50",
        ),
    ] {
        let proxy = Server::start(move |mut stream, _| async move {
            expect(&mut stream, b"\x05\x01\x02", b"\x05\x02").await?;
            expect(&mut stream, b"\x01\x03ada\x02pw", b"\x01\0").await?;
            expect(&mut stream, connect, b"\x05\0\0\x01\0\0\0\0\0\0").await?;
            answer(stream, "DELETE /mcp ").await
        })
        .await;
        let client = Client::new(url, &format!("{scheme}://ada:pw@{}", proxy.address)).await;
        client.call().await.unwrap();
    }
}

#[tokio::test]
async fn an_https_proxy_is_reached_over_tls_and_http1() {
    let acceptor = acceptor();
    let proxy = Server::start(move |stream, _| {
        let accepting = acceptor.accept(stream);
        async move { answer(accepting.await.ok()?, &format!("DELETE {URL} ")).await }
    })
    .await;
    let client = Client::new(URL, &format!("https://{}", proxy.address)).await;
    client.call().await.unwrap();
}
