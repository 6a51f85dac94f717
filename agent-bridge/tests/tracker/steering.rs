//! Messages and stops: each takes effect, or is marked as not.

use super::*;
use beckon_protocol::card::MessageFate;
use beckon_tracker::event::{Carrier, Steer, Stopping};

const BEFORE_CALL: Carrier = Carrier {
    message: false,
    stop: Some(Stopping::EndsTurn),
};
const IN_SUBAGENT: Carrier = Carrier {
    message: false,
    stop: Some(Stopping::RefusesCall),
};

impl Scene {
    pub fn fates(&self) -> Vec<MessageFate> {
        let messages = self.card().steering.unwrap().messages;
        messages.into_iter().map(|message| message.fate).collect()
    }

    pub fn send(&mut self, text: &str) -> Verdict {
        self.order(Act::Message {
            nonce: self.card().nonce,
            text: text.into(),
        })
        .unwrap()
    }

    pub fn stop(&mut self) -> Verdict {
        self.order(Act::Stop {
            nonce: self.card().nonce,
        })
        .unwrap()
    }

    fn carry(&mut self, carrier: Carrier) -> Option<Steer> {
        let input = Input::Carry {
            peer: self.new_peer(),
            origin: self.run().origin().clone(),
            carrier,
        };
        self.tell(input)
            .into_iter()
            .find_map(|effect| match effect {
                Effect::Steer { steer, .. } => Some(steer),
                _ => None,
            })
    }

    fn turn_steering_off(&mut self) {
        self.tell(Input::Steering(false));
    }
}

#[test]
fn a_message_works_once_and_is_on_the_timeline_only_once_it_is_delivered() {
    let mut scene = Scene::working();
    let nonce = scene.card().nonce;
    assert_eq!(scene.send("Use tabs"), Verdict::Done);
    assert!(matches!(
        scene.order(Act::Stop {
            nonce: nonce.clone()
        }),
        Some(Verdict::Refused { .. })
    ));
    let peer = scene.new_peer();
    scene.tell(Input::Listen {
        peer,
        origin: scene.run().origin().clone(),
        during_turns: false,
    });
    assert_eq!(
        (scene.carry(BEFORE_CALL), scene.fates()),
        (None, vec![MessageFate::Queued])
    );
    assert!(!scene.timeline().contains("Use tabs"));

    scene.hook("Stop", json!({}));
    let message = Effect::Steer {
        peer,
        steer: Steer::Message {
            id: nonce,
            text: "Use tabs".into(),
        },
    };
    assert_eq!(
        (scene.effects.last(), scene.state()),
        (Some(&message), State::Working)
    );
    assert_eq!(
        scene.fates(),
        [MessageFate::Delivered {
            at: scene.now,
            as_note: true
        }]
    );
    assert!(scene.timeline().contains("Message from a device: Use tabs"));
}

#[test]
fn a_message_that_will_never_arrive_is_marked_so() {
    let mishaps: [fn(&mut Scene); 4] = [
        |scene| _ = scene.stop(),
        Scene::restart,
        Scene::turn_steering_off,
        |scene| {
            scene.event_at(
                Event::Exited {
                    exit: beckon_protocol::card::Exit::Gone,
                },
                scene.now,
            )
        },
    ];
    for mishap in mishaps {
        let mut scene = Scene::working();
        scene.send("Use tabs, and the password=hunter2hunter2");
        mishap(&mut scene);
        assert!(matches!(scene.fates()[..], [MessageFate::Dropped { .. }]));
        assert!(scene.timeline().contains("Message not delivered: Use tabs"));
        assert_eq!(
            scene.carry(Carrier {
                message: true,
                stop: None
            }),
            None
        );
    }
}

#[test]
fn a_stop_refuses_every_call_until_the_next_prompt_also_after_a_restart() {
    let mut scene = Scene::working();
    scene.stop();
    scene.restart();
    assert_eq!(
        (scene.carry(IN_SUBAGENT), scene.state()),
        (Some(Steer::Stop), State::Working)
    );
    for _ in 0..3 {
        assert_eq!(
            (scene.carry(BEFORE_CALL), scene.state()),
            (Some(Steer::Stop), State::Idle)
        );
    }
    assert!(scene.card().steered.unwrap().delivered.is_some());
    scene.hook("UserPromptSubmit", json!({"prompt": "Go on"}));
    assert_eq!(
        (scene.carry(BEFORE_CALL), scene.run().has_steer_pending()),
        (None, false)
    );
}

#[test]
fn a_turn_that_background_work_wakes_is_stopped_too_however_much_later() {
    for kind in ["subagent", "shell"] {
        let mut scene = Scene::working();
        scene.hook(
            "Stop",
            json!({"background_tasks": [{"id": "a1", "type": kind, "status": "running"}]}),
        );
        assert_eq!(scene.stop(), Verdict::Done);
        scene.pass(MINUTE);
        scene.event_at(Event::Prompted { text: None }, scene.now);
        assert_eq!(scene.carry(BEFORE_CALL), Some(Steer::Stop));
    }
}

#[test]
fn a_stop_holds_when_steering_is_turned_off() {
    let mut scene = Scene::working();
    scene.stop();
    scene.turn_steering_off();
    assert_eq!(scene.carry(BEFORE_CALL), Some(Steer::Stop));
}

#[test]
fn a_stop_refuses_what_is_asked_and_blames_no_keyboard_for_the_rest() {
    let mut scene = Scene::working();
    let requests =
        [bash("one"), bash("two"), of_subagent(bash("three"))].map(|call| scene.prompts(call));
    scene.stop();
    let refusal = Some(Some(Choice::Deny {
        reason: String::new(),
        end_turn: true,
    }));
    assert_eq!(
        requests.map(|request| scene.told(&request)),
        [refusal.clone(), Some(None), refusal]
    );
    assert_eq!(
        (scene.state(), scene.last_outcome()),
        (State::Idle, Outcome::Withdrawn)
    );
    assert!(matches!(scene.stop(), Verdict::Refused { .. }));
}
