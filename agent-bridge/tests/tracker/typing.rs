//! Messages at an agent's prompt, under its wrapper.

use super::*;
use beckon_protocol::card::MessageFate;
use beckon_protocol::update::Reason;
use beckon_tracker::event::{Keystroke, Prompt, Wrapped};

const WRAPPER: Process = Process { pid: 99, start: 1 };

fn wrapped() -> Wrapped {
    serde_json::from_value(json!({
        "id": "w", "named": false, "command": ["claude"], "worker": false, "progress": [], "cwd": "/shop",
        "started": START, "process": WRAPPER, "types_for": "claude",
    }))
    .unwrap()
}

impl Scene {
    fn under_wrapper() -> Self {
        let mut scene = Self::new();
        let events = vec![Event::Wrapped(Box::new(wrapped()))];
        scene.deliver(Report {
            origin: wrapped().origin(),
            at: START,
            events,
            ..Report::default()
        });
        let start = scene.read(&payload("SessionStart", json!({"source": "startup"})));
        scene.deliver_from(start.unwrap(), below(&[WRAPPER]));
        scene
    }

    fn at_prompt(&mut self, prompt: Prompt) -> Option<Keystroke> {
        let input = Input::AtPrompt {
            peer: self.new_peer(),
            origin: wrapped().origin(),
            prompt,
        };
        self.tell(input)
            .into_iter()
            .find_map(|effect| match effect {
                Effect::Press { keystroke, .. } => Some(keystroke),
                _ => None,
            })
    }

    fn enters(&mut self, text: &str) {
        assert_eq!(
            self.at_prompt(Prompt::Empty),
            Some(Keystroke::Paste(text.into()))
        );
        assert_eq!(
            self.at_prompt(Prompt::ShowsMessage),
            Some(Keystroke::Submit)
        );
    }

    fn at_desk(&self) -> Option<Millis> {
        self.run()
            .envelope("tag".parse().unwrap(), &"limit".parse().unwrap())
            .at_desk
    }
}

#[test]
fn messages_are_entered_in_order_each_once_the_turn_before_it_is_over() {
    let mut scene = Scene::under_wrapper();
    scene.send("One");
    scene.send("Two");
    for prompt in [Prompt::Hidden, Prompt::InUse] {
        assert_eq!(scene.at_prompt(prompt), None);
    }
    scene.enters("One");
    assert_eq!(scene.at_prompt(Prompt::Empty), None);
    assert_eq!(scene.fates(), [MessageFate::Sent, MessageFate::Queued]);

    scene.hook("UserPromptSubmit", json!({"prompt": "One"}));
    assert!(matches!(
        scene.fates()[0],
        MessageFate::Delivered { as_note: false, .. }
    ));
    assert_eq!(scene.at_prompt(Prompt::Empty), None);
    scene.restart();
    scene.hook("Stop", json!({}));
    scene.enters("Two");
}

#[test]
fn a_dialog_or_a_taking_back_between_the_paste_and_enter_erases_the_message() {
    let mishaps: [fn(&mut Scene); 3] = [
        |scene| _ = scene.prompts(of_subagent(bash("make"))),
        |scene| scene.terminal(Status::Dialog),
        |scene| {
            let message = scene.card().steering.unwrap().messages[0].id.clone();
            assert_eq!(scene.order(Act::TakeBack { message }), Some(Verdict::Done));
        },
    ];
    for mishap in mishaps {
        let mut scene = Scene::under_wrapper();
        scene.send("1");
        scene.at_prompt(Prompt::Empty).unwrap();
        mishap(&mut scene);
        assert_eq!(
            scene.at_prompt(Prompt::ShowsMessage),
            Some(Keystroke::Erase)
        );
    }
}

#[test]
fn a_message_that_is_not_confirmed_is_never_entered_again() {
    let mut scene = Scene::under_wrapper();
    scene.send("Deploy");
    scene.enters("Deploy");
    scene.restart();
    scene.pass(MINUTE);
    assert_eq!(
        (scene.at_prompt(Prompt::Empty), scene.fates()),
        (None, vec![MessageFate::Unconfirmed])
    );
    scene.hook("UserPromptSubmit", json!({"prompt": "Deploy"}));
    assert!(matches!(scene.fates()[0], MessageFate::Delivered { .. }));
}

#[test]
fn a_stop_presses_escape_only_in_a_turn_and_never_twice_in_a_row() {
    let mut scene = Scene::under_wrapper();
    scene.hook("UserPromptSubmit", json!({"prompt": "Work"}));
    scene.stop();
    assert_eq!(scene.at_prompt(Prompt::Hidden), None);
    assert_eq!(scene.at_prompt(Prompt::Empty), Some(Keystroke::Interrupt));
    assert_eq!(scene.at_prompt(Prompt::Empty), None);
    scene.event_at(Event::Interrupted, scene.now);
    scene.pass(MINUTE);
    assert_eq!(scene.at_prompt(Prompt::Empty), None);
}

#[test]
fn a_turn_is_its_devices_until_a_person_types_the_next() {
    let mut scene = Scene::under_wrapper();
    assert_eq!(scene.alerts(), []);
    scene.send("Serve it");
    scene.enters("Serve it");
    scene.hook("UserPromptSubmit", json!({"prompt": "Serve it"}));
    scene.hook(
        "Stop",
        json!({"background_tasks": [{"id": "b", "type": "shell", "status": "running"}]}),
    );
    let alert = scene.alerts().remove(0);
    assert!(alert.reason == Reason::Idle && alert.begun_by.is_some() && alert.in_background);
    assert_eq!(scene.at_desk(), None);

    scene.change(Change::InputSeen(scene.now));
    scene.hook("UserPromptSubmit", json!({"prompt": "Serve it"}));
    assert_eq!(scene.at_desk(), Some(scene.now));
    scene.hook("Stop", json!({}));
    assert_eq!(scene.alerts()[0].begun_by, None);
}

#[test]
fn neither_a_timers_prompt_nor_one_report_of_the_focus_is_a_person_at_the_desk() {
    let mut scene = Scene::working();
    let before = scene.at_desk();
    scene.pass(MINUTE);
    scene.change(Change::InputSeen(scene.now));
    scene.pass(MINUTE);
    scene.hook("UserPromptSubmit", json!({"prompt": "Check the build"}));
    scene.change(Change::InputSeen(scene.now));
    assert_eq!(scene.at_desk(), before);
    scene.pass(10 * SECOND);
    scene.change(Change::InputSeen(scene.now));
    assert_eq!(scene.at_desk(), Some(scene.now));
}

#[test]
fn a_message_that_an_idle_agent_cannot_take_pages_its_sender() {
    let mut scene = Scene::under_wrapper();
    scene.send("Deploy");
    scene.at_prompt(Prompt::InUse);
    assert_eq!(scene.alerts(), []);
    scene.pass(MINUTE);
    let alert = scene.alerts().remove(0);
    assert!(alert.quiet && alert.begun_by.is_some());
    assert!(
        scene
            .run()
            .gist(&alert)
            .text
            .contains("has left text in its prompt")
    );
    scene.enters("Deploy");
    assert_eq!(scene.alerts(), []);
}

#[test]
fn nothing_is_entered_until_the_agent_has_started_or_is_seen_to_have_no_hooks() {
    let mut scene = Scene::new();
    let wrapped = Wrapped {
        reports_at_start: true,
        ..wrapped()
    };
    scene.deliver(Report {
        origin: wrapped.origin(),
        at: START,
        events: vec![Event::Wrapped(Box::new(wrapped))],
        ..Report::default()
    });
    scene.send("One");
    assert_eq!(scene.at_prompt(Prompt::Empty), None);
    scene.pass(20_000);
    scene.enters("One");
}
