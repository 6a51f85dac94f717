//! A device's answer to a request. Nothing else lets an agent go ahead.

use super::Run;
use super::RunEffect;
use super::open::{MAX_TITLE_CHARS, Open};
use super::requests::HANDED_OVER;
use super::settling::{Closure, typed_in};
use beckon_protocol::Millis;
use beckon_protocol::ids::{Digest, RequestId};
use beckon_protocol::order::{Act, Verdict, Verified, Warrant};
use beckon_protocol::request::{Choice, Ignored, Outcome, Request};
use beckon_redact::redact;
use beckon_redact::text;

impl Run {
    /// Where in `open` a request is, if a device can still act on it; else what to tell the device.
    fn answerable(&self, id: &RequestId) -> Result<usize, Verdict> {
        if let Some(outcome) = self.outcome(id) {
            return Err(Verdict::Late {
                outcome: outcome.clone(),
            });
        }
        let index = self.open.iter().position(|open| open.shown.id == *id);
        let index = index.ok_or_else(|| refused("This request is no longer open."))?;
        let open = &self.open[index];
        match open.why_not_answerable() {
            Some(why) => Err(refused(why)),
            None if open.orphaned.is_some() => Err(refused(
                "The host's bridge is restarting. Try again in a moment.",
            )),
            None => Ok(index),
        }
    }

    /// The requests that a device could answer now.
    pub fn awaiting_devices(&self) -> impl Iterator<Item = &Request> {
        let shown = self.open.iter().map(|open| &open.shown);
        shown.filter(|request| self.answerable(&request.id).is_ok())
    }

    pub fn reveal(&self, id: &RequestId) -> Verdict {
        self.answerable(id).map_or_else(
            |verdict| verdict,
            |index| Verdict::Text {
                text: self.open[index].exact().into(),
            },
        )
    }

    /// The first valid answer settles a request.
    pub(crate) fn answer(&mut self, order: &Verified, now: Millis) -> Verdict {
        let Act::Answer {
            request,
            digest,
            choice,
        } = order.act()
        else {
            return refused("That is not an answer.");
        };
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

    /// Refuses whatever is being asked, which ends the turn where a refusal can.
    pub(super) fn refuse_all(&mut self, order: &Verified, now: Millis) {
        let stop = Choice::Deny {
            reason: String::new(),
            end_turn: true,
        };
        // The main agent's come last, since the turn's end withdraws what is left.
        let can_refuse =
            |open: &&Open| open.why_not_answerable().is_none() && open.orphaned.is_none();
        let mut requests: Vec<_> = self
            .open
            .iter()
            .filter(can_refuse)
            .map(|open| (open.subagent.is_none(), open.shown.id.clone()))
            .collect();
        requests.sort_by_key(|(is_main, _)| *is_main);
        for (_, id) in requests {
            if let Some(index) = self.open.iter().position(|open| open.shown.id == id) {
                self.carry_out(index, &stop, order, now);
            }
        }
    }

    fn carry_out(&mut self, index: usize, choice: &Choice, order: &Verified, now: Millis) {
        let open = self.open.remove(index);
        let mut heard = as_heard(choice, &open.shown.ignores);
        let ends_turn =
            matches!(heard, Choice::Deny { end_turn: true, .. }) && open.subagent.is_none();
        self.unapproved.take_if(|title| *title == open.shown.title);
        if !choice.consents()
            && let Some(call) = &open.call
        {
            self.calls.refused(call);
        }
        self.effects.push(RunEffect::Reply(
            open.shown.id.clone(),
            Some(choice.clone()),
        ));
        for text in typed_in(&mut heard) {
            *text = redact(text).into_owned();
        }
        let device = order.device().clone();
        let outcome = match order.warrant() {
            Warrant::Order(_) => Outcome::Answered {
                device,
                choice: heard,
            },
            Warrant::Approval(approval) => Outcome::Standing {
                device,
                approval: approval.clone(),
            },
        };
        self.record(&open, outcome, Some(order), None, now);
        if ends_turn {
            self.end_turn(Closure::Withdrawn, now, now);
        }
        self.restate(now, "a device's answer");
    }
}

pub fn refused(reason: &str) -> Verdict {
    Verdict::Refused {
        reason: reason.to_owned(),
    }
}

/// A choice without the parts that the agent passes over.
fn as_heard(choice: &Choice, ignores: &[Ignored]) -> Choice {
    let Choice::Deny { reason, end_turn } = choice else {
        return choice.clone();
    };
    let end_turn = *end_turn && !ignores.contains(&Ignored::EndTurn);
    let is_lost = ignores.contains(&Ignored::Reason)
        || end_turn && ignores.contains(&Ignored::ReasonAtEndTurn);
    Choice::Deny {
        reason: if is_lost {
            String::new()
        } else {
            reason.clone()
        },
        end_turn,
    }
}
