// What a device can do to a run besides answering: steer it, name it, and choose how it pages.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { mayAnswer, maySteer } from "../client/roster.ts";
import { lookOf } from "../model/runs.ts";
import { moment } from "../model/words.ts";
import { Button, Field, Form, Option, Problem, Section, Sheet } from "../parts/controls.tsx";
import { useTask } from "../parts/hooks.ts";
import { refusal } from "../shell/answers.ts";
import { toggled, wish, wishes } from "../shell/paging.ts";
import { go } from "../shell/route.ts";
import { complain, device, memberName, say } from "../shell/state.ts";
import type { Act, Switch } from "../wire/index.ts";

const MAX_NAME_CHARS = 120;
const SWITCHES: Record<Switch, [string, string]> = {
  auto_approve: ["auto-approve", "Read-only commands pass with nobody asked."],
  jev: ["Jev", "A quiet terminal's last lines are sent to TypeSafe."],
};

async function order(run: Run, act: Act): Promise<void> {
  const verdict = await device().order(run, act);
  if (verdict.type !== "done") throw refusal(verdict);
}

export function Steer({ run }: { run: Run }): JSX.Element | null {
  const [text, setText] = useState("");
  const task = useTask();
  const { steerable, steered, nonce } = run.card;
  const { state } = run.envelope;
  // A stop leaves a run that may take no more, and what became of it must still show.
  const open = steerable && (state === "idle" || state === "working");
  if (!maySteer(device().grant) || !(open || steered)) return null;
  const send = () =>
    text.trim() &&
    task.run(() => order(run, { type: "message", nonce, text: text.trim() }).then(() => setText("")));
  const what = steered?.stop ? "Stop" : "Message";
  return (
    <Section title="Steer">
      <div class="panel padded stack">
        {open && (
          <Form onSubmit={send}>
            <textarea
              aria-label="Message to the agent"
              placeholder="Message to the agent"
              rows={2}
              value={text}
              onInput={(event) => setText(event.currentTarget.value)}
            />
            <div class="choices">
              {state === "working" && (
                <Button
                  kind="danger"
                  disabled={task.busy}
                  onClick={() => task.run(() => order(run, { type: "stop", nonce }))}
                >
                  Stop
                </Button>
              )}
              <Button submit kind="primary" disabled={task.busy || !text.trim()}>
                Send
              </Button>
            </div>
          </Form>
        )}
        <Problem text={task.error} />
        <p class="caption" role="status">
          {task.busy
            ? "Sent, unconfirmed: waiting for the host…"
            : steered &&
              (steered.delivered
                ? `${what} delivered at ${moment(steered.delivered)}.`
                : state === "done"
                  ? `${what} was not delivered: the run ended first.`
                  : `${what} is at the host, waiting for the agent's next step.`)}
        </p>
      </div>
    </Section>
  );
}

export function RunSettings({ run }: { run: Run }): JSX.Element {
  const self = device();
  const [renaming, setRenaming] = useState(false);
  const paging = wishes.value;
  const listed = (
    list: "watched_runs" | "muted_runs" | "muted_projects",
    item: string,
    label: string,
    hint?: string,
  ) =>
    paging && (
      <Option
        toggle
        {...{ label, hint }}
        checked={paging[list].includes(item)}
        onChange={(on) => wish(self, { [list]: toggled(paging[list], item, on) }).catch(complain)}
      />
    );
  const turnOff = (name: Switch) =>
    order(run, { type: "turn_off", nonce: run.card.nonce, switch: name }).then(
      () =>
        say(
          `Turned off ${SWITCHES[name][0]} on ${memberName(run.host)}. Only that host can turn it on again.`,
        ),
      complain,
    );
  const clearable = lookOf(run) === "failed" && !run.note?.locked;
  return (
    <>
      {run.card.switches.length > 0 && run.envelope.state !== "done" && (
        <Section title="On at this host">
          <div class="panel padded stack">
            {run.card.switches.map((name) => (
              <div key={name} class="stack">
                <p class="caption">{SWITCHES[name][1]}</p>
                <Button onClick={() => turnOff(name)}>Turn off {SWITCHES[name][0]}</Button>
              </div>
            ))}
          </div>
        </Section>
      )}
      {paging && (
        <Section title="Pages to this device">
          <div class="panel rows">
            {listed("watched_runs", run.id, "Also page when idle or done")}
            {listed("muted_runs", run.id, "Mute this run")}
            {listed("muted_projects", run.envelope.project, "Mute this project")}
          </div>
        </Section>
      )}
      {mayAnswer(self.grant) && (
        <Section title="For every device">
          <div class="stack">
            <div class="panel rows">
              <Option
                toggle
                label="Lock"
                hint="“Clear finished” leaves it be."
                checked={!!run.note?.locked}
                onChange={(locked) => self.mark(run, { locked }).catch(complain)}
              />
            </div>
            <Button onClick={() => setRenaming(true)}>Rename</Button>
            {clearable && (
              <Button
                onClick={() => self.mark(run, { cleared: run.envelope.since }).then(() => go(""), complain)}
              >
                Clear this run
              </Button>
            )}
          </div>
        </Section>
      )}
      {renaming && <Rename run={run} onClose={() => setRenaming(false)} />}
    </>
  );
}

function Rename({ run, onClose }: { run: Run; onClose(): void }): JSX.Element {
  const [name, setName] = useState(run.note?.name ?? "");
  const task = useTask();
  return (
    <Sheet title="Rename this run" onClose={onClose}>
      <Form
        onSubmit={() =>
          task.run(() =>
            device()
              .mark(run, { name: name.trim() || null })
              .then(onClose),
          )
        }
      >
        <Field
          label="Name"
          autofocus
          placeholder={run.card.name}
          maxLength={MAX_NAME_CHARS}
          value={name}
          onInput={setName}
        />
        <p class="caption">Every device shows it. Leave it empty to go back to the agent's own name.</p>
        <Problem text={task.error} />
        <Button submit kind="primary" disabled={task.busy}>
          Save
        </Button>
      </Form>
    </Sheet>
  );
}
