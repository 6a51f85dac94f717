//! The watchdog's samples: how many bytes a run has to show.

use super::Setting;
use crate::sys::home::Home;
use crate::sys::process::{self, ProcessExt};
use crate::sys::runfiles::{Folder, timestamp};
use beckon_protocol::card::PieceKind;
use beckon_tracker::{Change, Process, Run, RunDraft, Sample, Source, process_word};
use serde_json::json;
use std::fs;
use std::path::{Path, PathBuf};

/// Files counted in one sample. Listing more would hold its run up.
const MAX_PROGRESS_FILES: usize = 20_000;

/// Takes a sample if the run wants one, and logs the tick that it ends.
pub fn sample(run: &mut RunDraft, setting: &Setting) {
    if matches!(run.source(), Source::Folder(_)) {
        return;
    }
    let now = run.now();
    run.tell(Change::Watched {
        tick: run
            .wrapped()
            .and_then(|wrapped| wrapped.tick)
            .unwrap_or(setting.tick),
    });
    if !run.wants_sample(now) {
        return;
    }
    let bytes = match run.source() {
        Source::Process => run.origin().process.and_then(written),
        _ => Some(files_of(run, &setting.home)),
    };
    // Where the system will not say, there is no evidence, and the run is not judged.
    if bytes.is_none() {
        run.tell(Change::Unmeasured);
    }
    let process = run
        .wrapped()
        .and_then(|wrapped| wrapped.child)
        .or(run.origin().process);
    let sample = Sample {
        bytes: bytes.unwrap_or(0),
        stopped: process.is_some_and(Process::is_stopped),
    };
    let last_tick = run.ticks().back().copied();
    run.tell(Change::Sampled(sample));

    let Some(tick) = run.ticks().back().filter(|tick| Some(**tick) != last_tick) else {
        return;
    };
    let Some(Ok(folder)) = run.folder().map(Folder::open) else {
        return;
    };
    let entry = json!({
        "ts": timestamp(now), "event": "tick", "state": run.state(),
        "process": process_word(sample), "bytes": tick.bytes, "delta": tick.delta,
    });
    if let Some(Err(error)) =
        folder.in_turn(|| (folder.wrapper_is_alive() == Some(true)).then(|| folder.append(entry)))
    {
        tracing::debug!("cannot add a tick to a run's log: {error}");
    }
}

/// What a worker has written, or the processes that it is a launcher for.
fn written(worker: Process) -> Option<u64> {
    let children = process::children(worker.pid)
        .into_iter()
        .filter_map(process::bytes_written);
    process::output_size(worker.pid)
        .or_else(|| Some(process::bytes_written(worker.pid)? + children.sum::<u64>()))
}

/// A background shell's output is left out: a server that logs would hide the stall of its agent.
fn files_of(run: &Run, home: &Home) -> u64 {
    let subagents = run
        .pieces()
        .iter()
        .filter(|piece| piece.shown.kind == PieceKind::Subagent);
    let transcripts = run
        .origin()
        .transcript
        .iter()
        .chain(subagents.filter_map(|piece| piece.file.as_ref()));
    let progress = run
        .wrapped()
        .into_iter()
        .flat_map(|wrapped| &wrapped.progress);
    // The ticks themselves make the run files grow.
    let own = [Some(home.path()), run.folder().and_then(Path::parent)];
    let own: Vec<_> = own
        .into_iter()
        .flatten()
        .filter_map(|folder| folder.canonicalize().ok())
        .collect();
    size(
        transcripts
            .chain(progress)
            .filter_map(|path| path.canonicalize().ok())
            .collect(),
        &own,
    )
}

/// Of files, and of everything in folders other than those to `skip`. An empty file counts as a byte.
fn size(paths: Vec<PathBuf>, skip: &[PathBuf]) -> u64 {
    let mut total = 0_u64;
    let mut room = MAX_PROGRESS_FILES;
    let mut queue: std::collections::VecDeque<_> =
        paths.into_iter().map(|path| (path, 0)).collect();
    while let Some((path, least)) = queue.pop_front() {
        match path.symlink_metadata() {
            Ok(file) if file.is_dir() && !skip.contains(&path) => {
                let before = queue.len();
                queue.extend(
                    fs::read_dir(&path)
                        .into_iter()
                        .flatten()
                        .flatten()
                        .take(room)
                        .map(|entry| (entry.path(), 1)),
                );
                room -= queue.len() - before;
            }
            Ok(file) if file.is_file() => total = total.saturating_add(file.len().max(least)),
            _ => {}
        }
    }
    total
}
