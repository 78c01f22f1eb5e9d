//! Each user's allowance of calls, under paused time.

use std::time::Duration;

use mcp_auth::RateLimiter;
use tokio::time::advance;

/// Calls until refused, and says how many were admitted.
fn drain(limiter: &RateLimiter, user: &str, limit: u32) -> usize {
    (0..10_000)
        .take_while(|_| limiter.admit(user, limit).is_ok())
        .count()
}

#[tokio::test(start_paused = true)]
async fn each_user_has_exactly_a_minutes_calls_at_once() {
    for limit in [1, 7, 60, 5000] {
        let limiter = RateLimiter::default();
        assert_eq!(drain(&limiter, "ada", limit), limit as usize);
        assert_eq!(drain(&limiter, "bob", limit), limit as usize);
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_is_exact_and_refused_calls_do_not_lengthen_it() {
    let limiter = RateLimiter::default();
    drain(&limiter, "ada", 6);
    for seconds in (1..=10).rev() {
        assert_eq!(limiter.admit("ada", 6), Err(Duration::from_secs(seconds)));
        advance(Duration::from_secs(1)).await;
    }
    assert_eq!(drain(&limiter, "ada", 6), 1);
}

#[tokio::test(start_paused = true)]
async fn the_allowance_refills_evenly_and_is_not_saved_up() {
    let limiter = RateLimiter::default();
    drain(&limiter, "ada", 6);
    advance(Duration::from_secs(30)).await;
    assert_eq!(drain(&limiter, "ada", 6), 3);
    advance(Duration::from_secs(3600)).await;
    assert_eq!(drain(&limiter, "ada", 6), 6);
}

#[tokio::test(start_paused = true)]
async fn neither_a_new_limit_nor_a_crowd_forgives_a_user() {
    let limiter = RateLimiter::default();
    drain(&limiter, "ada", 6);
    for user in 0..10_000 {
        limiter.admit(&user.to_string(), 6).unwrap();
    }
    assert_eq!(limiter.admit("ada", 60), Err(Duration::from_secs(1)));
}

#[tokio::test(start_paused = true)]
async fn a_limit_of_zero_admits_nobody() {
    assert_eq!(drain(&RateLimiter::default(), "ada", 0), 0);
}
