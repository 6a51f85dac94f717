//! What outlives the daemon: each run, redacted and without its live part, in `state/`; and sealed audit
//! records that the relay has yet to confirm, in `outbox/`.

use super::publisher::hash_of;
use crate::home::{Home, create_private};
use crate::tracker::{Run, Tracker};
use beckon_protocol::Millis;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Record;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;
/// Writes wait this long, so that a burst costs one and none stands between a report and a device.
const WRITE_DELAY: Millis = 50;
/// Days of requests with the relay away. Past it, new records are not kept, and `status` says so.
const MAX_UNCONFIRMED: usize = 10_000;

/// More updates than one daemon ever signs.
const COUNTERS_RESERVED: u64 = 1_000_000_000;

#[derive(Serialize, Deserialize)]
struct File<T> {
    version: u32,
    content: T,
}

pub struct Saved {
    state: PathBuf,
    outbox: PathBuf,
    written: HashMap<RunId, u64>,
    changed: BTreeSet<RunId>,
    /// A record is held here only until it is written.
    unconfirmed: BTreeMap<RequestId, Option<Signed<Record>>>,
    due: Option<Millis>,
    pub trouble: Option<String>,
}

impl Saved {
    pub fn open(home: &Home) -> (Self, Vec<Run>) {
        let (state, outbox) = (home.file("state"), home.file("outbox"));
        let mut runs: Vec<Run> = files(&state).filter_map(|path| read(&path)).collect();
        runs.sort_by_key(|run| run.started);
        let ids = files(&outbox).filter_map(|path| path.file_stem()?.to_str()?.parse().ok());
        let unconfirmed = ids.map(|id| (id, None)).collect();
        let (written, changed) = Default::default();
        (Self { state, outbox, written, changed, unconfirmed, due: None, trouble: None }, runs)
    }

    pub fn run_changed(&mut self, run: RunId, now: Millis) {
        self.changed.insert(run);
        self.due.get_or_insert(now + WRITE_DELAY);
    }

    pub fn keep_record(&mut self, request: RequestId, record: Signed<Record>, now: Millis) {
        if self.unconfirmed.len() < MAX_UNCONFIRMED {
            self.unconfirmed.insert(request, Some(record));
            self.due.get_or_insert(now + WRITE_DELAY);
        }
    }

    pub fn is_outbox_full(&self) -> bool {
        self.unconfirmed.len() >= MAX_UNCONFIRMED
    }

    pub fn record_confirmed(&mut self, request: &RequestId) {
        if let Some(None) = self.unconfirmed.remove(request) {
            _ = fs::remove_file(file(&self.outbox, request));
        }
    }

    /// Some of the unconfirmed records, from after this one on.
    pub fn records_after(&self, last: Option<&RequestId>) -> impl Iterator<Item = (RequestId, Signed<Record>)> {
        use std::ops::Bound::{Excluded, Unbounded};
        let rest = self.unconfirmed.range::<RequestId, _>((last.map_or(Unbounded, Excluded), Unbounded));
        rest.filter_map(|(id, held)| Some((id.clone(), held.clone().or_else(|| read(&file(&self.outbox, id)))?)))
    }

    pub fn next_wake(&self) -> Option<Millis> {
        self.due
    }

    pub fn write(&mut self, tracker: &Tracker) {
        self.due = None;
        let failure = self.write_runs(tracker).and_then(|()| self.write_records()).err();
        self.trouble = failure.map(|error| {
            format!("runs will not survive a restart of the daemon: cannot write in {}: {error}", self.state.display())
        });
    }

    fn write_runs(&mut self, tracker: &Tracker) -> io::Result<()> {
        while let Some(id) = self.changed.first().cloned() {
            if let Some(run) = tracker.get(&id) {
                let bytes = serde_json::to_vec(&File { version: VERSION, content: run })?;
                if self.written.get(&id) != Some(&hash_of(&bytes)) {
                    replace(&self.state, &id, &bytes)?;
                    self.written.insert(id.clone(), hash_of(&bytes));
                }
            } else {
                self.written.remove(&id);
                _ = fs::remove_file(file(&self.state, &id));
            }
            self.changed.remove(&id);
        }
        Ok(())
    }

    fn write_records(&mut self) -> io::Result<()> {
        for (id, held) in self.unconfirmed.iter_mut().filter(|(_, held)| held.is_some()) {
            replace(&self.outbox, id, &serde_json::to_vec(&File { version: VERSION, content: &held })?)?;
            *held = None;
        }
        Ok(())
    }
}

/// The first of a stretch of update counters that this host has not used. The file outlasts a clock that
/// is set back, and the clock outlasts a file that is lost.
pub fn reserve_counters(home: &Home, now: Millis) -> u64 {
    let first = read(&file(home.path(), &"counter")).unwrap_or(0).max(now * 1000);
    let next = serde_json::to_vec(&File { version: VERSION, content: first + COUNTERS_RESERVED }).unwrap_or_default();
    _ = replace(home.path(), &"counter", &next);
    first
}

fn file(folder: &Path, id: &impl std::fmt::Display) -> PathBuf {
    folder.join(format!("{id}.json"))
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    all.filter(|path| path.extension().is_some_and(|extension| extension == "json"))
}

/// A file that is damaged, or from a later version, is left where it is and named in the log.
fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let file = serde_json::from_slice::<File<T>>(&fs::read(path).ok()?).ok().filter(|file| file.version == VERSION);
    if file.is_none() {
        _ = writeln!(io::stderr(), "passing over {}, which this version cannot read", path.display());
    }
    file.map(|file| file.content)
}

/// Atomic, but not synced: a sync would hold up every run, and a power cut ends the runs too.
fn replace(folder: &Path, id: &impl std::fmt::Display, bytes: &[u8]) -> io::Result<()> {
    let mut temporary = tempfile::NamedTempFile::new_in(folder).or_else(|_| {
        create_private(folder)?;
        tempfile::NamedTempFile::new_in(folder)
    })?;
    temporary.write_all(bytes)?;
    temporary.persist(file(folder, id))?;
    Ok(())
}
