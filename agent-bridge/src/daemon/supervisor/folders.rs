//! Keeps runs and the folders of one root in step: writes what the tracker knows of a wrapped run, and picks up what
//! other programs write, for a wrapped run or for one of their own.

use crate::sys::process::{self, ProcessExt};
use crate::sys::runfiles::{Broken, DONE, Folder, LOG, Root, STARTED, STATUS, Stamp};
use beckon_protocol::Millis;
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use beckon_protocol::update::State;
use beckon_tracker::event::{Event, Origin};
use beckon_tracker::{Change, Discovery, Draft, Process, Run, Runs, Source};
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

/// Of the lines that one read finds in a log; a timeline holds no more.
const MAX_LOG_LINES_SHOWN: usize = 20;

/// What is known of one folder.
#[derive(Default)]
struct Seen {
    /// The latest run to use it.
    run: Option<RunId>,
    /// Of its status and done files, when they were last read.
    stamps: [Option<Stamp>; 2],
    log: Log,
    /// What the status file is in step with.
    written: Option<(State, String)>,
    broken: Vec<Broken>,
    failure: Option<String>,
}

#[derive(Default)]
struct Log {
    inode: u64,
    offset: u64,
    lines: usize,
    broken: Option<Broken>,
}

/// Something to do in a run's folder.
#[derive(Clone)]
pub enum Chore {
    /// The webhook has taken the page of the run's block that began at this time.
    MarkPaged(RunId, Millis),
    Log(serde_json::Value),
}

/// What the main thread knows of a root's folders.
#[derive(Default)]
pub struct Summary {
    pub folders: usize,
    pub warnings: Vec<String>,
    /// Runs that have ended, and whose folders later runs have.
    pub superseded: HashSet<RunId>,
    /// Runs whose blocks are marked as paged, each with when that began.
    pub paged: HashSet<(RunId, Millis)>,
    /// It has no run, and no project that could start one.
    pub is_deserted: bool,
}

#[derive(Default)]
pub struct Folders {
    seen: BTreeMap<PathBuf, Seen>,
}

impl Folders {
    pub fn summary(&self, runs: &Runs, project: Option<&Path>) -> Summary {
        let mut summary = Summary {
            folders: self.seen.len(),
            ..Summary::default()
        };
        for seen in self.seen.values() {
            summary.warnings.extend(
                seen.broken
                    .iter()
                    .chain(&seen.log.broken)
                    .map(Broken::to_string),
            );
            summary.warnings.extend(seen.failure.clone());
        }
        for run in runs.iter() {
            let Some(folder) = run.folder() else { continue };
            let latest = self.seen.get(folder).and_then(|seen| seen.run.as_ref());
            if run.is_done() && latest.is_some_and(|latest| latest != run.id()) {
                summary.superseded.insert(run.id().clone());
            }
            let has_block =
                run.pages_due().iter().any(|page| page.is_block) || run.state() == State::Blocked;
            if has_block && Folder::open(folder).is_ok_and(|folder| folder.was_paged()) {
                summary.paged.insert((run.id().clone(), run.since()));
            }
        }
        summary.is_deserted =
            !project.is_some_and(Path::exists) && runs.iter().all(|run| run.folder().is_none());
        summary
    }

    pub fn do_chores(&self, chores: Vec<(PathBuf, Chore)>, runs: &Runs) {
        for (path, chore) in chores {
            let Ok(folder) = Folder::open(&path) else {
                continue;
            };
            match chore {
                Chore::MarkPaged(run, since)
                    if runs.get(&run).is_some_and(|run| run.since() == since) =>
                {
                    folder.mark_paged(true)
                }
                Chore::MarkPaged(..) => {}
                Chore::Log(entry) => {
                    if let Err(error) = folder.append(entry) {
                        tracing::debug!("cannot add to a run's log: {error}");
                    }
                }
            }
        }
    }

    /// A run has changed, so its files may have to.
    pub fn keep_up(&mut self, draft: &mut Draft, id: &RunId) {
        let Some(run) = draft.get(id) else { return };
        let Some((path, seen)) = self.claim(draft, run) else {
            return;
        };
        if seen.written == Some((run.state(), run.file_note())) {
            return;
        }
        let Ok(folder) = Folder::open(&path) else {
            return;
        };
        // What another program has just written must not be overwritten unread.
        seen.read(&path, draft, id);
        if let Some(run) = draft.get(id) {
            seen.failure = seen
                .write(&folder, run, draft.now())
                .err()
                .map(|error| error.to_string());
        }
    }

    /// Reads a run's files, if they have changed.
    pub fn read(&mut self, draft: &mut Draft, id: &RunId) {
        if let Some((path, seen)) = draft.get(id).and_then(|run| self.claim(draft, run)) {
            seen.read(&path, draft, id);
        }
    }

    /// The run's folder, unless a later run has it.
    fn claim(&mut self, runs: &Runs, run: &Run) -> Option<(PathBuf, &mut Seen)> {
        let path = run.folder()?.to_owned();
        let seen = self.seen.entry(path.clone()).or_default();
        if seen.run.as_ref() != Some(run.id()) {
            let holder = seen.run.as_ref().and_then(|holder| runs.get(holder));
            if holder.is_some_and(|holder| holder.started() > run.started()) {
                return None;
            }
            *seen = Seen {
                run: Some(run.id().clone()),
                ..Seen::default()
            };
        }
        Some((path, seen))
    }

    /// Looks at every folder under `root`. Where that is `followed`, up to `room` other programs' runs are taken in.
    pub fn scan(
        &mut self,
        draft: &mut Draft,
        root: &Path,
        followed: Option<&(Root, PathBuf)>,
        mut room: usize,
    ) {
        let own = draft
            .iter()
            .filter(|run| !run.is_done() && run.folder().and_then(Path::parent) == Some(root));
        for id in own.map(|run| run.id().clone()).collect::<Vec<_>>() {
            self.read(draft, &id);
            self.keep_up(draft, &id);
            let is_adopted = |run: &&Run| matches!(run.source(), Source::Folder(_));
            if draft
                .get(&id)
                .filter(is_adopted)
                .and_then(Run::folder)
                .is_some_and(|folder| !folder.exists())
            {
                end(draft, &id, Exit::Closed);
            }
        }
        let Some((root, project)) = followed else {
            return;
        };
        let present = root.list();
        for path in &present {
            let seen = self.seen.entry(path.clone()).or_default();
            let is_in_use = seen
                .run
                .as_ref()
                .and_then(|id| draft.get(id))
                .is_some_and(|run| !run.is_done());
            if !is_in_use && room > 0 && seen.adopt(path, project, draft).is_some() {
                room -= 1;
            }
        }
        let present: HashSet<_> = present.into_iter().collect();
        self.seen.retain(|path, _| present.contains(path));
    }
}

impl Seen {
    /// Makes a run of a folder that none is using, if another program has one going there.
    fn adopt(&mut self, path: &Path, project: &Path, draft: &mut Draft) -> Option<RunId> {
        let stamps = stamps(path);
        let folder = (stamps != self.stamps).then(|| Folder::open(path).ok())??;
        let wrapper = folder.in_turn(|| folder.wrapper_is_alive());
        // A live wrapper reports for itself, perhaps to another host's daemon.
        if wrapper == Some(true) {
            return None;
        }
        // Its run has just ended, and `keep_up` is about to say so in the files.
        let is_written = matches!(self.written, Some((State::Done, _)));
        if !is_written && self.run.as_ref().is_some_and(|id| draft.get(id).is_some()) {
            return None;
        }
        let reading = folder.reading();
        self.stamps = stamps;
        self.broken = reading.broken;
        if wrapper.is_none() && reading.status?.state == State::Done {
            return None;
        }
        let origin = Origin {
            agent: "script".into(),
            key: format!("folder:{}", path.display()),
            process: script_of(&folder.name(), project),
            cwd: project.to_owned(),
            ..Origin::default()
        };
        let source = Source::Folder(path.to_owned());
        let id = draft.discover(Discovery {
            origin,
            parent: None,
            source,
            name: folder.name(),
            is_working: true,
            is_attached: false,
            processes: Vec::new(),
        })?;
        *self = Self {
            run: Some(id.clone()),
            ..Self::default()
        };
        self.read(path, draft, &id);
        Some(id)
    }

    fn read(&mut self, path: &Path, draft: &mut Draft, id: &RunId) {
        let Some(run) = draft.get(id).filter(|run| !run.is_done()) else {
            return;
        };
        let is_wrapped = run.wrapped().is_some();
        let Ok(folder) = Folder::open(path) else {
            return;
        };
        let was_unblocked = self.log.read(&folder, draft, id);
        let (wrapper, stamps) = folder.in_turn(|| (folder.wrapper_is_alive(), stamps(path)));
        match wrapper {
            Some(false) => return end(draft, id, Exit::Gone),
            // A wrapper has taken the id over.
            Some(true) if !is_wrapped => return end(draft, id, Exit::Closed),
            _ if stamps == self.stamps => return,
            _ => {}
        }
        let reading = folder.reading();
        // An empty file is read again, until it is filled or counts as broken.
        if reading.status.is_some() || !reading.broken.is_empty() || stamps[0].is_none() {
            self.stamps = stamps;
        }
        self.broken = reading.broken;
        let Some(status) = reading.status else { return };
        if let Some(exit) = reading
            .exit
            .filter(|_| !is_wrapped || status.ours && wrapper.is_none())
        {
            return end(draft, id, exit);
        }
        // An agent that a script runs may have told of the same block through its hooks.
        let is_its_agent = |run: &Run| run.parent() == Some(id) && run.state() == State::Blocked;
        if !is_wrapped && status.state == State::Blocked && draft.iter().any(is_its_agent) {
            return;
        }
        let Some(run) = &mut draft.run(id) else {
            return;
        };
        let said = if status.ours && status.note == STARTED {
            ""
        } else {
            &status.note
        };
        let is_echo = status.ours && self.is_echo(status.state, said, run);
        if !is_echo {
            if was_unblocked && status.state == State::Blocked && run.state() == State::Blocked {
                run.tell(Change::WasUnblocked);
                folder.mark_paged(false);
            }
            run.tell(Change::Filed {
                state: status.state,
                note: said.to_owned(),
            });
        }
        let state = run.state();
        if !is_echo || self.written.is_none() {
            self.written = (state == status.state || status.state == State::Done)
                .then(|| (state, run.file_note()));
        }
        if state != State::Blocked {
            folder.mark_paged(false);
        }
    }

    /// Whether a status with the bridge's mark is as the bridge left it: an edit with `jq` keeps the mark.
    fn is_echo(&self, state: State, note: &str, run: &Run) -> bool {
        match (state, &self.written) {
            (State::Idle | State::Stalled | State::Done, _) => true,
            (_, Some(written)) => written.0 == state && written.1 == note,
            (State::Working, None) => note.is_empty(),
            (State::Blocked, None) => run.state() == State::Blocked,
        }
    }

    fn write(&mut self, folder: &Folder, run: &Run, now: Millis) -> std::io::Result<()> {
        self.log.broken.take_if(|_| run.is_done());
        let wanted = (run.state(), run.file_note());
        let before = self.written.replace(wanted.clone());
        if before.as_ref() == Some(&wanted) {
            return Ok(());
        }
        folder.in_turn(|| match (run.exit(), folder.wrapper_is_alive()) {
            (Some(_), Some(false)) => folder.write_end(Exit::Gone, now),
            // A script that stops on an error, or is killed, leaves its status as it was.
            (Some(Exit::Gone), None)
                if before.is_some() && stamps(folder.path()) == self.stamps =>
            {
                folder.write_end(Exit::Gone, now)
            }
            // Another program is writing, and is read first.
            (None, _) if stamps(folder.path()) != self.stamps => {
                self.written = before;
                Ok(())
            }
            (None, Some(true))
                if before
                    .as_ref()
                    .is_some_and(|(state, _)| *state == run.state()) =>
            {
                folder.write_note(run.state(), &wanted.1, now)
            }
            (None, Some(true)) => {
                folder.mark_paged(false);
                folder.write_status(run.state(), &wanted.1, now)
            }
            _ => Ok(()),
        })
    }
}

impl Log {
    /// Puts other programs' new lines on the timeline. Gives whether one says that the run was not
    /// blocked, which a status that has since gone back to blocked no longer shows.
    fn read(&mut self, folder: &Folder, draft: &mut Draft, id: &RunId) -> bool {
        let Some(stamp) = Stamp::of(&folder.path().join(LOG)) else {
            *self = Self::default();
            return false;
        };
        let is_new = stamp.inode != self.inode || stamp.len < self.offset;
        if is_new {
            *self = Self {
                inode: stamp.inode,
                ..Self::default()
            };
        }
        if stamp.len == self.offset {
            return false;
        }
        let (lines, broken): (Vec<_>, Vec<_>) = folder
            .log(&mut self.offset, &mut self.lines)
            .into_iter()
            .partition(Result::is_ok);
        self.broken = self
            .broken
            .take()
            .or(broken.into_iter().find_map(Result::err));
        let lines: Vec<_> = lines
            .into_iter()
            .flatten()
            .filter(|line| !line.text.is_empty())
            .collect();
        for line in &lines[lines.len().saturating_sub(MAX_LOG_LINES_SHOWN)..] {
            let event = Event::Noted {
                text: line.text.clone(),
            };
            draft.tell(
                id,
                Change::Found {
                    event,
                    at: line.at.unwrap_or(draft.now()),
                },
            );
        }
        !is_new
            && lines
                .iter()
                .any(|line| line.state.is_some_and(|state| state != State::Blocked))
    }
}

fn stamps(folder: &Path) -> [Option<Stamp>; 2] {
    [STATUS, DONE].map(|name| Stamp::of(&folder.join(name)))
}

fn end(draft: &mut Draft, id: &RunId, exit: Exit) {
    draft.found(id, Event::Exited { exit });
}

/// The process of `run.sh ID COMMAND…`, the usual script for these files, if that is what writes them.
fn script_of(id: &str, project: &Path) -> Option<Process> {
    let is_it = |&pid: &u32| {
        let line = process::command_line(pid);
        matches!(&line[..], [_, script, first, ..] if script.ends_with("run.sh") && first == id)
            && process::cwd(pid).is_some_and(|cwd| cwd == project)
    };
    // Its subshells have the same command line.
    process::own()
        .into_iter()
        .filter(is_it)
        .filter_map(Process::find)
        .min_by_key(|script| (script.start, script.pid))
}
