//! The asynchronous runtime, for the commands that need one.

/// A thread that reads from a hung mount never comes back, and every run may be on one.
const MAX_THREADS: usize = 2 * beckon_protocol::wire::MAX_RUNS_PER_HOST;

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_THREADS)
        .build()?;
    let result = runtime.block_on(work);
    // A name lookup or a mount that hangs must not hold the exit up.
    runtime.shutdown_background();
    result
}
