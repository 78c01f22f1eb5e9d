//! The cookies of one session, such as the one by which a load balancer finds its node.

use std::sync::OnceLock;

use cookie_store::CookieStore;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use url::Url;

/// The least that RFC 6265 has a client keep for one host. Past them, new cookies are ignored.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_BYTES: usize = 4096;

/// Empty, and free to use, until the server sets a cookie.
#[derive(Default)]
pub(super) struct Cookies(OnceLock<Box<Mutex<CookieStore>>>);

impl Cookies {
    /// Keeps the cookies that a response from `url` sets.
    pub(super) fn store(&self, url: &Url, response: &HeaderMap) {
        let lines = response.get_all(SET_COOKIE).into_iter();
        let lines = lines.filter_map(|line| str::from_utf8(line.as_bytes()).ok());
        for line in lines.filter(|line| line.len() <= MAX_COOKIE_BYTES) {
            let mut store = self.0.get_or_init(Box::default).lock();
            let before = store.clone();
            let _ = store.parse(line, url);
            // The store keeps what has expired, so it is made again without that.
            let live = || store.iter_unexpired().cloned().map(Ok::<_, ()>);
            *store = match CookieStore::from_cookies(live(), false) {
                Ok(after) if live().count() <= MAX_COOKIES => after,
                _ => before,
            };
        }
    }

    /// Adds the cookies for `url` to a request's, of which they replace those with the same name.
    pub(super) fn add_to(&self, url: &Url, request: &mut HeaderMap) {
        let Some(store) = self.0.get().map(|store| store.lock()) else {
            return;
        };
        let kept = Vec::from_iter(store.get_request_values(url));
        let given = request.get(COOKIE).and_then(|given| given.to_str().ok());
        let given = given
            .into_iter()
            .flat_map(|it| it.split(';'))
            .map(str::trim);
        let is_replaced = |pair: &&str| kept.iter().any(|it| pair.split('=').next() == Some(it.0));
        let pairs = (given.filter(|pair| !is_replaced(pair)).map(str::to_owned))
            .chain(kept.iter().map(|(name, value)| format!("{name}={value}")));
        let header = HeaderValue::from_bytes(Vec::from_iter(pairs).join("; ").as_bytes());
        if let (false, Ok(mut header)) = (kept.is_empty(), header) {
            header.set_sensitive(true);
            request.insert(COOKIE, header);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent_after(set: &[String], given: Option<&'static str>) -> String {
        let (cookies, url) = (Cookies::default(), "http://a.test/mcp".parse().unwrap());
        let lines = set.iter().map(|line| (SET_COOKIE, line.parse().unwrap()));
        cookies.store(&url, &lines.collect());
        let mut request = HeaderMap::from_iter(given.map(|it| (COOKIE, it.parse().unwrap())));
        cookies.add_to(&url, &mut request);
        request[COOKIE].to_str().unwrap().into()
    }

    #[test]
    fn a_servers_cookies_join_the_entrys_and_replace_those_of_their_name() {
        let set = ["node=2", "gone=1; Max-Age=0", "far=1; Path=/other"].map(String::from);
        assert_eq!(sent_after(&set, Some("key=k; node=1")), "key=k; node=2");
    }

    #[test]
    fn a_full_jar_takes_new_values_and_no_new_cookies() {
        let mut set = Vec::from_iter((0..2 * MAX_COOKIES).map(|it| format!("c{it}=old")));
        set.extend(["c0=new".into(), "c1=twin; Path=/mcp".into()]);
        let sent = sent_after(&set, None);
        assert_eq!(sent.split("; ").count(), MAX_COOKIES);
        assert!(sent.contains("c0=new") && !sent.contains("twin"), "{sent}");
    }
}
