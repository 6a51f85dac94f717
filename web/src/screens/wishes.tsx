// When this device is paged.
import type { JSX } from "preact";
import { duration } from "../model/words.ts";
import { Note, Section } from "../parts/controls.tsx";
import { SAVING, SavedSwitch, Unsaved, useSaving } from "../parts/saving.tsx";
import { changePreferences, device, preferences } from "../shell/state.ts";
import { timeZone, toggled, wish } from "../shell/wishes.ts";
import type { Paging, QuietHours, Reason } from "../wire/index.ts";

const REMINDER_MINUTES = [5, 15, 30, 60];
const NIGHT = { from: 22 * 60, until: 7 * 60 };

export function Wishes({ paging }: { paging: Paging }): JSX.Element {
  const hours = paging.quiet_hours;
  const reason = (kind: Reason, label: string) => (
    <SavedSwitch
      label={label}
      checked={paging.also.includes(kind)}
      onChange={(on) => wish(device(), ({ also }) => ({ also: toggled(also, kind, on) }))}
    />
  );
  const switchHours = async (on: boolean) => {
    if (!on && hours)
      await changePreferences(() => ({ quietTimes: { from: hours.from, until: hours.until } }));
    const last = { ...(preferences.peek().quietTimes ?? NIGHT), time_zone: timeZone() };
    await wish(device(), (kept) => ({ quiet_hours: on ? (kept.quiet_hours ?? last) : null }));
  };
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
        <Reminder minutes={paging.remind_minutes ?? 0} />
        <SavedSwitch
          label="Quiet hours"
          hint={`Pages wait until they end. In ${hours?.time_zone ?? timeZone()} time.`}
          checked={hours !== null}
          onChange={switchHours}
        />
        {hours && <Times hours={hours} />}
      </div>
    </Section>
  );
}

function Reminder({ minutes }: { minutes: number }): JSX.Element {
  const { pending, error, save } = useSaving((wanted: number) =>
    wish(device(), () => ({ remind_minutes: wanted || null })),
  );
  return (
    <div>
      <label class="row beside">
        <span class="row-text">
          Remind me of a block
          {pending !== undefined && <small>{SAVING}</small>}
        </span>
        <select value={pending ?? minutes} onChange={(event) => save(Number(event.currentTarget.value))}>
          <option value={0}>Never</option>
          {REMINDER_MINUTES.map((every) => (
            <option key={every} value={every}>
              Every {duration(every * 60_000)}
            </option>
          ))}
        </select>
      </label>
      <Unsaved error={error} />
    </div>
  );
}

function Times({ hours }: { hours: QuietHours }): JSX.Element {
  return (
    <div class="row spaced">
      <div class="choices wrapping">
        <Time edge="from" label="From" minute={hours.from} />
        <Time edge="until" label="Until" minute={hours.until} />
      </div>
      {hours.from === hours.until && <Note tone="warn">These times are the same, so no page waits.</Note>}
    </div>
  );
}

function Time({
  edge,
  label,
  minute,
}: {
  edge: "from" | "until";
  label: string;
  minute: number;
}): JSX.Element {
  const { pending, error, save } = useSaving((wanted: number) =>
    wish(device(), ({ quiet_hours: hours }) => ({ quiet_hours: hours && { ...hours, [edge]: wanted } })),
  );
  const clock = new Date((pending ?? minute) * 60_000).toISOString().slice(11, 16);
  return (
    <div class="stack">
      <label class="field">
        <span>{label}</span>
        <input
          type="time"
          value={clock}
          onBlur={({ currentTarget }) => (currentTarget.value ||= clock)}
          onChange={({ currentTarget: { value, valueAsNumber } }) =>
            value && save(Math.floor(valueAsNumber / 60_000))
          }
        />
      </label>
      {pending !== undefined && <p class="caption">{SAVING}</p>}
      {error && <Note tone="bad">{error}</Note>}
    </div>
  );
}
