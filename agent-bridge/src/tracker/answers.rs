//! A device's answer to a request. Nothing else lets an agent go ahead.

use super::Effect;
use super::open::MAX_TITLE_CHARS;
use super::requests::HANDED_OVER;
use super::run::Run;
use crate::text;
use beckon_protocol::Millis;
use beckon_protocol::ids::{Digest, RequestId};
use beckon_protocol::order::{Act, Verdict, Verified};
use beckon_protocol::request::{Choice, Outcome};

impl Run {
    /// Where in `open` a request is, if a device can still act on it; else what to tell the device.
    fn answerable(&self, id: &RequestId) -> Result<usize, Verdict> {
        if let Some(outcome) = self.outcome(id) {
            return Err(Verdict::Late { outcome: outcome.clone() });
        }
        let index = self.open.iter().position(|open| open.shown.id == *id);
        let index = index.ok_or_else(|| refused("This request is no longer open."))?;
        let open = &self.open[index];
        match &open.shown.terminal_only {
            Some(why) => Err(refused(why)),
            None if open.orphaned.is_some() => Err(refused("The host's bridge is restarting. Try again in a moment.")),
            None => Ok(index),
        }
    }

    pub fn reveal(&self, id: &RequestId) -> Verdict {
        self.answerable(id)
            .map_or_else(|verdict| verdict, |index| Verdict::Text { text: self.open[index].exact().into() })
    }

    /// The first valid answer settles a request.
    pub fn answer(&mut self, order: &Verified, now: Millis) -> Verdict {
        let Act::Answer { request, digest, choice } = &order.act else { return refused("That is not an answer.") };
        let index = match self.answerable(request) {
            Ok(index) => index,
            Err(verdict) => return verdict,
        };
        let open = &self.open[index];
        let saw = |text: &str| Digest::of(text.as_bytes()) == *digest;
        if !saw(open.exact()) && !saw(&open.shown.ask) {
            return refused("What was shown is not what the agent asked. Reload, and look again.");
        }
        if choice.consents() && !saw(open.exact()) {
            return refused("Part of this input is masked. Reveal it first.");
        }
        if !serde_json::from_str(open.exact()).is_ok_and(|ask| choice.suits(&ask)) {
            return refused("That choice does not fit this request.");
        }
        if let (Some(form), Choice::Reply { answers }) = (&open.form, choice)
            && let Err(why) = form.content(answers)
        {
            return refused(&text::line(&why, MAX_TITLE_CHARS));
        }
        if *choice == Choice::Terminal {
            self.hand_over(|open| open.shown.id == *request, HANDED_OVER, now);
        } else {
            self.carry_out(index, choice, order, now);
        }
        Verdict::Done
    }

    /// Refuses whatever the main agent is asking, and ends its turn. Gives whether there was anything.
    pub(super) fn stop_at_request(&mut self, order: &Verified, now: Millis) -> bool {
        let stop = Choice::Deny { reason: String::new(), end_turn: true };
        let index = self.open.iter().position(|open| open.is_answerable() && open.subagent.is_none());
        index.map(|index| self.carry_out(index, &stop, order, now)).is_some()
    }

    fn carry_out(&mut self, index: usize, choice: &Choice, order: &Verified, now: Millis) {
        let open = self.open.remove(index);
        let ends_turn = matches!(choice, Choice::Deny { end_turn: true, .. }) && open.subagent.is_none();
        self.unapproved.take_if(|title| *title == open.shown.title);
        if !choice.consents() {
            self.calls.retain(|running| open.call.is_none() || running.call.id != open.call);
        }
        self.effects.push(Effect::Reply(open.shown.id.clone(), Some(choice.clone())));
        self.record(
            open,
            Outcome::Answered { device: order.device.clone(), choice: for_card(choice) },
            Some(order),
            now,
        );
        if ends_turn {
            self.end_turn(Some(false), now, now);
        }
        self.restate(now, "a device's answer");
    }
}

pub fn refused(reason: &str) -> Verdict {
    Verdict::Refused { reason: reason.to_owned() }
}

fn for_card(choice: &Choice) -> Choice {
    let short = |text: &String| text::line(text, MAX_TITLE_CHARS);
    match choice {
        Choice::Deny { reason, end_turn } => Choice::Deny { reason: short(reason), end_turn: *end_turn },
        Choice::Reply { answers } => {
            Choice::Reply { answers: answers.iter().map(|picked| picked.iter().map(short).collect()).collect() }
        }
        other => other.clone(),
    }
}
