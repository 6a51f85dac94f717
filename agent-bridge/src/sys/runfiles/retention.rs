//! Deleting what has grown old in the bridge's own folder: finished runs' folders, and what killed processes left.
//! A project's `fleet/watch/runs` is the user's, and is never touched.
//!
//! Age is measured by a time that follows the clock only at a walk, so a clock that jumps deletes nothing.

use super::{Folder, Root};
use crate::sys::clock;
use crate::sys::files::write_atomic;
use crate::sys::home::Home;
use beckon_protocol::MINUTE;
use beckon_protocol::Millis;
use beckon_protocol::update::State;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io;
use std::path::Path;

const FILE: &str = "retention.json";
const VERSION: u32 = 1;
const HOUR: Millis = 60 * MINUTE;
const DAY: Millis = 24 * HOUR;
const KEPT_FOR: Millis = 30 * DAY;
/// Finished runs' folders that are kept, whatever the clock says. The daemon looks at each of them again and again.
const MAX_FINISHED: usize = 10_000;
/// A clock that has moved by no more than a long weekend since the last sweep is believed.
const BELIEVED_STEP: Millis = 3 * DAY;
/// How far each sweep follows a clock that has moved by more.
const DOUBTED_STEP: Millis = 4 * HOUR;
/// How the names begin of the files that a killed process leaves in the folder.
const LEFTOVERS: [&str; 4] = [".beckon-", "steer-", "attendant-", "settings-"];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Calendar {
    version: u32,
    /// The time is believed to be at least this.
    believed: Millis,
    /// Files that were written while the clock was behind look old, so none is aged until then.
    paused_until: Millis,
}

impl Calendar {
    fn starting(now: Millis) -> Self {
        Self {
            version: VERSION,
            believed: now,
            paused_until: 0,
        }
    }

    fn follow(&mut self, now: Millis) {
        if now + BELIEVED_STEP < self.believed {
            self.paused_until = self.believed.saturating_add(KEPT_FOR);
        } else if now > self.believed + BELIEVED_STEP {
            self.believed += DOUBTED_STEP;
        } else {
            self.believed = now.max(self.believed);
        }
    }

    /// What was last written before this is old.
    fn cutoff(&self) -> Millis {
        if self.believed < self.paused_until {
            0
        } else {
            self.believed.saturating_sub(KEPT_FOR)
        }
    }
}

/// For the daemon, at its start and every hour.
pub fn sweep(home: &Home, now: Millis) -> io::Result<()> {
    let saved = fs::read(home.file(FILE))
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let mut calendar: Calendar = saved.unwrap_or(Calendar::starting(now));
    calendar.follow(now);
    // This comes first, since on a full disk it is what makes room.
    delete_runs(home, calendar.cutoff(), MAX_FINISHED);
    delete_leftovers(home, calendar.cutoff());
    write_atomic(&home.file(FILE), &serde_json::to_vec(&calendar)?, 0o600)
}

fn delete_runs(home: &Home, cutoff: Millis, most: usize) {
    let mut finished = Vec::new();
    for folder in Root::of_home(home).folders() {
        if let Some(written) = folder.in_turn(|| finished_at(&folder)) {
            finished.push((written, folder.path().to_owned()));
        }
    }
    finished.sort();
    let surplus = finished.len().saturating_sub(most);
    for (place, (written, path)) in finished.iter().enumerate() {
        if *written >= cutoff && place >= surplus {
            break;
        }
        let Ok(folder) = Folder::open(path) else {
            continue;
        };
        // Its id may have been used again meanwhile.
        let deleted = folder
            .in_turn(|| (finished_at(&folder) == Some(*written)).then(|| fs::remove_dir_all(path)));
        if let Some(Err(error)) = deleted {
            tracing::warn!("cannot delete {}: {error}", path.display());
        }
    }
}

/// When anything in a run's folder was last written, unless the run may still be going.
fn finished_at(folder: &Folder) -> Option<Millis> {
    let is_finished = match folder.wrapper_is_alive() {
        Some(is_alive) => !is_alive,
        None => folder.reading().status?.state == State::Done,
    };
    let files = fs::read_dir(folder.path()).ok().filter(|_| is_finished)?;
    files
        .flatten()
        .filter_map(|file| written(&file.path()))
        .max()
}

fn delete_leftovers(home: &Home, cutoff: Millis) {
    for entry in fs::read_dir(home.path()).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let path = entry.path();
        let is_leftover = LEFTOVERS
            .iter()
            .any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && written(&path).is_some_and(|written| written < cutoff)
            && File::open(&path).is_ok_and(|file| file.try_lock().is_ok());
        if is_leftover && let Err(error) = fs::remove_file(&path) {
            tracing::warn!("cannot delete {}: {error}", path.display());
        }
    }
}

fn written(path: &Path) -> Option<Millis> {
    Some(clock::millis(
        path.symlink_metadata().ok()?.modified().ok()?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::runfiles::Writer;
    use beckon_protocol::card::Exit;
    use std::time::{Duration, UNIX_EPOCH};

    const TODAY: Millis = 20_000 * DAY;

    fn date(path: &Path, at: Millis) {
        File::open(path)
            .unwrap()
            .set_modified(UNIX_EPOCH + Duration::from_millis(at))
            .unwrap();
    }

    fn date_run(home: &Home, id: &str, at: Millis) {
        for file in fs::read_dir(home.file("runs").join(id)).unwrap() {
            date(&file.unwrap().path(), at);
        }
    }

    fn start(home: &Home, id: &str) -> Writer {
        Writer::start(home, home.path(), &id.parse().unwrap()).unwrap()
    }

    fn finish(home: &Home, id: &str, at: Millis) {
        start(home, id).finish(Exit::Code { code: 0 }).unwrap();
        date_run(home, id, at);
    }

    fn kept(home: &Home) -> Vec<String> {
        let mut names: Vec<_> = Root::of_home(home)
            .folders()
            .map(|folder| folder.name())
            .collect();
        names.sort();
        names
    }

    #[test]
    fn only_what_has_been_over_for_a_month_is_deleted() {
        let top = tempfile::tempdir().unwrap();
        let (home, long_ago) = (Home::at(top.path().join("home")), TODAY - KEPT_FOR - DAY);
        finish(&home, "old", long_ago);
        finish(&home, "recent", TODAY - KEPT_FOR + DAY);
        let _live = start(&home, "live");
        date_run(&home, "live", long_ago);
        fs::create_dir(home.file("runs/scripted")).unwrap();
        fs::write(
            home.file("runs/scripted/status.json"),
            r#"{"state": "blocked"}"#,
        )
        .unwrap();
        date_run(&home, "scripted", long_ago);
        for name in [
            "steer-1",
            "settings-a.json",
            "attendant-dead.lock",
            "attendant-live.lock",
            "jev.key",
        ] {
            fs::write(home.file(name), "").unwrap();
            date(&home.file(name), long_ago);
        }
        let attendant = File::open(home.file("attendant-live.lock")).unwrap();
        attendant.lock().unwrap();

        sweep(&home, TODAY).unwrap();
        assert_eq!(kept(&home), ["live", "recent", "scripted"]);
        let left = [
            "steer-1",
            "settings-a.json",
            "attendant-dead.lock",
            "attendant-live.lock",
            "jev.key",
        ];
        assert_eq!(
            left.map(|name| home.file(name).exists()),
            [false, false, false, true, true]
        );
    }

    #[test]
    fn a_folder_that_a_link_leads_to_is_the_users() {
        let top = tempfile::tempdir().unwrap();
        let [elsewhere, linked_whole, linked_one] =
            ["a", "b", "c"].map(|name| Home::at(top.path().join(name)));
        finish(&elsewhere, "old", DAY);
        fs::create_dir(linked_whole.path()).unwrap();
        std::os::unix::fs::symlink(elsewhere.file("runs"), linked_whole.file("runs")).unwrap();
        fs::create_dir_all(linked_one.file("runs")).unwrap();
        std::os::unix::fs::symlink(elsewhere.file("runs/old"), linked_one.file("runs/old"))
            .unwrap();

        sweep(&linked_whole, TODAY).unwrap();
        sweep(&linked_one, TODAY).unwrap();
        assert!(elsewhere.file("runs/old/done.json").exists());
    }

    #[test]
    fn a_clock_that_is_wrong_for_a_day_deletes_nothing_and_the_passing_days_still_do() {
        for wrong in [TODAY + 100 * DAY, DAY] {
            let top = tempfile::tempdir().unwrap();
            let home = Home::at(top.path().join("home"));
            finish(&home, "before", TODAY);
            sweep(&home, TODAY).unwrap();
            finish(&home, "during", wrong);
            for hour in 0..24 {
                sweep(&home, wrong + hour * HOUR).unwrap();
            }
            sweep(&home, TODAY + DAY).unwrap();
            assert_eq!(kept(&home), ["before", "during"]);

            for days in (2..40).step_by(3) {
                sweep(&home, TODAY + days * DAY).unwrap();
            }
            assert!(!home.file("runs/before").exists());
        }
    }

    #[test]
    fn past_the_limit_the_oldest_go() {
        let top = tempfile::tempdir().unwrap();
        let home = Home::at(top.path().join("home"));
        for (id, at) in [("b", 1), ("a", 2), ("c", 3)] {
            finish(&home, id, TODAY + at * HOUR);
        }
        delete_runs(&home, 0, 2);
        assert_eq!(kept(&home), ["a", "c"]);
    }
}
