//! The counter on a host's updates, which must never go back: the relay and the devices drop an older update.
//!
//! It starts from the clock, and a file keeps how far it may have come. The file outlasts a clock that is set
//! back, and the clock outlasts a file that is lost, since little is reserved at a time.

use super::kept::{self, Kept};
use crate::sys::files::write_atomic;
use crate::sys::home::Home;
use beckon_protocol::Millis;

const NAME: &str = "counter";
/// For a file that is lost while the counter is ahead of the clock.
const SPARE_NAME: &str = "counter.spare";
/// More than a daemon can sign in a millisecond.
const PER_MILLISECOND: u64 = 1000;
/// Days of updates, yet the clock passes them in less time than a restart takes.
const RESERVED: u64 = 50 * PER_MILLISECOND;
/// Past this a browser cannot count, so a file that says more is damaged.
const MAX_COUNTER: u64 = 1 << 53;

pub struct Counter {
    folder: Kept,
    last: u64,
    reserved: u64,
}

impl Counter {
    pub fn open(home: &Home, now: Millis) -> Self {
        let folder = Kept(home.path().to_owned());
        let kept = [NAME, SPARE_NAME]
            .into_iter()
            .filter_map(|name| folder.read::<u64>(name));
        let last = kept
            .filter(|&kept| kept < MAX_COUNTER)
            .fold(now * PER_MILLISECOND, u64::max);
        let mut counter = Self {
            folder,
            last,
            reserved: last,
        };
        counter.reserve();
        counter
    }

    pub fn next(&mut self) -> u64 {
        self.last += 1;
        if self.last >= self.reserved {
            self.reserve();
        }
        self.last
    }

    fn reserve(&mut self) {
        self.reserved = self.last + RESERVED;
        self.folder.save(SPARE_NAME, &self.reserved);
        // Unlike the daemon's other files, this one must survive a power cut.
        let path = self.folder.path(NAME);
        if let Err(error) =
            kept::encode(&self.reserved).and_then(|bytes| write_atomic(&path, &bytes, 0o600))
        {
            tracing::warn!("cannot write {}: {error}", path.display());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_goes_on_past_a_clock_set_back_a_lost_file_or_both() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(&folder);
        let mut last = 0;
        for (now, emptied) in [
            (9000, &[][..]),
            (9100, &[NAME, SPARE_NAME]),
            (5, &[]),
            (5, &[NAME]),
        ] {
            for name in emptied {
                std::fs::write(home.file(&format!("{name}.json")), "").unwrap();
            }
            let mut counter = Counter::open(&home, now);
            assert!(counter.next() > last, "at {now}, without {emptied:?}");
            last = (0..=RESERVED).map(|_| counter.next()).max().unwrap();
        }
    }
}
