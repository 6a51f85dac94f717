// Making a standing approval, from a card or from the report.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { approve, hostsLike, termsFor, type Where } from "../client/approvals.ts";
import { visible } from "../model/visible.ts";
import { count } from "../model/words.ts";
import { Button, Note, Problem } from "../parts/controls.tsx";
import { Facts } from "../parts/facts.tsx";
import { Sheet } from "../parts/forms.tsx";
import { useTask } from "../parts/hooks.ts";
import { Exact } from "../parts/text.tsx";
import { complain, device, say } from "../shell/state.ts";
import { MAX_APPROVAL_MS, type MemberId, type Terms } from "../wire/index.ts";

const LIVES: [string, number][] = [
  ["an hour", 60 * 60_000],
  ["a day", MAX_APPROVAL_MS],
];
const HOSTS_NAMED = 6;

interface Props {
  host: MemberId;
  where: Where;
  asked: { ask: string; masked: boolean };
}

export function OfferApproval({ host, where, asked }: Props): JSX.Element | null {
  // What was offered stays as it was shown, whatever becomes of its card.
  const [offered, setOffered] = useState<{ terms: Terms; hosts: MemberId[] }>();
  const terms = termsFor(device(), host, where, asked);
  if (!terms) return null;
  return (
    <>
      <Button kind="quiet" harmless onClick={() => setOffered({ terms, hosts: hostsLike(device(), host) })}>
        Stop asking…
      </Button>
      {offered && <Offer {...offered} onClose={() => setOffered(undefined)} />}
    </>
  );
}

export function hostsWords(hosts: MemberId[]): string {
  const named = hosts.slice(0, HOSTS_NAMED).map((id) => device().fleet.nameOf(id));
  return (
    named.join(", ") +
    (hosts.length > HOSTS_NAMED ? ` and ${count(hosts.length - HOSTS_NAMED, "other")}` : "")
  );
}

function Offer({ terms, hosts, onClose }: { terms: Terms; hosts: MemberId[]; onClose(): void }): JSX.Element {
  const task = useTask();
  const make = async (life: string, ms: number) => {
    // Its card may have gone by the time of an error.
    await approve(device(), terms, hosts, ms).catch((error) => {
      complain(error);
      throw error;
    });
    say(`Allowed for ${life} in ${visible(terms.project)}. Revoke it under Standing approvals.`);
    onClose();
  };
  return (
    <Sheet title="Standing approval" onClose={onClose}>
      <p>Allow exactly this command, for any agent, with nobody asked:</p>
      <Exact text={terms.command} />
      <Facts facts={{ "In this folder of": terms.project, "On the hosts": hostsWords(hosts) }} />
      <Note tone="warn">
        A command such as <code>npm test</code> runs whatever the project holds at that time, which an agent
        may have changed.
      </Note>
      <Problem text={task.error} />
      <div class="stack">
        {LIVES.map(([life, ms]) => (
          <Button key={life} disabled={task.busy} onClick={() => task.run(() => make(life, ms))}>
            Allow for {life}
          </Button>
        ))}
      </div>
    </Sheet>
  );
}
