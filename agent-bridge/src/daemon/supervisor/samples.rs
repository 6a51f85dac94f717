//! The watchdog's samples: how many bytes a run has to show.

use crate::sys::config::Config;
use crate::sys::home::Home;
use crate::sys::process;
use crate::sys::runfiles::{Folder, timestamp};
use crate::tracker::{Process, Run, Sample, Source, process_word};
use beckon_protocol::Millis;
use beckon_protocol::card::PieceKind;
use serde_json::json;
use std::fs;
use std::path::{Path, PathBuf};

/// Files counted in one sample. Listing more would hold the daemon up.
const MAX_PROGRESS_FILES: usize = 20_000;

/// Takes a sample if the run wants one, and logs the tick that it ends.
pub fn sample(run: &mut Run, home: &Home, config: &Config, now: Millis) -> Option<()> {
    let length = run.wrapped.as_ref().and_then(|wrapped| wrapped.tick).unwrap_or(config.tick_seconds.0);
    if matches!(run.supervision.source, Source::Folder(_)) || !run.wants_sample(length, now) {
        return None;
    }
    let process = run.wrapped.as_ref().and_then(|wrapped| wrapped.child).or(run.origin.process);
    let bytes = match run.supervision.source {
        // Where the system will not say, there is no evidence, and the run is not judged.
        Source::Process => run.origin.process.and_then(written).or_else(|| {
            run.unmeasured();
            Some(0)
        })?,
        _ => files_of(run, home),
    };
    let sample = Sample { bytes, stopped: process.is_some_and(Process::is_stopped) };
    let tick = run.sampled(sample, now)?;
    let entry = json!({
        "ts": timestamp(now), "event": "tick", "state": run.state,
        "process": process_word(sample), "bytes": tick.bytes, "delta": tick.delta,
    });
    let folder = Folder::open(run.folder()?).ok()?;
    folder.in_turn(|| (folder.wrapper_is_alive() == Some(true)).then(|| folder.append(entry)))?.ok()
}

/// What a worker has written, or the processes that it is a launcher for.
fn written(worker: Process) -> Option<u64> {
    let children = process::children(worker.pid).into_iter().filter_map(process::bytes_written);
    process::output_size(worker.pid).or_else(|| Some(process::bytes_written(worker.pid)? + children.sum::<u64>()))
}

/// A background shell's output is left out: a server that logs would hide the stall of its agent.
fn files_of(run: &Run, home: &Home) -> u64 {
    let subagents = run.pieces().iter().filter(|piece| piece.shown.kind == PieceKind::Subagent);
    let transcripts = run.origin.transcript.iter().chain(subagents.filter_map(|piece| piece.file.as_ref()));
    let progress = run.wrapped.iter().flat_map(|wrapped| &wrapped.progress);
    // The ticks themselves make the run files grow.
    let own = [Some(home.path()), run.folder().and_then(Path::parent)];
    let own: Vec<_> = own.into_iter().flatten().filter_map(|folder| folder.canonicalize().ok()).collect();
    size(transcripts.chain(progress).filter_map(|path| path.canonicalize().ok()).collect(), &own)
}

/// Of files, and of everything in folders other than those to `skip`. An empty file counts as a byte.
fn size(paths: Vec<PathBuf>, skip: &[PathBuf]) -> u64 {
    let (mut total, mut room) = (0_u64, MAX_PROGRESS_FILES);
    let mut queue: std::collections::VecDeque<_> = paths.into_iter().map(|path| (path, 0)).collect();
    while let Some((path, least)) = queue.pop_front() {
        match path.symlink_metadata() {
            Ok(file) if file.is_dir() && !skip.contains(&path) => {
                let before = queue.len();
                queue.extend(
                    fs::read_dir(&path).into_iter().flatten().flatten().take(room).map(|entry| (entry.path(), 1)),
                );
                room -= queue.len() - before;
            }
            Ok(file) if file.is_file() => total = total.saturating_add(file.len().max(least)),
            _ => {}
        }
    }
    total
}
