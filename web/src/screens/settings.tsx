// How this device is paged, what became of its pages, and the device itself.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { duration } from "../model/words.ts";
import { Button, Note, Option, Section, Sheet } from "../parts/controls.tsx";
import { Facts } from "../parts/text.tsx";
import { pushing, sendTestPage, timeZone, toggled, turnOffPaging, wish, wishes } from "../shell/paging.ts";
import { route } from "../shell/route.ts";
import { forget } from "../shell/session.ts";
import { SHORTCUTS } from "../shell/shortcuts.ts";
import { complain, device, prefer, preferences, say } from "../shell/state.ts";
import type { Paging, Reason } from "../wire/index.ts";
import { audienceWords, isUnreached, Mend, pushingWords } from "./delivery.tsx";
import { InstallAdvice } from "./install.tsx";
import { Mutes } from "./mutes.tsx";
import { Pages } from "./pages.tsx";

const REMINDER_MINUTES = [5, 15, 30, 60];
const NIGHT = { from: 22 * 60, until: 7 * 60 };

const change = (wanted: Partial<Paging>) => wish(device(), wanted).catch(complain);

export function Screen(): JSX.Element {
  const self = device();
  const { away } = self;
  const on = pushing.value.state === "on";
  const nobody = audienceWords();
  const test = () =>
    sendTestPage(self).then(() => say("Test page sent. Its fate shows under Recent pages."), complain);
  return (
    <div class="page">
      <h1>Settings</h1>
      {nobody && self.status === "live" && (
        <Note icon="bell" tone="warn">
          <b>{nobody}</b> A block will wait until someone looks.
        </Note>
      )}
      <Section title="Notifications">
        <div class="panel padded stack">
          {away && <p>Notifications can be changed only while connected.</p>}
          {!away && (isUnreached() ? <Note tone="warn">{pushingWords()}</Note> : <p>{pushingWords()}</p>)}
          {!away && <Mend />}
          {on && !away && (
            <div class="choices">
              <Button onClick={() => turnOffPaging(self).catch(complain)}>Turn off</Button>
              <Button onClick={test}>Send a test page</Button>
            </div>
          )}
        </div>
      </Section>
      <InstallAdvice />
      {wishes.value && !away && <Wishes paging={wishes.value} />}
      {wishes.value && !away && <Mutes paging={wishes.value} onChange={change} />}
      <Pages />
      <Keys />
      <ThisDevice />
    </div>
  );
}

function Wishes({ paging }: { paging: Paging }): JSX.Element {
  const { also, remind_minutes, quiet_hours: hours } = paging;
  const reason = (kind: Reason, label: string) => (
    <Option
      toggle
      label={label}
      checked={also.includes(kind)}
      onChange={(on) => change({ also: toggled(also, kind, on) })}
    />
  );
  const clock = (minute: number) => new Date(minute * 60_000).toISOString().slice(11, 16);
  const time = (edge: "from" | "until", label: string) =>
    hours && (
      <label class="field">
        <span>{label}</span>
        <input
          type="time"
          value={clock(hours[edge])}
          onBlur={({ currentTarget }) => (currentTarget.value ||= clock(hours[edge]))}
          onChange={({ currentTarget: { value, valueAsNumber } }) =>
            value && change({ quiet_hours: { ...hours, [edge]: Math.floor(valueAsNumber / 60_000) } })
          }
        />
      </label>
    );
  return (
    <Section title="When to page">
      <div class="panel rows">
        <p class="row faint">
          You are paged once when an agent waits on you, fails or stalls, and when a host goes silent in
          mid-work.
        </p>
        {reason("stalled", "Also for a stall while someone is at its terminal")}
        {reason("idle", "Also when a turn ends")}
        {reason("done", "Also when a run is done without failing")}
        <label class="row beside">
          <span class="row-text">Remind me of a block</span>
          <select
            value={remind_minutes ?? 0}
            onChange={(event) => change({ remind_minutes: Number(event.currentTarget.value) || null })}
          >
            <option value={0}>Never</option>
            {REMINDER_MINUTES.map((minutes) => (
              <option key={minutes} value={minutes}>
                Every {duration(minutes * 60_000)}
              </option>
            ))}
          </select>
        </label>
        <Option
          toggle
          label="Quiet hours"
          hint={`Pages wait until they end. In ${timeZone()} time.`}
          checked={hours !== null}
          onChange={(on) => change({ quiet_hours: on ? { ...NIGHT, time_zone: timeZone() } : null })}
        />
        {hours && (
          <div class="row spaced">
            <div class="choices wrapping">
              {time("from", "From")}
              {time("until", "Until")}
            </div>
            {hours.from === hours.until && (
              <Note tone="warn">These times are the same, so no page waits.</Note>
            )}
          </div>
        )}
      </div>
    </Section>
  );
}

function Keys(): JSX.Element {
  const wanted = route.value[1] === "keys";
  useEffect(() => {
    if (wanted) document.getElementById("keys")?.scrollIntoView();
  }, [wanted]);
  return (
    <div id="keys" class={wanted ? "" : "with-keyboard"}>
      <Section title="Keyboard">
        <div class="panel rows">
          <Option
            toggle
            label="Shortcuts"
            checked={preferences.value.shortcuts}
            onChange={(shortcuts) => prefer({ shortcuts })}
          />
          <dl class="padded facts">
            {SHORTCUTS.map(([keys, what]) => (
              <div key={keys}>
                <dt>{what}</dt>
                <dd>
                  <kbd>{keys}</kbd>
                </dd>
              </div>
            ))}
          </dl>
        </div>
      </Section>
    </div>
  );
}

function ThisDevice(): JSX.Element {
  const self = device();
  const [asking, setAsking] = useState(false);
  const facts = {
    Name: self.fleet.nameOf(self.id),
    Id: self.id.slice(0, 8),
    Relay: self.api.relay,
    Connection: self.status !== "live" ? "None" : self.connection.polling ? "Long polling" : "WebSocket",
  };
  return (
    <Section title="This device">
      <div class="stack">
        <Facts facts={facts} panel />
        <Button kind="danger" onClick={() => setAsking(true)}>
          Forget this device
        </Button>
      </div>
      {asking && (
        <Sheet title="Forget this device?" onClose={() => setAsking(false)}>
          <p>
            Its keys are erased, and it needs a new link to come back. It stays under Members until an owner
            removes it.
          </p>
          <Button kind="danger" onClick={() => forget(self).catch(complain)}>
            Yes, erase its keys
          </Button>
          <Button onClick={() => setAsking(false)}>Keep them</Button>
        </Sheet>
      )}
    </Section>
  );
}
