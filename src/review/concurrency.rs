//! Overlaps git queries, which account for most of the time that preparing a review takes.

/// Runs `first` on a new thread and `second` on this one. If both fail, returns the error of `first`.
pub fn run_concurrently<A: Send, B, E: Send>(
    first: impl FnOnce() -> Result<A, E> + Send,
    second: impl FnOnce() -> Result<B, E>,
) -> Result<(A, B), E> {
    std::thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        Ok((first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, second?))
    })
}
