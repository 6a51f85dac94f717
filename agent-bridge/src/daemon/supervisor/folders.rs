//! Keeps runs and their folders in step: writes what the tracker knows of a wrapped run, and picks up
//! what other programs write, for a wrapped run or for one of their own.

use crate::sys::home::Home;
use crate::sys::process;
use crate::sys::runfiles::{Broken, DONE, Folder, LOG, Root, STARTED, STATUS, Stamp};
use crate::tracker::event::{Event, Origin};
use crate::tracker::{Context, Process, Project, Run, Source, Tracker};
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use beckon_protocol::update::State;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

/// The pause between two scans. It grows by as much again for every `FOLDERS_PER_PAUSE` folders.
const SCAN_PAUSE: Millis = SECOND;
const FOLDERS_PER_PAUSE: usize = 1000;
/// Projects followed at once.
const MAX_ROOTS: usize = 256;
/// Other programs' live runs, so that files cannot use up the room of runs that report.
const MAX_ADOPTED: usize = 1000;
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

pub struct Folders {
    /// Each with the project that it is in.
    roots: BTreeMap<Root, PathBuf>,
    seen: BTreeMap<PathBuf, Seen>,
    /// Where each live run was when its project was last looked for.
    places: HashMap<RunId, PathBuf>,
    pub next_scan: Millis,
}

impl Folders {
    pub fn new(home: &Home) -> Self {
        let roots = BTreeMap::from([(Root::of_home(home), home.path().to_owned())]);
        Self { roots, seen: BTreeMap::new(), places: HashMap::new(), next_scan: 0 }
    }

    pub fn follow_project(&mut self, cwd: &Path) {
        if self.roots.len() >= MAX_ROOTS {
            self.roots.retain(|_, project| project.exists());
        }
        if let Ok(Some(root)) = Root::of_project(cwd)
            && self.roots.len() < MAX_ROOTS
        {
            let project = root.path().ancestors().nth(3).unwrap_or(cwd).to_owned();
            self.roots.insert(root, project);
        }
    }

    pub fn is_superseded(&self, run: &Run) -> bool {
        let latest = run.folder().and_then(|folder| self.seen.get(folder)?.run.as_ref());
        run.is_done() && latest.is_some_and(|latest| *latest != run.id)
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.seen.values().flat_map(|seen| {
            seen.broken.iter().chain(&seen.log.broken).map(Broken::to_string).chain(seen.failure.clone())
        })
    }

    /// A run has changed, so its files may have to.
    pub fn keep_up(&mut self, tracker: &mut Tracker, id: &RunId, context: Context) -> Option<()> {
        let run = tracker.get(id);
        match run.filter(|run| !run.is_done()) {
            Some(run) if self.places.get(id) == Some(&run.origin.cwd) => {}
            Some(run) => {
                self.places.insert(id.clone(), run.origin.cwd.clone());
                self.follow_project(&run.origin.cwd);
            }
            None => _ = self.places.remove(id),
        }
        let path = run?.folder()?.to_owned();
        let seen = self.claim(tracker, id)?;
        if seen.written == Some((run?.state, run?.file_note())) {
            return None;
        }
        // What another program has just written must not be overwritten unread.
        let folder = Folder::open(&path).ok()?;
        seen.read(&path, tracker, id, context);
        seen.failure = seen.write(&folder, tracker.get(id)?, context.now).err().map(|error| error.to_string());
        Some(())
    }

    /// Reads a run's files, if they have changed.
    pub fn read(&mut self, tracker: &mut Tracker, id: &RunId, context: Context) -> Option<()> {
        let path = tracker.get(id)?.folder()?.to_owned();
        self.claim(tracker, id)?.read(&path, tracker, id, context)
    }

    /// The run's folder, unless a later run has it.
    fn claim(&mut self, tracker: &Tracker, id: &RunId) -> Option<&mut Seen> {
        let run = tracker.get(id)?;
        let seen = self.seen.entry(run.folder()?.to_owned()).or_default();
        if seen.run.as_ref() != Some(id) {
            let holder = seen.run.as_ref().and_then(|holder| tracker.get(holder));
            if holder.is_some_and(|holder| holder.started > run.started) {
                return None;
            }
            *seen = Seen { run: Some(id.clone()), ..Seen::default() };
        }
        Some(seen)
    }

    /// Looks at every folder, and gives the runs that it added.
    pub fn scan(&mut self, tracker: &mut Tracker, context: Context) -> Vec<RunId> {
        let listed =
            self.roots.iter().flat_map(|(root, project)| root.list().into_iter().map(move |path| (path, project)));
        let (mut added, mut present) = (Vec::new(), HashSet::new());
        let is_adopted = |run: &&Run| !run.is_done() && matches!(run.supervision.source, Source::Folder(_));
        let adopted: Vec<_> = tracker.runs().filter(is_adopted).map(|run| run.id.clone()).collect();
        for (path, project) in listed {
            let seen = self.seen.entry(path.clone()).or_default();
            if let Some(id) = seen.run.clone().filter(|id| tracker.get(id).is_some_and(|run| !run.is_done())) {
                seen.read(&path, tracker, &id, context);
            } else if adopted.len() + added.len() < MAX_ADOPTED {
                added.extend(seen.adopt(&path, project, tracker, context));
            }
            present.insert(path);
        }
        for id in adopted {
            if tracker.get(&id).and_then(Run::folder).is_some_and(|folder| !folder.exists()) {
                end(tracker, &id, Exit::Closed, context);
            }
        }
        self.seen.retain(|path, _| present.contains(path));
        self.next_scan = context.now + SCAN_PAUSE * (1 + present.len() / FOLDERS_PER_PAUSE) as Millis;
        added
    }
}

impl Seen {
    /// Makes a run of a folder that none is using, if another program has one going there.
    fn adopt(&mut self, path: &Path, project: &Path, tracker: &mut Tracker, context: Context) -> Option<RunId> {
        let stamps = stamps(path);
        let folder = (stamps != self.stamps).then(|| Folder::open(path).ok())??;
        let wrapper = folder.in_turn(|| folder.wrapper_is_alive());
        // A live wrapper reports for itself, perhaps to another host's daemon.
        if wrapper == Some(true) {
            return None;
        }
        // Its run has just ended, and `keep_up` is about to say so in the files.
        let is_written = matches!(self.written, Some((State::Done, _)));
        if !is_written && self.run.as_ref().is_some_and(|id| tracker.get(id).is_some()) {
            return None;
        }
        let reading = folder.reading();
        (self.stamps, self.broken) = (stamps, reading.broken);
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
        let mut run = Run::new(origin, None, context.now);
        run.project = Project::of(project);
        run.found(Source::Folder(path.to_owned()), &folder.name(), context.now);
        let id = tracker.insert(run)?;
        *self = Self { run: Some(id.clone()), ..Self::default() };
        self.read(path, tracker, &id, context);
        Some(id)
    }

    fn read(&mut self, path: &Path, tracker: &mut Tracker, id: &RunId, context: Context) -> Option<()> {
        let (folder, now) = (Folder::open(path).ok()?, context.now);
        let is_wrapped = tracker.get(id).filter(|run| !run.is_done())?.wrapped.is_some();
        let was_unblocked = self.log.read(&folder, tracker, id, context);
        let (wrapper, stamps) = folder.in_turn(|| (folder.wrapper_is_alive(), stamps(path)));
        if wrapper == Some(false) {
            return end(tracker, id, Exit::Gone, context);
        } else if wrapper == Some(true) && !is_wrapped {
            // A wrapper has taken the id over.
            return end(tracker, id, Exit::Closed, context);
        } else if stamps == self.stamps {
            return None;
        }
        let reading = folder.reading();
        // An empty file is read again, until it is filled or counts as broken.
        if reading.status.is_some() || !reading.broken.is_empty() || stamps[0].is_none() {
            self.stamps = stamps;
        }
        self.broken = reading.broken;
        let status = reading.status?;
        if let Some(exit) = reading.exit.filter(|_| !is_wrapped || status.ours && wrapper.is_none()) {
            return end(tracker, id, exit, context);
        }
        // An agent that a script runs may have told of the same block through its hooks.
        let is_its_agent = |run: &Run| run.parent.as_ref() == Some(id) && run.state == State::Blocked;
        if !is_wrapped && status.state == State::Blocked && tracker.runs().any(is_its_agent) {
            return None;
        }
        let said = if status.ours && status.note == STARTED { "" } else { &status.note };
        let is_echo = status.ours && self.is_echo(status.state, said, tracker.get(id)?);
        let (state, note) = tracker.update(id, |run| {
            if !is_echo {
                if was_unblocked && status.state == State::Blocked && run.state == State::Blocked {
                    run.filed(State::Working, "", now - 1);
                    folder.mark_paged(false);
                }
                run.filed(status.state, said, now);
            }
            (run.state, run.file_note())
        })?;
        if !is_echo || self.written.is_none() {
            self.written = (state == status.state || status.state == State::Done).then_some((state, note));
        }
        if state != State::Blocked {
            folder.mark_paged(false);
        }
        Some(())
    }

    /// Whether a status with the bridge's mark is as the bridge left it: an edit with `jq` keeps the mark.
    fn is_echo(&self, state: State, note: &str, run: &Run) -> bool {
        match (state, &self.written) {
            (State::Idle | State::Stalled | State::Done, _) => true,
            (_, Some(written)) => written.0 == state && written.1 == note,
            (State::Working, None) => note.is_empty(),
            (State::Blocked, None) => run.state == State::Blocked,
        }
    }

    fn write(&mut self, folder: &Folder, run: &Run, now: Millis) -> std::io::Result<()> {
        self.log.broken.take_if(|_| run.is_done());
        let wanted = (run.state, run.file_note());
        let before = self.written.replace(wanted.clone());
        if before.as_ref() == Some(&wanted) {
            return Ok(());
        }
        folder.in_turn(|| match (run.exit, folder.wrapper_is_alive()) {
            (Some(_), Some(false)) => folder.write_end(Exit::Gone, now),
            // A script that stops on an error, or is killed, leaves its status as it was.
            (Some(Exit::Gone), None) if before.is_some() && stamps(folder.path()) == self.stamps => {
                folder.write_end(Exit::Gone, now)
            }
            // Another program is writing, and is read first.
            (None, _) if stamps(folder.path()) != self.stamps => {
                self.written = before;
                Ok(())
            }
            (None, Some(true)) if before.as_ref().is_some_and(|(state, _)| *state == run.state) => {
                folder.write_note(run.state, &wanted.1, now)
            }
            (None, Some(true)) => {
                folder.mark_paged(false);
                folder.write_status(run.state, &wanted.1, now)
            }
            _ => Ok(()),
        })
    }
}

impl Log {
    /// Puts other programs' new lines on the timeline. Gives whether one says that the run was not
    /// blocked, which a status that has since gone back to blocked no longer shows.
    fn read(&mut self, folder: &Folder, tracker: &mut Tracker, id: &RunId, context: Context) -> bool {
        let Some(stamp) = Stamp::of(&folder.path().join(LOG)) else {
            *self = Self::default();
            return false;
        };
        let is_new = stamp.inode != self.inode || stamp.len < self.offset;
        if is_new {
            *self = Self { inode: stamp.inode, ..Self::default() };
        }
        if stamp.len == self.offset {
            return false;
        }
        let (lines, broken): (Vec<_>, Vec<_>) =
            folder.log(&mut self.offset, &mut self.lines).into_iter().partition(Result::is_ok);
        self.broken = self.broken.take().or(broken.into_iter().find_map(Result::err));
        let lines: Vec<_> = lines.into_iter().flatten().filter(|line| !line.text.is_empty()).collect();
        for line in &lines[lines.len().saturating_sub(MAX_LOG_LINES_SHOWN)..] {
            let noted = Event::Noted { text: line.text.clone() };
            tracker.update(id, |run| run.handle(noted, None, line.at.unwrap_or(context.now), context));
        }
        !is_new && lines.iter().any(|line| line.state.is_some_and(|state| state != State::Blocked))
    }
}

fn stamps(folder: &Path) -> [Option<Stamp>; 2] {
    [STATUS, DONE].map(|name| Stamp::of(&folder.join(name)))
}

fn end(tracker: &mut Tracker, id: &RunId, exit: Exit, context: Context) -> Option<()> {
    tracker.update(id, |run| run.handle(Event::Exited { exit }, None, context.now, context))
}

/// The process of `run.sh ID COMMAND…`, the usual script for these files, if that is what writes them.
fn script_of(id: &str, project: &Path) -> Option<Process> {
    let is_it = |&pid: &u32| {
        let line = process::command_line(pid);
        matches!(&line[..], [_, script, first, ..] if script.ends_with("run.sh") && first == id)
            && process::cwd(pid).is_some_and(|cwd| cwd == project)
    };
    // Its subshells have the same command line.
    process::own().into_iter().filter(is_it).filter_map(Process::find).min_by_key(|script| (script.start, script.pid))
}
