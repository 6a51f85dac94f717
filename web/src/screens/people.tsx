// The people of a fleet: their names, what is theirs, and whose hosts they may act on.
import type { ComponentChildren, JSX } from "preact";
import { useId, useState } from "preact/hooks";
import { type PersonForm, savePerson } from "../client/enrol.ts";
import { coverOf } from "../client/people.ts";
import { isOwner } from "../client/roster.ts";
import { personName } from "../inbox/turn.tsx";
import { count, duration, moment } from "../model/words.ts";
import { Button, Note, Option, Problem, Section } from "../parts/controls.tsx";
import { Field, Form, Sheet } from "../parts/forms.tsx";
import { useTask } from "../parts/hooks.ts";
import { Icon } from "../parts/icon.tsx";
import { me } from "../shell/scope.ts";
import { device, memberName } from "../shell/state.ts";
import { type MemberId, type PersonId, USUAL_PATIENCE_MS } from "../wire/index.ts";

const PATIENCES = [1, 5, 15, 60].map((minutes) => minutes * 60_000);

/** Devices, hosts, and the reusable invites that stand for their sandboxes. */
function belongings(): MemberId[] {
  const { roster } = device().fleet;
  const reusable = [...roster.invites].filter(
    ([, { grant, state }]) => grant.type === "hosts" && state === "open",
  );
  return [...[...roster.joined.keys()].filter((id) => roster.member(id)), ...reusable.map(([id]) => id)];
}

const belongingsOf = (person?: PersonId): MemberId[] =>
  belongings().filter((id) => person && device().fleet.roster.personOf(id) === person);
const isDevice = (id: MemberId): boolean => device().fleet.roster.member(id)?.grant.type === "device";

function aboutWords(person: PersonId): string {
  const { roster } = device().fleet;
  const own = belongingsOf(person);
  const devices = own.filter(isDevice).length;
  const profile = roster.people.get(person)?.profile;
  const cover = coverOf(roster, person, device().now());
  const others = profile?.reaches_all ? "everyone" : profile?.reaches.map(personName).join(", ");
  return [
    `${count(devices, "device")}, ${count(own.length - devices, "host")}`,
    others && `also acts for ${others}`,
    cover && `covered by ${personName(cover.by)} until ${moment(cover.until)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

export function People(): JSX.Element | null {
  const self = device();
  const [edited, setEdited] = useState<{ person?: PersonId }>();
  const people = [...self.fleet.roster.people.keys()];
  const add = (label: string) =>
    isOwner(self.grant) && (
      <Button kind="quiet" disabled={self.away} onClick={() => setEdited({})}>
        <Icon name="plus" /> {label}
      </Button>
    );
  const strays = belongings().filter((id) => isDevice(id) && !self.fleet.roster.personOf(id));
  return (
    <>
      {people.length === 0 &&
        belongings().filter(isDevice).length > 1 &&
        add("Shared with others? Name its people")}
      {people.length > 0 && (
        <Section title="People" aside={add("Add a person")}>
          <ul class="panel rows">
            {people.map((person) => (
              <li key={person} class="row beside">
                <span class="row-text">
                  <b>
                    {personName(person)}
                    {person === me.value && " (you)"}
                  </b>
                  <span class="faint">{aboutWords(person)}</span>
                </span>
                {isOwner(self.grant) && (
                  <button
                    type="button"
                    class="button quiet"
                    aria-label={`Edit ${personName(person)}`}
                    onClick={() => setEdited({ person })}
                  >
                    Edit
                  </button>
                )}
              </li>
            ))}
          </ul>
        </Section>
      )}
      {people.length > 0 && strays.length > 0 && (
        <Note tone="warn">
          <b>Nobody's yet: {strays.map(memberName).join(", ")}.</b> Such a device is paged for the team's
          hosts only, and acts on no others.
        </Note>
      )}
      {edited && <Edit person={edited.person} onClose={() => setEdited(undefined)} />}
    </>
  );
}

function Edit({ person, onClose }: { person?: PersonId; onClose(): void }): JSX.Element {
  const self = device();
  const { fleet } = self;
  const isFirst = fleet.roster.people.size === 0;
  const [form, setForm] = useState<PersonForm>(() => {
    const {
      reaches_all = false,
      reaches = [],
      patience = USUAL_PATIENCE_MS,
    } = fleet.roster.people.get(person ?? "")?.profile ?? {};
    return {
      name: person ? fleet.personName(person) : "",
      reaches_all,
      reaches,
      patience,
      owns: isFirst ? [self.id] : belongingsOf(person),
    };
  });
  const [group, task] = [useId(), useTask()];
  const set = (change: Partial<PersonForm>) => setForm({ ...form, ...change });
  const toggled = (list: string[], id: string, isOn: boolean) =>
    isOn ? [...list, id] : list.filter((other) => other !== id);
  const others = [...fleet.roster.people.keys()].filter((id) => id !== person);
  const name = form.name.trim();
  const lacking =
    (!name && "Give a name.") ||
    (others.some((id) => fleet.personName(id).toLowerCase() === name.toLowerCase()) &&
      "Somebody else has that name.");
  const choices = (legend: string, ids: MemberId[]) => (
    <Choices legend={legend}>
      {ids.map((id) => {
        const holder = fleet.roster.personOf(id);
        const hint = holder && holder !== person && `Now ${personName(holder)}'s`;
        return (
          <Option
            key={id}
            label={memberName(id)}
            hint={hint}
            checked={form.owns.includes(id)}
            onChange={(isOn) => set({ owns: toggled(form.owns, id, isOn) })}
          />
        );
      })}
    </Choices>
  );
  const save = async () => {
    await savePerson(self, person, { ...form, name }, belongingsOf(person));
    onClose();
  };
  return (
    <Sheet
      title={person ? personName(person) : isFirst ? "Start with yourself" : "Add a person"}
      onClose={onClose}
    >
      <Form onSubmit={() => !lacking && task.run(save)}>
        <Field label="Name" maxLength={60} value={form.name} onInput={(name) => set({ name })} />
        {choices("Their devices", belongings().filter(isDevice))}
        {choices(
          "Their hosts. A host that is nobody's is the team's.",
          belongings().filter((id) => !isDevice(id)),
        )}
        <Choices legend="Beside theirs and the team's, they may act on the hosts of">
          <Option
            label="Everyone"
            checked={form.reaches_all}
            onChange={(reaches_all) => set({ reaches_all })}
          />
          {!form.reaches_all &&
            others.map((id) => (
              <Option
                key={id}
                label={personName(id)}
                checked={form.reaches.includes(id)}
                onChange={(isOn) => set({ reaches: toggled(form.reaches, id, isOn) })}
              />
            ))}
        </Choices>
        <Choices legend="A block on their hosts pages the next in turn after">
          {[...new Set([...PATIENCES, form.patience])].map((patience) => (
            <Option
              key={patience}
              group={group}
              label={duration(patience)}
              checked={form.patience === patience}
              onChange={() => set({ patience })}
            />
          ))}
        </Choices>
        <Problem text={task.error} />
        <Button submit kind="primary" disabled={task.busy || lacking}>
          Save
        </Button>
      </Form>
    </Sheet>
  );
}

export function Choices({ legend, children }: { legend: string; children: ComponentChildren }): JSX.Element {
  return (
    <fieldset class="question">
      <legend>
        <small>{legend}</small>
      </legend>
      {children}
    </fieldset>
  );
}
