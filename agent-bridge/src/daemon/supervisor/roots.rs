//! The places that hold run folders: the bridge's home, and each project's `fleet/watch`. Each is read and written by
//! one thread at a time, so that a project whose mount hangs holds up no other.

use super::HANGS_AFTER;
use super::folders::{Chore, Folders, Summary};
use crate::daemon::input::Inputs;
use crate::lock;
use crate::sys::home::Home;
use crate::sys::runfiles::Root;
use beckon_protocol::ids::RunId;
use beckon_protocol::update::State;
use beckon_protocol::{Millis, SECOND};
use beckon_redact::text;
use beckon_tracker::{Context, Run, Source, Tracker};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// The pause between two scans. It grows by as much again for every `FOLDERS_PER_PAUSE` folders.
const SCAN_PAUSE: Millis = SECOND;
const FOLDERS_PER_PAUSE: usize = 1000;
/// Projects followed at once.
const MAX_ROOTS: usize = 256;
/// Other programs' live runs, so that files cannot use up the room of runs that report.
const MAX_ADOPTED: usize = 1000;
const MAX_PATH_CHARS: usize = 120;

/// Only threads other than the main one lock it.
pub type SharedRoot = Arc<Mutex<Folders>>;

pub struct Outcome {
    root: PathBuf,
    summary: Summary,
    has_scanned: bool,
}

#[derive(Default)]
struct Work {
    /// Runs whose files are behind.
    runs: BTreeSet<RunId>,
    chores: Vec<(PathBuf, Chore)>,
    /// A command waits for a scan.
    is_asked_for: bool,
}

impl Work {
    fn is_awaited(&self) -> bool {
        !self.runs.is_empty() || !self.chores.is_empty() || self.is_asked_for
    }
}

#[derive(Default)]
struct Place {
    folders: SharedRoot,
    /// With its project. Where there is none, only this daemon's own runs' folders are looked at.
    followed: Option<(Root, PathBuf)>,
    waiting: Work,
    /// And since when.
    under_way: Option<(Work, Millis)>,
    next_scan: Millis,
    /// What each run's files were last asked to say.
    asked: HashMap<RunId, (State, String)>,
    summary: Summary,
}

impl Place {
    fn hangs(&self, now: Millis) -> bool {
        self.under_way
            .as_ref()
            .is_some_and(|(_, since)| now.abs_diff(*since) >= HANGS_AFTER)
    }

    fn work(&self) -> impl Iterator<Item = &Work> {
        self.under_way
            .iter()
            .map(|(work, _)| work)
            .chain([&self.waiting])
    }
}

/// By the path that holds the run folders.
pub struct Roots(BTreeMap<PathBuf, Place>);

impl Roots {
    pub fn new(home: &Home) -> Self {
        let root = Root::of_home(home);
        let path = root.path().to_owned();
        Self(
            [(
                path,
                Place {
                    followed: Some((root, home.path().to_owned())),
                    ..Place::default()
                },
            )]
            .into(),
        )
    }

    pub fn follow(&mut self, root: Root) {
        let Some(project) = root.path().ancestors().nth(3).map(Path::to_owned) else {
            return;
        };
        if self.0.len() >= MAX_ROOTS && !self.0.contains_key(root.path()) {
            return;
        }
        let place = self.0.entry(root.path().to_owned()).or_default();
        if place.followed.is_none() {
            place.followed = Some((root, project));
            place.waiting.is_asked_for = true;
        }
    }

    pub fn shared(&mut self, run: &Run) -> Option<SharedRoot> {
        Some(self.place_for(run)?.folders.clone())
    }

    /// A run has changed, so its files may have to.
    pub fn keep_up(&mut self, run: &Run) {
        let Some(place) = self.place_for(run) else {
            return;
        };
        let wanted = (run.state(), run.file_note());
        if place.asked.get(run.id()) != Some(&wanted) {
            place.asked.insert(run.id().clone(), wanted);
            place.waiting.runs.insert(run.id().clone());
        }
    }

    pub fn add_chore(&mut self, run: &Run, chore: Chore) {
        if let Some((folder, place)) = run.folder().zip(self.place_for(run)) {
            place.waiting.chores.push((folder.to_owned(), chore));
        }
    }

    pub fn scan_all(&mut self) {
        for place in self.0.values_mut() {
            place.waiting.is_asked_for = true;
        }
    }

    /// Whether the run's files are about to be brought in step with it.
    pub fn is_writing(&self, run: &RunId, now: Millis) -> bool {
        self.0
            .values()
            .any(|place| !place.hangs(now) && place.work().any(|work| work.runs.contains(run)))
    }

    pub fn is_settled(&self, now: Millis) -> bool {
        self.0
            .values()
            .all(|place| place.hangs(now) || !place.work().any(Work::is_awaited))
    }

    pub fn is_superseded(&self, run: &Run) -> bool {
        self.place_of(run)
            .is_some_and(|place| place.summary.superseded.contains(run.id()))
    }

    /// Whether the run's files say that its block has been paged.
    pub fn was_paged(&self, run: &Run) -> bool {
        self.place_of(run).is_some_and(|place| {
            place
                .summary
                .paged
                .contains(&(run.id().clone(), run.since()))
        })
    }

    pub fn warnings(&self, now: Millis) -> Vec<String> {
        let mut warnings = Vec::new();
        for (path, place) in &self.0 {
            warnings.extend(place.summary.warnings.iter().cloned());
            if place.hangs(now) {
                let path = text::line(&path.to_string_lossy(), MAX_PATH_CHARS);
                warnings.push(format!(
                    "the run files in {path} do not answer; check that folder's mount"
                ));
            }
        }
        warnings
    }

    pub fn next_wake(&self, now: Millis) -> Option<Millis> {
        let next = |place: &Place| match &place.under_way {
            Some((_, since)) => (!place.hangs(now)).then_some(since + HANGS_AFTER),
            None if place.waiting.is_awaited() => Some(0),
            None => Some(place.next_scan),
        };
        self.0.values().filter_map(next).min()
    }

    pub fn start_due(
        &mut self,
        tracker: &mut Tracker,
        inputs: &Inputs,
        until: Millis,
        context: Context,
    ) {
        for (path, place) in &mut self.0 {
            let scans = place.waiting.is_asked_for || place.next_scan <= until;
            if place.under_way.is_some() || !scans && !place.waiting.is_awaited() {
                continue;
            }
            let work = std::mem::take(&mut place.waiting);
            let mut adopted = 0;
            let mut wanted = Vec::new();
            for run in tracker.runs().iter() {
                adopted += usize::from(!run.is_done() && matches!(run.source(), Source::Folder(_)));
                // An agent that a script runs may tell of the same block as the script's files.
                let is_blocked_child = run.state() == State::Blocked && run.parent().is_some();
                if is_blocked_child || run.folder().and_then(Path::parent) == Some(path) {
                    wanted.push(run.id().clone());
                }
            }
            place
                .asked
                .retain(|run, _| tracker.runs().get(run).is_some());
            let mut draft = tracker.draft(&wanted, context);
            let root = path.clone();
            let folders = place.folders.clone();
            let followed = place.followed.clone();
            let runs = work.runs.clone();
            let chores = work.chores.clone();
            place.under_way = Some((work, context.now));
            inputs.in_background(move |send| {
                let mut folders = lock(&folders);
                folders.do_chores(chores, &draft);
                for run in &runs {
                    folders.keep_up(&mut draft, run);
                }
                if scans {
                    folders.scan(
                        &mut draft,
                        &root,
                        followed.as_ref(),
                        MAX_ADOPTED.saturating_sub(adopted),
                    );
                }
                let summary = folders.summary(
                    &draft,
                    followed.as_ref().map(|(_, project)| project.as_path()),
                );
                // Still under the lock, so that findings keep their order with those of a run's last reading.
                send(
                    super::Outcome::Folders(
                        Outcome {
                            root,
                            summary,
                            has_scanned: scans,
                        },
                        draft.finish(),
                    )
                    .into(),
                );
            });
        }
    }

    pub fn finished(
        &mut self,
        Outcome {
            root,
            summary,
            has_scanned,
        }: Outcome,
        now: Millis,
    ) {
        let Some(place) = self.0.get_mut(&root) else {
            return;
        };
        place.under_way = None;
        if has_scanned {
            place.next_scan =
                now + SCAN_PAUSE * (1 + summary.folders / FOLDERS_PER_PAUSE) as Millis;
        }
        if summary.is_deserted && !place.waiting.is_awaited() {
            self.0.remove(&root);
        } else {
            place.summary = summary;
        }
    }

    fn place_of(&self, run: &Run) -> Option<&Place> {
        self.0.get(run.folder()?.parent()?)
    }

    fn place_for(&mut self, run: &Run) -> Option<&mut Place> {
        Some(
            self.0
                .entry(run.folder()?.parent()?.to_owned())
                .or_default(),
        )
    }
}
