//! A run whose files do not answer, as on a hung mount.

use super::*;
use beckon_tracker::Project;
use beckon_tracker::event::Carrier;

fn answer(request: &Request) -> Act {
    Act::Answer {
        request: request.id.clone(),
        digest: Digest::of(request.ask.as_bytes()),
        choice: ALLOW,
    }
}

#[test]
fn a_hung_reading_delays_its_own_run_by_a_second_and_no_other() {
    let mut scene = Scene::working();
    let stuck = scene.prompts(bash("make"));
    scene.hung = scene.id.clone();
    assert_eq!(scene.order(answer(&stuck)), None);

    let mut other = scene
        .read(&payload("PermissionRequest", bash("make test")))
        .unwrap();
    other.origin.key = "other".into();
    other.origin.process = Some(Process { pid: 300, start: 3 });
    scene.deliver(other);
    let free = scene.card().requests.remove(0);
    assert_eq!(scene.order(answer(&free)), Some(Verdict::Done));
    assert_eq!(
        (scene.told(&free), scene.told(&stuck)),
        (Some(Some(ALLOW)), None)
    );

    scene.now += SECOND;
    assert!(scene.tracker.next_wake().unwrap() <= scene.now);
    scene.tell(Input::Tick);
    assert_eq!(scene.told(&stuck), Some(Some(ALLOW)));
    assert_eq!(
        scene.tracker.unreadable().map(Run::id).collect::<Vec<_>>(),
        [scene.hung.as_ref().unwrap()]
    );
}

#[test]
fn an_answer_is_not_taken_for_a_hook_that_left_while_the_files_were_read() {
    let mut scene = Scene::working();
    let request = scene.prompts(bash("make"));
    scene.hung = scene.id.clone();
    scene.order(answer(&request));
    scene.tell(Input::Closed(scene.hooks[&request.id]));
    scene.now += SECOND;
    let effects = scene.tell(Input::Tick);
    assert!(effects.iter().any(
        |effect| matches!(effect, Effect::Verdict { verdict, .. } if *verdict != Verdict::Done)
    ));
    assert_eq!(scene.told(&request), None);
}

#[test]
fn what_a_late_reading_saw_of_the_terminal_settles_no_later_request() {
    let mut scene = Scene::working();
    let run = scene.run().id().clone();
    scene.hung = Some(run.clone());
    scene.tell(Input::Look(run.clone()));
    let mut draft = scene
        .tracker
        .draft(std::slice::from_ref(&run), scene.context());
    scene.now += SECOND;
    scene.tell(Input::Tick);
    let request = scene.prompts(bash("make"));

    scene.now += 5 * SECOND;
    draft.tell(
        &run,
        Change::Found {
            event: Event::Terminal {
                status: Status::Idle,
            },
            at: scene.now - SECOND,
        },
    );
    scene.tell(Input::Read {
        run,
        findings: draft.finish(),
        words: None,
    });
    assert_eq!(
        (scene.card().requests, scene.tracker.unreadable().count()),
        (vec![request], 0)
    );
}

impl Scene {
    fn finishes_reading(&mut self, changes: &[Change]) {
        let run = self.run().id().clone();
        let mut draft = self
            .tracker
            .draft(std::slice::from_ref(&run), self.context());
        for change in changes {
            draft.tell(&run, change.clone());
        }
        self.tell(Input::Read {
            run,
            findings: draft.finish(),
            words: None,
        });
    }
}

#[test]
fn readings_that_are_each_just_in_time_do_not_add_up() {
    let mut scene = Scene::working();
    scene.hung = scene.id.clone();
    for _ in 0..25 {
        scene.hook("PostToolUse", bash("make"));
    }
    scene.hook("PermissionRequest", bash("git push"));
    for _ in 0..2 {
        scene.now += 600;
        scene.tell(Input::Tick);
        scene.finishes_reading(&[]);
    }
    assert_eq!(scene.titles(), ["Bash: git push"]);
}

#[test]
fn a_message_is_not_given_to_a_hook_that_left_while_the_files_were_read() {
    for listens in [false, true] {
        let mut scene = Scene::working();
        scene.order(Act::Message {
            nonce: scene.card().nonce,
            text: "Use tabs".into(),
        });
        scene.hung = scene.id.clone();
        scene.hook("PostToolUse", bash("make"));
        let peer = scene.new_peer();
        let origin = scene.run().origin().clone();
        scene.tell(if listens {
            Input::Listen {
                peer,
                origin,
                during_turns: true,
            }
        } else {
            Input::Carry {
                peer,
                origin,
                carrier: Carrier {
                    message: true,
                    stop: None,
                },
            }
        });
        scene.tell(Input::Closed(peer));
        scene.finishes_reading(&[]);
        assert!(scene.tracker.is_settled());
        assert_eq!(scene.fates(), [beckon_protocol::card::MessageFate::Queued]);
    }
}

#[test]
fn a_card_never_shows_the_project_of_a_folder_that_its_run_has_left() {
    let project = |folder: &str, branch: &str| Change::Project {
        folder: folder.into(),
        project: Project {
            site: None,
            name: folder[1..].into(),
            branch: Some(branch.into()),
            real_folder: None,
        },
    };
    let mut scene = Scene::working();
    scene.change(project("/shop", "main"));
    scene.hung = scene.id.clone();
    let mut moved = scene
        .read(&payload("UserPromptSubmit", json!({"prompt": "Go"})))
        .unwrap();
    moved.origin.cwd = "/mounted".into();
    scene.deliver(moved);
    scene.now += SECOND;
    scene.tell(Input::Tick);
    assert_eq!(
        (scene.card().project.as_str(), scene.card().branch),
        ("mounted", None)
    );

    scene.prompts(bash("git push -f"));
    scene.finishes_reading(&[project("/mounted", "other")]);
    assert_eq!(
        (scene.card().project.as_str(), scene.card().branch),
        ("shop", None)
    );
}
