//! A script for a provider that allows only some requests at once.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{ModelReply, ModelRequest, make_error_reply};

pub const CONCURRENCY_ERROR: &str = "This account is at its concurrent request limit.";

/// Refuses a request with `status` while `script` is running for `limit` others. `on_refusal` is called for each.
pub fn limit_concurrency(
    limit: usize,
    status: u16,
    on_refusal: impl Fn() + Send + Sync,
    script: impl Fn(&ModelRequest) -> ModelReply + Send + Sync,
) -> impl Fn(&ModelRequest) -> ModelReply + Send + Sync {
    let running_count = AtomicUsize::new(0);
    move |request| {
        let try_admit = |count| (count < limit).then_some(count + 1);
        if running_count.try_update(Ordering::SeqCst, Ordering::SeqCst, try_admit).is_err() {
            on_refusal();
            return make_error_reply(status, CONCURRENCY_ERROR);
        }
        let reply = script(request);
        running_count.fetch_sub(1, Ordering::SeqCst);
        reply
    }
}
