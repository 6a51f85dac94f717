//! A run's requests: opening them, and who may still answer each. Time alone takes a request's buttons away,
//! and never settles one that has a dialog.

use super::Run;
use super::RunEffect;
use super::notices::ECHO;
use super::open::{MAX_TITLE_CHARS, ONLY_TERMINAL, Open};
use crate::event::{Asked, Call, Dialog, Subagent};
use crate::{Context, Reach};
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::Ask;
use beckon_protocol::wire::MAX_ALERTS_PER_RUN;
use beckon_protocol::{MAX_FRAME_BYTES, Millis, SECOND};
use beckon_redact::text;

/// Of asks on one card, as escaped there. Sealing and signing make that 1.8 times as large.
const MAX_CARD_ASK_BYTES: usize = MAX_FRAME_BYTES / 3;
/// A hidden dialog outwaits a daemon's start or a relay's restart, and no more.
const LOST_RELAY_GRACE: Millis = 10 * SECOND;
/// A waiting hook finds a new daemon at once; this is for a machine that is swapping.
const HOOKS_RETURN_WITHIN: Millis = 5 * SECOND;

const HOOK_ENDED: &str = "Its hook has ended, so only the terminal can answer it now.";
pub(super) const HANDED_OVER: &str = "It was left to the terminal.";

impl Run {
    pub fn requests(&self) -> &[Open] {
        &self.open
    }

    pub(super) fn ask(
        &mut self,
        mut asked: Asked,
        subagent: Option<&Subagent>,
        at: Millis,
        context: Context,
    ) {
        let id = asked.id.clone();
        if self.open.iter().any(|open| open.shown.id == id) {
            return self.ask_again(asked, at);
        }
        let scope = subagent.map(|subagent| subagent.id.clone());
        let main_dialog = scope.is_none() && asked.dialog != Dialog::Absent;
        let over = self.is_done()
            || self.outcome(&id).is_some()
            || main_dialog && !self.turn.is_on() && at < self.turn.at();
        let has_no_dialog = asked.dialog == Dialog::Absent;
        let is_full = self.open.len() >= MAX_ALERTS_PER_RUN - 1;
        if over || is_full || has_no_dialog && asked.wait == 0 {
            self.effects.push(RunEffect::Reply(id, None));
            if !over && has_no_dialog {
                self.unapproved = Some(Open::new(asked, self.ids.next(), at).shown.title);
            } else if !over {
                self.overflowed(at);
            }
            return;
        }
        if main_dialog {
            self.work(at, context.now);
            self.reclaim_dialog(at);
        }
        // A dialog that was showing already cannot be the one that a subagent's hook hides.
        let is_another = scope.is_some() && asked.dialog == Dialog::Hidden;
        self.open.retain(|open| !open.is_vague() || is_another);
        asked.call.id = asked
            .call
            .id
            .take()
            .or_else(|| self.unclaimed_call(&asked.call, scope.as_deref()));

        let mut open = Open::new(asked.clone(), self.ids.next(), at);
        if self
            .open
            .iter()
            .chain([&open])
            .map(Open::card_bytes)
            .sum::<usize>()
            > MAX_CARD_ASK_BYTES
        {
            open = Open::new(asked.too_large(), self.ids.next(), at);
        }
        open.shown.subagent = subagent.map(subagent_name);
        open.subagent = scope;
        if !open.is_answerable() {
            self.effects.push(RunEffect::Reply(id.clone(), None));
        }
        self.add(open);
        self.restate(context.now, "a request");
        self.end_waits(context);
        if let Some(open) = self
            .open
            .iter()
            .find(|open| open.shown.id == id && open.shown.hides_dialog)
        {
            let who = open
                .shown
                .subagent
                .as_ref()
                .map_or("The agent".into(), |name| format!("Subagent {name}"));
            let text = format!(
                "{who} asks: {}. Tap the space bar a few times to answer here.",
                open.shown.title
            );
            self.effects.push(RunEffect::Announce(text));
        }
    }

    /// A hook has come back to a new daemon. It brings what is never saved, and must ask for what is shown.
    fn ask_again(&mut self, asked: Asked, at: Millis) {
        let Some(open) = self.open.iter_mut().find(|open| open.shown.id == asked.id) else {
            return;
        };
        let mut again = Open::new(
            asked,
            open.salt.get_or_insert_with(|| self.ids.next()).clone(),
            at,
        );
        if open.is_answerable() && open.orphaned.is_none() {
            return;
        }
        // A plan may have been edited since its hook began, and is about to be read again.
        if open.is_answerable() && (open.shown.ask == again.shown.ask || open.plan_file.is_some()) {
            open.orphaned = None;
            open.fingerprint = again.fingerprint;
            open.form = again.form.take();
            open.tool = again.tool.clone();
            open.take_ask(again);
        } else {
            self.effects.push(RunEffect::Reply(again.shown.id, None));
        }
    }

    pub(super) fn add(&mut self, open: Open) {
        self.note(&format!("Asked: {}", open.shown.title), open.shown.since);
        self.desk.request_opened();
        self.open.push(open);
    }

    /// A request may carry no call id: it is then the call with its input that no request has claimed.
    fn unclaimed_call(&self, call: &Call, scope: Option<&str>) -> Option<String> {
        let same = self
            .calls
            .iter()
            .filter(|running| running.call.fingerprint == call.fingerprint);
        let mut ids = same
            .filter(|running| running.subagent.as_deref() == scope)
            .map(|running| &running.call.id);
        ids.rfind(|id| self.open.iter().all(|open| open.call != **id))?
            .clone()
    }

    /// The main agent's hook can trail the status file, and then explains a dialog that was taken for another's.
    fn reclaim_dialog(&mut self, at: Millis) {
        let was_noticed = |open: &&mut Open| open.dialog == Dialog::Hidden && open.is_answerable();
        for open in self
            .open
            .iter_mut()
            .filter(was_noticed)
            .filter(|open| open.shown.since.abs_diff(at) <= ECHO)
        {
            open.shown.hides_dialog = true;
            open.seen = false;
        }
    }

    pub(super) fn command_started(&mut self, id: &RequestId, now: Millis) {
        self.settle_seen(|open| open.shown.id == *id, true, now);
        self.restate(now, "its command's start");
    }

    pub(super) fn plan_read(&mut self, id: &RequestId, text: String, now: Millis) {
        let Some(open) = self.open.iter_mut().find(|open| open.shown.id == *id) else {
            return;
        };
        let Ok(Ask::Plan {
            markdown,
            extra,
            modes,
        }) = serde_json::from_str(open.exact())
        else {
            return;
        };
        if markdown == text {
            return;
        }
        let call = Call {
            tool: open.tool.clone(),
            ..Call::default()
        };
        let edited = Asked::new(
            id.clone(),
            call,
            Ask::Plan {
                markdown: text,
                extra,
                modes,
            },
            open.dialog,
        );
        let is_too_large = edited.wait == 0;
        let salt = open.salt.get_or_insert_with(|| self.ids.next()).clone();
        open.take_ask(Open::new(edited, salt, now));
        self.note("The plan was edited on the host", now);
        if is_too_large {
            self.hand_over(|open| open.shown.id == *id, ONLY_TERMINAL, now);
        }
    }

    pub(crate) fn hook_ended(&mut self, id: &RequestId, now: Millis) {
        self.hand_over(|open| open.shown.id == *id, HOOK_ENDED, now);
    }

    /// The hooks that waited on the last daemon have a while to come back.
    pub(super) fn await_hooks(&mut self, now: Millis) {
        for open in self.open.iter_mut().filter(|open| open.is_answerable()) {
            open.orphaned = Some(now);
        }
    }

    pub(super) fn end_waits(&mut self, Context { now, reach }: Context) {
        let is_abandoned = |open: &Open| {
            open.orphaned
                .is_some_and(|since| now.abs_diff(since) >= HOOKS_RETURN_WITHIN)
        };
        self.hand_over(is_abandoned, HOOK_ENDED, now);
        self.hand_over(
            |open| now >= open.expires,
            "Its time is up, so only the terminal can answer it now.",
            now,
        );
        let hopeless = |open: &Open| match reach {
            Reach::Answerable => false,
            Reach::Lost(since) => {
                open.shown.hides_dialog && now.abs_diff(since) >= LOST_RELAY_GRACE
            }
            Reach::Nobody => open.shown.hides_dialog,
        };
        self.hand_over(
            hopeless,
            "No device could answer, so it went to the terminal.",
            now,
        );
    }

    /// Ends the wait for a device. What has a dialog stays open, for the terminal.
    pub(super) fn hand_over(&mut self, which: impl Fn(&Open) -> bool, why: &str, now: Millis) {
        self.follow_clock(now);
        let which = |open: &Open| open.is_answerable() && which(open);
        let lapses = |open: &Open| which(open) && open.dialog == Dialog::Absent;
        if let Some(open) = self.open.iter().find(|open| lapses(open)) {
            self.unapproved = Some(open.shown.title.clone());
        }
        self.withdraw(lapses, now);
        for open in self.open.iter_mut().filter(|open| which(open)) {
            if std::mem::take(&mut open.shown.hides_dialog) {
                open.visible = now;
            }
            open.shown.terminal_only = Some(why.to_owned());
            self.effects
                .push(RunEffect::Reply(open.shown.id.clone(), None));
        }
        self.restate(now, "the time, or a wait's end");
    }
}

fn subagent_name(subagent: &Subagent) -> String {
    text::line(
        if subagent.kind.is_empty() {
            "unnamed"
        } else {
            &subagent.kind
        },
        MAX_TITLE_CHARS,
    )
}
