// Who is in the fleet, and what owners can do about it.

import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { isBehind } from "../client/builds.ts";
import { remove, setRole } from "../client/enrol.ts";
import { isOwnBusiness } from "../client/people.ts";
import { admits, isOwner, mayAnswer } from "../client/roster.ts";
import { isFailing } from "../model/outlook.ts";
import { grantWords } from "../model/roles.ts";
import { visible } from "../model/visible.ts";
import { count, moment } from "../model/words.ts";
import { Button, Note, Problem, Section } from "../parts/controls.tsx";
import { Sheet } from "../parts/forms.tsx";
import { useTask } from "../parts/hooks.ts";
import { Icon, Shape } from "../parts/icon.tsx";
import { me } from "../shell/scope.ts";
import { device, memberName, say } from "../shell/state.ts";
import type { Grant } from "../wire/index.ts";
import { ExpiringLinks, HostWarnings } from "./concerns.tsx";
import { failureWords, Mend } from "./delivery.tsx";
import { type DeviceGrant, GrantPicker, InviteSheet } from "./invite.tsx";
import { People } from "./people.tsx";
import { ReplaceRecoveryKey } from "./recovery-key.tsx";
import "../shell/later-styles.ts";

interface Entry {
  id: string;
  kind: "device" | "host" | "invite";
  detail: string;
  online?: boolean;
  grant?: Grant;
}

function pagedWords(id: string): string {
  const delivery = device().status === "live" ? device().deliveries.get(id) : undefined;
  if (!delivery) return "";
  if (isFailing(delivery)) return " · not reached by pages";
  return delivery.type === "off" ? " · notifications off" : " · paged";
}

/** What is amiss with a member, in full. */
function Ailment({ id }: { id: string }): JSX.Element | null {
  const self = device();
  const host = self.fleet.hosts.get(id);
  const delivery = self.deliveries.get(id);
  if (host && host.warnings.length > 0) return <HostWarnings host={host} />;
  if (self.status !== "live" || !isFailing(delivery)) return null;
  return (
    <Note icon="bell" tone="warn">
      <b>Pages do not reach {memberName(id)}.</b> {failureWords(delivery)}{" "}
      {id === self.id ? <Mend /> : "Open Beckon there and subscribe anew."}
    </Note>
  );
}

function isOutdated(id: string): boolean {
  const { roster, hosts } = device().fleet;
  const host = hosts.get(id);
  return host !== undefined && isBehind(host, roster);
}

function Outdated({ all }: { all: Entry[] }): JSX.Element | null {
  const many = all.filter(({ id }) => isOutdated(id)).length;
  if (many === 0) return null;
  return (
    <Note>
      <b>{count(many, "host is", "hosts are")} behind the published build.</b> Run{" "}
      <code>agent-bridge upgrade</code> there.
    </Note>
  );
}

function entries(): Entry[] {
  const { roster, hosts } = device().fleet;
  const members = [...roster.joined].filter(([id]) => !roster.removed.has(id));
  const hostIds = new Set([
    ...members.filter(([, { grant }]) => grant.type === "host").map(([id]) => id),
    ...[...hosts.values()].filter(({ view }) => !view.left).map(({ id }) => id),
  ]);
  const now = device().now();
  return [
    ...members
      .filter(([, { grant }]) => grant.type === "device")
      .map(
        ([id, { grant, joined }]): Entry => ({
          id,
          kind: "device",
          grant,
          detail: `${grantWords(grant)} · joined ${moment(joined)}${pagedWords(id)}`,
        }),
      ),
    ...[...hostIds].map((id): Entry => {
      const view = hosts.get(id)?.view;
      const contact =
        !view || (!view.online && !hosts.get(id)?.head)
          ? "Not heard from"
          : view.online && device().status !== "live"
            ? "Connected when last heard"
            : `${view.online ? "Connected" : "Out of contact"} since ${moment(view.since)}`;
      return {
        id,
        kind: "host",
        online: view?.online && device().status === "live",
        detail: contact + (view?.pass ? " · sandbox" : "") + (isOutdated(id) ? " · needs an upgrade" : ""),
      };
    }),
    // An expired reusable invite still vouches for the sandboxes that it let in.
    ...[...roster.invites]
      .filter(
        ([, invite]) => admits(invite, now) || (invite.grant.type === "hosts" && invite.state === "open"),
      )
      .map(([id, { grant, expires }]): Entry => {
        const until = Number.isNaN(new Date(expires).getTime())
          ? "never expires"
          : `${expires < now ? "expired" : "expires"} ${moment(expires)}`;
        return { id, kind: "invite", grant, detail: `${grantWords(grant)} · ${until}` };
      }),
  ];
}

/** Hosts that have not signed a roster with the latest removal of a reader in it. */
function unconfirmed(all: Entry[]): string[] {
  const { roster, hosts } = device().fleet;
  const behind = ({ id, kind }: Entry) => {
    const head = hosts.get(id)?.head;
    return kind === "host" && (!head || head.len < roster.removedAt || roster.standing(head) === "forked");
  };
  return roster.removedAt ? all.filter(behind).map(({ id }) => memberName(id)) : [];
}

/** The host invites that still admit, of those whose maker passes this test. Its device invites end with it. */
function hostInvitesBy(isMaker: (id: string) => boolean): string[] {
  const self = device();
  return [...self.fleet.roster.invites]
    .filter(
      ([, invite]) => invite.grant.type !== "device" && admits(invite, self.now()) && isMaker(invite.by),
    )
    .map(([id]) => id);
}

const quoted = (ids: string[]): string => ids.map((id) => `“${memberName(id)}”`).join(", ");

function LeftOpen(): JSX.Element | null {
  const { roster } = device().fleet;
  const isForItsMaker = (id: string) => {
    const maker = roster.invites.get(id)?.by ?? "";
    return roster.mayAnswer(maker) && roster.personOf(id) && roster.personOf(id) === roster.personOf(maker);
  };
  const open = hostInvitesBy((id) => !roster.isOwner(id)).filter((id) => !isForItsMaker(id));
  if (open.length === 0) return null;
  return (
    <Note tone="warn">
      <b>Still open, and made by a former owner or recovery key: {quoted(open)}.</b> Whoever kept such a link
      can add hosts, until an owner revokes it under Open invites.
    </Note>
  );
}

function whoseWords(id: string, kind: Entry["kind"]): string {
  const { fleet } = device();
  const holder = fleet.holderOf(id);
  if (holder) return `${visible(fleet.personName(holder))}'s · `;
  return kind === "host" && fleet.roster.people.size > 0 ? "The team's · " : "";
}

const isOwnLink = (id: string): boolean =>
  isOwnBusiness(device().fleet.roster, device().id, { type: "remove", id, rotation: null });

export function Screen(): JSX.Element {
  const owner = isOwner(device().grant);
  const [inviting, setInviting] = useState<"device" | "host">();
  const [chosen, setChosen] = useState<string>();
  const [isReplacing, setReplacing] = useState(false);
  const all = entries();
  const [behind, entry] = [unconfirmed(all), all.find(({ id }) => id === chosen)];
  const list = (kind: Entry["kind"]) => (
    <ul class="panel rows">
      {all
        .filter((one) => one.kind === kind)
        .map(({ id, detail, online }) => (
          <li key={id} class="row beside">
            {kind === "host" && <Shape look={online ? "online" : "away"} />}
            <span class="row-text">
              <b>{memberName(id)}</b>
              <span class="faint">
                {whoseWords(id, kind)}
                {detail}
              </span>
            </span>
            {(owner || isOwnLink(id)) && (
              <button
                type="button"
                class="button quiet"
                aria-label={`Manage ${memberName(id)}`}
                onClick={() => setChosen(id)}
              >
                Manage
              </button>
            )}
          </li>
        ))}
      {!all.some((one) => one.kind === kind) && <li class="row faint">None yet.</li>}
    </ul>
  );
  const add = (kind: "device" | "host") =>
    (owner || (me.value && (kind === "device" || mayAnswer(device().grant)))) && (
      <Button kind="quiet" disabled={device().away} onClick={() => setInviting(kind)}>
        <Icon name="plus" /> {owner ? "Invite a" : "Add my"} {kind}
      </Button>
    );
  return (
    <div class="page">
      <h1>Members</h1>
      {behind.length > 0 && (
        <Note tone="warn">
          <b>Yet to confirm the last removal: {behind.join(", ")}.</b> Until a host does, it still seals to
          the old key. It confirms when it next connects.
        </Note>
      )}
      {all.map(({ id }) => (
        <Ailment key={id} id={id} />
      ))}
      <Outdated all={all} />
      <LeftOpen />
      <ExpiringLinks />
      <Section title="Devices" aside={add("device")}>
        {list("device")}
      </Section>
      <Section title="Hosts" aside={add("host")}>
        {list("host")}
      </Section>
      {all.some(({ kind }) => kind === "invite") && <Section title="Open invites">{list("invite")}</Section>}
      <People />
      {!owner && <p class="empty">Only an owner can invite {me.value && "others, "}or remove.</p>}
      {owner && (
        <Button kind="quiet" disabled={device().away} onClick={() => setReplacing(true)}>
          Replace the recovery key
        </Button>
      )}
      {isReplacing && <ReplaceRecoveryKey onClose={() => setReplacing(false)} />}
      {inviting && <InviteSheet kind={inviting} onClose={() => setInviting(undefined)} />}
      {entry && <Manage entry={entry} onClose={() => setChosen(undefined)} />}
    </div>
  );
}

function consequence({ id, kind, grant }: Entry): string {
  if (id === device().id)
    return "This device will be locked out. Only another owner or the recovery key can let it back in.";
  if (kind === "device")
    return "It is cut off at once, and the fleet's keys are replaced. It keeps what it has already read.";
  const { roster, hosts } = device().fleet;
  const link = hosts.get(id)?.invite;
  const invite = link && roster.invites.get(link);
  if (link && invite && admits(invite, device().now()))
    return `Its runs leave the list, locked ones too, but it can join again with the same link. To keep it out, revoke the invite ${quoted([link])}.`;
  if (kind === "host")
    return "Its runs leave the list, locked ones too, and it needs a new link to come back.";
  return grant?.type === "hosts"
    ? "The link stops working, and every sandbox that joined with it is removed with its runs, locked ones too."
    : "The link stops working.";
}

function Manage({ entry, onClose }: { entry: Entry; onClose(): void }): JSX.Element {
  const { id, kind } = entry;
  const [grant, setGrant] = useState(kind === "device" ? (entry.grant as DeviceGrant) : undefined);
  const [sure, setSure] = useState(false);
  const task = useTask();
  const { roster } = device().fleet;
  const added = [...roster.joined.keys()].filter((other) => {
    const member = roster.member(other);
    return member?.grant.type === "device" && roster.invites.get(member.invite)?.by === id;
  });
  const leftOpen = sure || (grant && !isOwner(grant)) ? hostInvitesBy((maker) => maker === id) : [];
  const [name, verb] = [visible(device().fleet.nameOf(id)), kind === "invite" ? "Revoke" : "Remove"];
  const finish = (work: () => Promise<void>, said: string) =>
    task.run(async () => {
      await work();
      say(said);
      onClose();
    });
  return (
    <Sheet title={name} onClose={onClose}>
      <p class="caption">
        {entry.detail}
        <br />
        Id {id}
      </p>
      {grant && !sure && (
        <>
          <GrantPicker grant={grant} onChange={setGrant} />
          {id === device().id && !isOwner(grant) && (
            <Note tone="warn">
              Only another owner or the recovery key can make this device an owner again.
            </Note>
          )}
          <Button
            kind="primary"
            disabled={task.busy || (entry.grant && grantWords(grant) === grantWords(entry.grant))}
            onClick={() =>
              finish(() => setRole(device(), id, grant.role, grant.steer), `Saved the role of ${name}.`)
            }
          >
            Save
          </Button>
        </>
      )}
      {sure && <Note tone="warn">{consequence(entry)}</Note>}
      {sure && added.length > 0 && (
        <Note tone="warn">The devices that it invited stay until you remove them: {quoted(added)}.</Note>
      )}
      {leftOpen.length > 0 && (
        <Note tone="warn">
          The host invites that it made stay open until you revoke them: {quoted(leftOpen)}.
        </Note>
      )}
      <Problem text={task.error} />
      {sure && (
        <Button
          kind="danger"
          disabled={task.busy}
          onClick={() => finish(() => remove(device(), id), `${verb}d ${name}.`)}
        >
          Yes, {verb.toLowerCase()} it
        </Button>
      )}
      {/* The way back takes this button's place, so that a double tap removes nothing. */}
      <Button
        kind={sure ? "plain" : "danger"}
        harmless={sure}
        disabled={task.busy}
        onClick={() => setSure(!sure)}
      >
        {sure ? "Keep it" : verb}
      </Button>
    </Sheet>
  );
}
