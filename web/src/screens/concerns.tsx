// Under the queue: each thing that Beckon cannot see or deliver, with what to do about it.
import type { JSX } from "preact";
import type { Host } from "../client/fleet.ts";
import { isOwner } from "../client/roster.ts";
import { isExpiring } from "../model/expiry.ts";
import { count, moment } from "../model/words.ts";
import { Button, Note, withCode } from "../parts/controls.tsx";
import { useModule } from "../parts/hooks.ts";
import { outlook } from "../shell/scope.ts";
import { device, dismiss, memberName, preferences } from "../shell/state.ts";

/** A network that fails takes many hosts with it, and Members lists them all. */
const HOSTS_SHOWN = 3;

const loadDelivery = () => import("./delivery.tsx");

export function Concerns(): JSX.Element | null {
  const delivery = useModule(loadDelivery);
  if (device().status !== "live") return null;
  const { away, ailing, unheard, unreadable } = outlook.value;
  const hidden = Math.max(0, away.length - HOSTS_SHOWN) + Math.max(0, ailing.length - HOSTS_SHOWN);
  return (
    <>
      {delivery && <delivery.PagingAdvice />}
      {away.slice(0, HOSTS_SHOWN).map(({ host, wasBusy }) => (
        <Away key={host.id} host={host} wasBusy={wasBusy} />
      ))}
      {ailing.slice(0, HOSTS_SHOWN).map((host) => (
        <HostWarnings key={host.id} host={host} />
      ))}
      {hidden > 0 && (
        <a class="button plain" href="#/members">
          {count(hidden, "more host")} under Members
        </a>
      )}
      {unreadable.length > 0 && (
        <Note tone="warn">
          <b>{count(unreadable.length, "run")} cannot be read here.</b> Close the app and open it again to
          update it, or look at the terminal.
        </Note>
      )}
      {unheard.length > 0 && (
        <Note icon="away" tone="warn">
          <b>Not heard from: {unheard.map(memberName).join(", ")}.</b> Run <code>agent-bridge doctor</code>{" "}
          there.
        </Note>
      )}
      <ExpiringLinks />
    </>
  );
}

function Away({ host, wasBusy }: { host: Host; wasBusy: boolean }): JSX.Element {
  return (
    <Note icon="away" tone="warn">
      <b>
        {memberName(host.id)} is out of contact since {moment(host.view.since)}
        {wasBusy && ", with work in progress"}.
      </b>{" "}
      {withCode(
        host.invite
          ? "Look at that sandbox's job: it may have been killed."
          : "Wake it, or run `agent-bridge doctor` there. If it is gone for good, an owner can remove it under Members.",
      )}
    </Note>
  );
}

export function HostWarnings({ host }: { host: Host }): JSX.Element {
  return (
    <Note tone="warn">
      <b>{memberName(host.id)} warns:</b>
      {host.warnings.map((warning) => (
        <p key={warning}>{withCode(warning)}</p>
      ))}
    </Note>
  );
}

export function ExpiringLinks(): JSX.Element | null {
  const self = device();
  const { dismissed, usedLinks } = preferences.value;
  if (!isOwner(self.grant)) return null;
  const expiring = [...self.fleet.roster.invites].filter(
    ([id, invite]) => !dismissed.includes(id) && isExpiring(invite, usedLinks.includes(id), self.now()),
  );
  return (
    <>
      {expiring.map(([id, { expires }]) => (
        <Note key={id} icon="history" tone="warn">
          <b>
            The host link “{memberName(id)}” {expires < self.now() ? "expired" : "expires"} {moment(expires)}.
          </b>{" "}
          After that, new sandboxes cannot join, and page nobody. Make a new link under Members, and put it in
          their <code>BECKON_JOIN</code>.<Button onClick={() => dismiss(id)}>Dismiss</Button>
        </Note>
      ))}
    </>
  );
}
