//! A made-up agent works through random turns while its reports are dropped, repeated and reordered.

use super::*;
use fastrand::Rng;

struct Agent {
    dice: Rng,
    scene: Scene,
    /// Reports on their way.
    in_flight: Vec<Report>,
    /// The commands whose dialog is open, and whether the tracker has been told of each.
    dialogs: Vec<(String, bool)>,
    status: (Status, Millis),
}

impl Agent {
    fn emit(&mut self, event: &str, fields: Value) {
        self.scene.now += self.dice.u64(1..400);
        let report = self.scene.read(&payload(event, fields)).unwrap();
        let copies = [0, 1, 1, 1, 1, 2][self.dice.usize(..6)];
        self.in_flight.extend(std::iter::repeat_n(report, copies));
        while !self.in_flight.is_empty() && self.dice.u8(..3) > 0 {
            self.deliver_one();
        }
    }

    fn deliver_one(&mut self) {
        let report = self
            .in_flight
            .remove(self.dice.usize(..self.in_flight.len()));
        for (command, told) in &mut self.dialogs {
            *told |= matches!(&report.events[..], [Event::Asked(asked)] if asked.call.detail.as_ref() == Some(command));
        }
        self.scene.deliver(report);
        if self.dice.bool() {
            self.look();
        }
        for (command, _) in self.dialogs.iter().filter(|(_, told)| *told) {
            let shown = self
                .scene
                .titles()
                .iter()
                .filter(|title| **title == format!("Bash: {command}"))
                .count();
            assert_eq!(
                shown,
                1,
                "an open request was lost or doubled, with seed {}",
                self.dice.get_seed()
            );
        }
    }

    fn look(&mut self) {
        self.scene.event_at(
            Event::Terminal {
                status: self.status.0,
            },
            self.status.1,
        );
        self.scene.pass(0);
    }

    fn show(&mut self, status: Status) {
        self.scene.now += 1;
        self.status = (status, self.scene.now);
    }

    fn turn(&mut self, turn: usize) {
        self.show(Status::Busy);
        self.emit("UserPromptSubmit", json!({"prompt": "Go"}));
        for step in 0..self.dice.usize(..4) {
            let commands: Vec<_> = (0..self.dice.usize(1..3))
                .map(|call| format!("job {turn} {step} {call}"))
                .collect();
            commands
                .iter()
                .for_each(|command| self.emit("PreToolUse", bash(command)));
            if self.dice.bool() {
                self.show(Status::Waiting);
                for command in &commands {
                    self.dialogs.push((command.clone(), false));
                    self.emit(
                        "PermissionRequest",
                        json!({"tool_name": "Bash", "tool_input": {"command": command}}),
                    );
                }
                self.scene.now += self.dice.u64(..20 * SECOND);
                self.emit(
                    "Notification",
                    json!({"notification_type": "permission_prompt", "message": "Waiting"}),
                );
                self.dialogs.clear();
                if self.dice.u8(..4) == 0 {
                    return self.show(Status::Idle);
                }
                self.show(Status::Busy);
            }
            commands
                .iter()
                .for_each(|command| self.emit("PostToolUse", bash(command)));
        }
        self.emit("Stop", json!({}));
        self.show(Status::Idle);
    }
}

#[test]
fn no_disorder_loses_an_open_request_leaves_a_run_blocked_or_allows_anything() {
    for seed in 0..400 {
        let (dice, scene) = (Rng::with_seed(seed), Scene::working());
        let mut agent = Agent {
            dice,
            scene,
            in_flight: vec![],
            dialogs: vec![],
            status: (Status::Idle, START),
        };
        (0..4).for_each(|turn| agent.turn(turn));
        while !agent.in_flight.is_empty() {
            agent.deliver_one();
        }
        agent.scene.now += SECOND;
        agent.look();
        assert_eq!(
            (agent.scene.state(), agent.scene.titles()),
            (State::Idle, vec![]),
            "seed {seed}"
        );
        assert!(
            !agent
                .scene
                .effects
                .iter()
                .any(|effect| matches!(effect, Effect::Answer { .. })),
            "seed {seed}"
        );
    }
}
