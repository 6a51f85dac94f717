// What a device can set for a run: its name, its place in the list, how it pages, and its host's switches.

import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { markRun } from "../client/marks.ts";
import { mayAnswer } from "../client/roster.ts";
import { isCleared, lookOf } from "../model/runs.ts";
import { Button, Problem, Section } from "../parts/controls.tsx";
import { Field, Form, Sheet } from "../parts/forms.tsx";
import { SAVING, SavedSwitch, UnreadWishes, useSaving } from "../parts/saving.tsx";
import { muteProject } from "../shell/mutes.ts";
import { go, route } from "../shell/route.ts";
import { complain, device, memberName, say, wishes } from "../shell/state.ts";
import { toggled, wish } from "../shell/wishes.ts";
import type { Switch } from "../wire/index.ts";
import { order } from "../work/asking.ts";

const MAX_NAME_CHARS = 120;
const SWITCHES: Record<Switch, [string, string]> = {
  auto_approve: ["auto-approve", "Read-only commands pass with nobody asked."],
  jev: ["Jev", "A quiet terminal's last lines are sent to TypeSafe."],
};

export function RunSettings({ run }: { run: Run }): JSX.Element {
  const self = device();
  const [renaming, setRenaming] = useState(false);
  const paging = wishes.value;
  const listed = (list: "watched_runs" | "muted_runs", label: string) => (
    <SavedSwitch
      label={label}
      checked={paging?.[list].includes(run.id) ?? false}
      onChange={(on) => wish(self, (kept) => ({ [list]: toggled(kept[list], run.id, on) }))}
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
      <UnreadWishes />
      {paging && (
        <Section title="Pages to this device">
          <div class="panel rows">
            {listed("watched_runs", "Also page when idle or done")}
            {listed("muted_runs", "Mute this run")}
            <SavedSwitch
              label="Mute this project"
              checked={paging.muted_projects.includes(run.envelope.project)}
              onChange={(on) => muteProject(self, run.envelope.project, on)}
            />
          </div>
        </Section>
      )}
      {mayAnswer(self.grant) && (
        <Section title="For every device">
          <div class="stack">
            <div class="panel rows">
              <SavedSwitch
                label="Lock"
                hint="“Clear finished” leaves it be."
                checked={!!run.note?.locked}
                onChange={(locked) => markRun(self, run, { locked })}
              />
            </div>
            <Button onClick={() => setRenaming(true)}>Rename</Button>
            <Clearing run={run} />
          </div>
        </Section>
      )}
      {renaming && <Rename run={run} onClose={() => setRenaming(false)} />}
    </>
  );
}

function Clearing({ run }: { run: Run }): JSX.Element | null {
  const { pending, error, save } = useSaving(async (clears: boolean) => {
    await markRun(device(), run, { cleared: clears ? run.envelope.since : null });
    if (!clears) say("The run is back in the list.");
    else if (route.peek()[2] === run.id) go("");
  });
  const cleared = isCleared(run);
  if (!cleared && (lookOf(run) !== "failed" || run.note?.locked)) return null;
  const label = cleared ? "Restore this run" : "Clear this run";
  return (
    <>
      <Button disabled={pending !== undefined} onClick={() => save(!cleared)}>
        {pending === undefined ? label : SAVING}
      </Button>
      <Problem text={error} />
    </>
  );
}

function Rename({ run, onClose }: { run: Run; onClose(): void }): JSX.Element {
  const [name, setName] = useState(run.note?.name ?? "");
  const { pending, error, save } = useSaving(async (wanted: string) => {
    await markRun(device(), run, { name: wanted || null });
    onClose();
  });
  return (
    <Sheet title="Rename this run" onClose={onClose}>
      <Form onSubmit={() => pending === undefined && save(name.trim())}>
        <Field
          label="Name"
          autofocus
          placeholder={run.card.name}
          maxLength={MAX_NAME_CHARS}
          value={name}
          onInput={setName}
        />
        <p class="caption">Every device shows it. Leave it empty to go back to the agent's own name.</p>
        <Problem text={error} />
        <Button submit kind="primary" disabled={pending !== undefined}>
          {pending === undefined ? "Save" : SAVING}
        </Button>
      </Form>
    </Sheet>
  );
}
