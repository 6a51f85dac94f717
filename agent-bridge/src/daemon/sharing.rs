//! Noticing a folder that is not one host's own: one that was copied, or that is shared with a sandbox whose
//! processes cannot be seen from here.

use super::kept::Kept;
use crate::ipc::status::{COPIED_HOME, SHARED_HOME};
use crate::ipc::{Role, Sender};
use crate::sys::home::Home;
use crate::sys::process;
use beckon_protocol::MINUTE;
use beckon_protocol::Millis;
use beckon_protocol::ids::Digest;
use beckon_tracker::event::{Event, Report};
use beckon_tracker::process_key;
use std::os::unix::fs::MetadataExt;

const PLACE: &str = "place";
/// Two hosts with one key displace each other every few seconds, so a pause this long means that one has gone.
const COPY_GONE_AFTER: Millis = 2 * MINUTE;
/// An agent can be silent for long, and its sandbox still share the folder.
const SANDBOX_GONE_AFTER: Millis = 30 * MINUTE;

pub struct Sharing {
    namespace: Option<u64>,
    /// The last two times that the relay ended this host's connection for a newer one. Once can be a race.
    displaced: [Option<Millis>; 2],
    /// When a report last came from another PID namespace.
    heard_elsewhere: Option<Millis>,
}

/// Whether the last daemon ran in another folder or on another machine. Its runs may be going on there.
pub fn has_moved(home: &Home) -> bool {
    let Ok(inode) = home.path().metadata().map(|folder| folder.ino()) else {
        return false;
    };
    let machine = std::fs::read_to_string("/etc/machine-id").unwrap_or_default();
    let here = Digest::of(format!("{inode} {machine}").as_bytes());
    let folder = Kept(home.path().to_owned());
    let before = folder.read::<Digest>(PLACE);
    if before.as_ref() != Some(&here) {
        folder.save(PLACE, &here);
    }
    before.is_some_and(|before| before != here)
}

impl Sharing {
    pub fn new() -> Self {
        Self {
            namespace: process::namespace(),
            displaced: [None; 2],
            heard_elsewhere: None,
        }
    }

    pub fn displaced(&mut self, now: Millis) {
        self.displaced = [self.displaced[1], Some(now)];
    }

    /// Takes out of a report the process ids that mean nothing here. Its run then ends only by its own word.
    pub fn localize(&mut self, report: &mut Report, sender: Sender, now: Millis) {
        let (Some(ours), Some(theirs)) = (self.namespace, sender.namespace) else {
            return;
        };
        if ours == theirs {
            return;
        }
        self.heard_elsewhere = Some(now);
        let Some(process) = report
            .origin
            .process
            .take()
            .filter(|_| sender.role == Role::Wrapper)
        else {
            return;
        };
        let wrapper = process.out_of_sight();
        report.origin.process = Some(wrapper);
        report.origin.key = process_key(wrapper);
        for event in &mut report.events {
            if let Event::Wrapped(wrapped) = event {
                wrapped.process = wrapper;
                wrapped.child = None;
                wrapped.lineage = Default::default();
            }
        }
    }

    pub fn warnings(&self, now: Millis) -> Vec<String> {
        let is_within =
            |time: Option<Millis>, span| time.is_some_and(|time| now.abs_diff(time) < span);
        let mut warnings = Vec::new();
        if is_within(self.displaced[0], COPY_GONE_AFTER) {
            warnings.push(format!(
                "{COPIED_HOME}, so the two displace each other and runs come and go: its folder was copied, as with a \
                 cloned machine or image. On the copy, run `agent-bridge join --replace LINK` with a new link"
            ));
        }
        if is_within(self.heard_elsewhere, SANDBOX_GONE_AFTER) {
            warnings.push(format!(
                "{SHARED_HOME} (another PID namespace), so an agent that dies there goes unnoticed. Give the sandbox a \
                 BECKON_HOME of its own, and let it join with BECKON_JOIN"
            ));
        }
        warnings
    }
}
