//! What the gateway adds to a small tool call, for each era and upstream transport.

use serde_json::json;

use super::Rig;
use crate::workspace::{Gateway, empty_directory};

/// One call in flight shows latency; many show throughput.
const CONCURRENCIES: [u8; 2] = [1, 32];

pub(super) fn run(rig: &Rig) -> anyhow::Result<()> {
    let http_upstream = rig.http_upstream(&rig.directory.join("upstream"))?;
    println!("\nera     upstream  in flight  route      calls/s    p50 µs    p99 µs");
    for era in ["legacy", "modern"] {
        for (transport, direct_url) in [("http", Some(&*http_upstream.url)), ("stdio", None)] {
            let mut upstream = match direct_url {
                Some(url) => json!({ "url": url, "type": "http" }),
                None => json!({ "command": rig.loadgen, "args": ["upstream", "--stdio"] }),
            };
            // Both routes then end in the same messages to the upstream.
            upstream["protocol"] = era.into();
            upstream["tool_name_prefix"] = false.into();
            let directory = rig.directory.join(format!("{era}-{transport}"));
            empty_directory(&directory)?;
            let gateway =
                Gateway::configure(&rig.gateway, &directory, json!({ "bench": upstream }))?
                    .serve()?;

            for concurrency in CONCURRENCIES {
                for (route, url) in [("direct", direct_url), ("gateway", Some(&*gateway.url))] {
                    let figures = rig.measure(url, era, concurrency)?;
                    println!(
                        "{era:<7} {transport:<9} {concurrency:>9}  {route:<8} {:>9.0} {:>9.0} {:>9.0}",
                        figures.calls_per_second,
                        figures.p50_microseconds,
                        figures.p99_microseconds,
                    );
                }
            }
        }
    }
    Ok(())
}
