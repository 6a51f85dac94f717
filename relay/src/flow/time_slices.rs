//! Sharing the processor. Work that takes turns uses one thread at a time, however many connections bring
//! it, and lets all other tasks run between its slices. Each fleet has its own turns.

use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::JoinError;

/// A few dozen usual messages.
const SLICE: Duration = Duration::from_micros(500);

/// Holds how much of the current slice is used.
#[derive(Default)]
pub struct TimeSlices(Mutex<Duration>);

impl TimeSlices {
    /// First come, first served. Once `work` has run there is no further wait, so its result is never lost.
    pub async fn take<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut used = self.0.lock().await;
        if *used >= SLICE {
            *used = Duration::ZERO;
            tokio::task::yield_now().await;
        }
        let start = Instant::now();
        let result = work();
        *used += start.elapsed();
        result
    }
}

/// For work that is too long for a turn: a read of the database, or a check of thousands of signatures.
#[derive(Default)]
pub struct OneAtATime(Arc<Mutex<()>>);

impl OneAtATime {
    pub async fn begin(&self) -> OwnedMutexGuard<()> {
        self.0.clone().lock_owned().await
    }

    /// On a thread apart. The next must wait for its end, even if this one's caller has given up.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let begun = self.begin().await;
        tokio::task::spawn_blocking(move || (work(), begun).0).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    #[tokio::test]
    async fn a_quiet_fleets_work_does_not_queue_behind_all_of_a_noisy_ones() {
        let (noisy, done) = (Arc::new(TimeSlices::default()), Arc::new(AtomicU32::new(0)));
        for _ in 0..100 {
            let (noisy, done) = (noisy.clone(), done.clone());
            let work = move || (std::thread::sleep(SLICE), done.fetch_add(1, Relaxed));
            tokio::spawn(async move { noisy.take(work).await });
        }
        let done_before =
            tokio::spawn(async move { TimeSlices::default().take(|| done.load(Relaxed)).await });
        assert!(done_before.await.unwrap() <= 3);
    }
}
