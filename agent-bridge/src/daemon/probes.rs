//! Does each reading that the tracker asks for on a thread of its own, so that a hung mount holds up one run alone.

use super::input::{Input, Inputs};
use super::probe::{self, Probe, Setting};
use super::supervisor::SharedRoot;
use crate::lock;
use crate::sys::project;
use crate::sys::runfiles::Root;
use beckon_protocol::ids::RunId;
use beckon_tracker::event::Event;
use beckon_tracker::{Change, Draft, Findings, Reading, RunDraft};
use std::collections::HashMap;

pub struct Outcome {
    pub run: RunId,
    pub findings: Findings,
    pub words: Option<String>,
    /// Where its project keeps run files.
    pub root: Option<Root>,
    pub probe: Probe,
}

/// What each run's last reading has left for the next. It goes with a reading, and comes back with it.
#[derive(Default)]
pub struct Probes(HashMap<RunId, Probe>);

impl Probes {
    /// `files` holds the run's folder, if it has one.
    pub fn start(
        &mut self,
        id: RunId,
        reading: Reading,
        mut draft: Draft,
        setting: Setting,
        files: Option<SharedRoot>,
        inputs: &Inputs,
    ) {
        let mut probe = self.0.remove(&id).unwrap_or_default();
        inputs.in_background(move |send| {
            let mut root = None;
            let mut words = None;
            if let Some(run) = &mut draft.run(&id) {
                root = read(run, reading, &mut probe, &setting);
                if reading == Reading::LastWords {
                    words = probe::last_words(run);
                }
            }
            // Held until the findings are sent, so that they keep their order with those of the folder's own reader.
            let mut held_files = None;
            if let Reading::End(status) = reading {
                // Its files know how it ended, if that was while no daemon was running.
                held_files = files.as_deref().map(lock);
                if let Some(files) = &mut held_files {
                    files.read(&mut draft, &id);
                }
                if let Some(run) = &mut draft.run(&id).filter(|run| !run.is_done()) {
                    let exit = run.unseen_exit(status.or_else(|| probe.hang_up()));
                    run.found(Event::Exited { exit });
                }
            }
            send(Input::Probed(Box::new(Outcome {
                run: id,
                findings: draft.finish(),
                words,
                root,
                probe,
            })));
            drop(held_files);
        });
    }

    pub fn put_back(&mut self, id: RunId, probe: Probe) {
        self.0.insert(id, probe);
    }

    pub fn forget(&mut self, id: &RunId) {
        self.0.remove(id);
    }
}

fn read(
    run: &mut RunDraft,
    reading: Reading,
    probe: &mut Probe,
    setting: &Setting,
) -> Option<Root> {
    match reading {
        Reading::Keys => probe::read_keys(run),
        Reading::Project => {}
        _ if run.is_done() => {}
        Reading::Evidence | Reading::ProjectAndEvidence | Reading::LastWords | Reading::End(_) => {
            probe.look(run, setting)
        }
    }
    let is_known = run.project().real_folder.is_some();
    if is_known && !matches!(reading, Reading::Project | Reading::ProjectAndEvidence) {
        return None;
    }
    let cwd = run.origin().cwd.clone();
    run.tell(Change::Project {
        project: project::of(&cwd),
        folder: cwd.clone(),
    });
    Root::of_project(&cwd).ok().flatten()
}
