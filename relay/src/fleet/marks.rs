//! What devices note on a run: its name, a lock, and that it is cleared.

use super::{Change, Fleet, Item, SignedMark, frame};
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::{MemberId, RunId};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Mark;
use beckon_protocol::wire::FromRelay;

/// A mark with a long name is under 2 KB.
const MAX_MARK_BYTES: usize = 8 * 1024;

impl Fleet {
    pub fn mark(&self, host: &MemberId, run: &RunId) -> Option<&SignedMark> {
        self.hosts.run(host, run)?.mark()
    }

    pub(super) fn is_locked(&self, host: &MemberId, run: &RunId) -> bool {
        match self.mark(host, run) {
            Some(latest) => latest.mark.locked,
            None => self.unplaced.has_unreadable_mark(host, run),
        }
    }

    pub(super) fn offer_mark(
        &mut self,
        device: &MemberId,
        signed: Signed<Mark>,
    ) -> Result<(), Problem> {
        if !self.roster.may_answer(device) {
            return Err(Problem::new(
                Code::Forbidden,
                "a viewer cannot rename, lock or clear a run",
            ));
        }
        let mark = self.read(&signed, device, MAX_MARK_BYTES)?;
        let Some(run) = self.hosts.run(&mark.host, &mark.run) else {
            return Err(Problem::new(Code::NotFound, "that run has left the list"));
        };
        if run
            .mark()
            .is_some_and(|latest| latest.mark.counter >= mark.counter)
        {
            return Err(Problem::new(
                Code::Conflict,
                "another device changed that run first; try again",
            ));
        }
        self.commit(Change::Set(Item::Mark(SignedMark { mark, signed })));
        Ok(())
    }

    pub(super) fn set_mark(&mut self, new: SignedMark) {
        let Some(run) = self.hosts.run(&new.mark.host, &new.mark.run) else {
            return;
        };
        if run.mark().is_some_and(|known| rank(known) >= rank(&new)) {
            return;
        }
        self.save(Item::Mark(new.clone()));
        self.send_to_devices(frame(&FromRelay::Mark {
            mark: new.signed.clone(),
        }));
        self.hosts.set_mark(new);
    }
}

/// Two relays may each take a mark with the same counter; both then keep the same one.
fn rank(mark: &SignedMark) -> (u64, &str) {
    (mark.mark.counter, mark.signed.as_str())
}
