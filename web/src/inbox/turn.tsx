// Who has a block in a team, and asking for cover.
import type { JSX } from "preact";
import { useId, useState } from "preact/hooks";
import { coverOf, isReachable, reaches, turns } from "../client/people.ts";
import { limitOf } from "../model/inbox.ts";
import type { Place } from "../model/queue.ts";
import { visible } from "../model/visible.ts";
import { duration, moment } from "../model/words.ts";
import { Button, Note, Option, Problem } from "../parts/controls.tsx";
import { Form, Sheet } from "../parts/forms.tsx";
import { useTask } from "../parts/hooks.ts";
import { isTeam, me } from "../shell/scope.ts";
import { clock, device } from "../shell/state.ts";
import type { Cover, PersonId } from "../wire/index.ts";

const USUAL_END_HOUR = 18;

export const personName = (id: PersonId): string => visible(device().fleet.personName(id));
const youOr = (id: PersonId): string => (id === me.value ? "you" : personName(id));
const listed = (ids: PersonId[]): string => new Intl.ListFormat("en").format(ids.map(youOr));

/** Everyone works this out alike, from the roster and the request's age. */
export function WhoHasIt({ place, unlessMine }: { place: Place; unlessMine?: boolean }): JSX.Element | null {
  const { fleet } = device();
  const { roster } = fleet;
  if (!isTeam.value) return null;
  const holder = fleet.holderOf(place.run.host);
  if (unlessMine && (!holder || holder === me.value)) return null;
  if (!holder) return <p class="caption">With the whole team.</p>;
  if (!isReachable(roster, holder))
    return (
      <p class="caption">{personName(holder)} has no device that can answer, so this is with the owners.</p>
    );
  const now = clock.value;
  const { cover, next, last } = turns(roster, holder, place.request.since, now);
  const answerers = [...roster.joined.keys()].filter(
    (id) => roster.mayAnswer(id) && reaches(roster, id, holder, Math.max(now, last)),
  );
  const others = [...new Set(answerers.flatMap((id) => roster.personOf(id) ?? []))].filter(
    (id) => id !== holder && id !== cover,
  );
  const steps: [PersonId[], number][] = [
    [cover ? [cover] : [], next],
    [limitOf(place) ? [] : others, last],
  ];
  const having = [holder, ...steps.flatMap(([people, at]) => (at <= now ? people : []))];
  const coming = steps.find(([people, at]) => people.length > 0 && at > now);
  return (
    <p class="caption">
      With {listed(having)}.{coming && ` Goes to ${listed(coming[0])} at ${moment(coming[1])}.`}
    </p>
  );
}

async function setCover(cover: Cover | null): Promise<void> {
  const { writeEntry } = await import("../client/enrol.ts");
  await writeEntry(device(), { type: "cover", cover });
}

/** This person's own cover, and whom they cover. */
export function Covers(): JSX.Element | null {
  const self = device();
  const { roster } = self.fleet;
  const [isAsking, setAsking] = useState(false);
  const task = useTask();
  const own = me.value;
  if (!isTeam.value || !own || !roster.mayAnswer(self.id)) return null;
  const cover = coverOf(roster, own, clock.value);
  const covered = [...roster.people.keys()].flatMap((id) => {
    const theirs = coverOf(roster, id, clock.value);
    return theirs?.by === own ? [`You cover ${personName(id)} until ${moment(theirs.until)}.`] : [];
  });
  return (
    <>
      {covered.length > 0 && <Note icon="members">{covered.join(" ")}</Note>}
      {cover ? (
        <div class="panel notices">
          <p>
            {personName(cover.by)} covers you until {moment(cover.until)}
          </p>
          <Button kind="quiet" disabled={task.busy} onClick={() => task.run(() => setCover(null))}>
            End now
          </Button>
        </div>
      ) : (
        <Button kind="quiet" harmless onClick={() => setAsking(true)}>
          Cover me…
        </Button>
      )}
      <Problem text={task.error} />
      {isAsking && <AskForCover own={own} onClose={() => setAsking(false)} />}
    </>
  );
}

/** The next end of a working day, as a `datetime-local` field has it. */
function usualEnd(): string {
  const date = new Date();
  date.setHours(date.getHours() < USUAL_END_HOUR ? USUAL_END_HOUR : USUAL_END_HOUR + 24, 0, 0, 0);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

function AskForCover({ own, onClose }: { own: PersonId; onClose(): void }): JSX.Element {
  const self = device();
  const { roster } = self.fleet;
  const group = useId();
  const answerers = [...roster.joined.keys()].filter((id) => roster.mayAnswer(id));
  const others = [...new Set(answerers.flatMap((id) => roster.personOf(id) ?? []))].filter(
    (id) => id !== own,
  );
  const [by, setBy] = useState(others.length === 1 ? others[0] : undefined);
  const [end, setEnd] = useState(usualEnd);
  const task = useTask();
  const until = new Date(end).getTime();
  const lacking =
    (!by && "Pick who covers you.") || (!(until > self.now()) && "Pick a time that is yet to come.");
  const ask = async (cover: Cover) => {
    await setCover(cover);
    onClose();
  };
  return (
    <Sheet title="Cover me" onClose={onClose}>
      <Form onSubmit={() => by && !lacking && task.run(() => ask({ by, until }))}>
        <fieldset class="question" aria-label="Who covers you">
          {others.map((id) => (
            <Option
              key={id}
              group={group}
              label={personName(id)}
              checked={by === id}
              onChange={() => setBy(id)}
            />
          ))}
        </fieldset>
        {others.length === 0 && <p>Nobody else has a device that can answer.</p>}
        <label class="field">
          <span>Until</span>
          <input type="datetime-local" value={end} onInput={(event) => setEnd(event.currentTarget.value)} />
        </label>
        <p class="caption">
          Until then they can answer, read and steer on your hosts, as their role allows. A block pages them
          once it has waited {duration(roster.people.get(own)?.profile.patience ?? 0)} for you.
        </p>
        <Problem text={task.error} />
        <Button submit kind="primary" disabled={task.busy || lacking}>
          Start the cover
        </Button>
      </Form>
    </Sheet>
  );
}
