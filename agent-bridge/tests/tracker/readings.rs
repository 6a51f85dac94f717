//! A run whose files do not answer, as on a hung mount.

use super::*;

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
