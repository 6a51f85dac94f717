// Standing approvals, each with its uses.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Checked } from "../client/audit.ts";
import { writeEntry } from "../client/enrol.ts";
import { type Approval, isInForce } from "../client/people.ts";
import { hostsWords } from "../inbox/offer.tsx";
import { visible } from "../model/visible.ts";
import { count, moment } from "../model/words.ts";
import { useAuditLog } from "../parts/audit-log.ts";
import { Button, Note, Problem, Section } from "../parts/controls.tsx";
import { Facts } from "../parts/facts.tsx";
import { useTask } from "../parts/hooks.ts";
import { Icon } from "../parts/icon.tsx";
import { Exact } from "../parts/text.tsx";
import { clock, device } from "../shell/state.ts";
import { type Digest, MAX_APPROVAL_MS, type Terms } from "../wire/index.ts";
import { TERMS } from "../wire/records.ts";
import "../shell/later-styles.ts";

const USES_SHOWN = 50;

export function Screen(): JSX.Element {
  const { roster } = device().fleet;
  const now = clock.value;
  const recent = [...roster.approvals].filter(([, { until }]) => now < until + MAX_APPROVAL_MS).reverse();
  const earliest = Math.min(...recent.map(([, { made }]) => made));
  const { log, problem } = useAuditLog((read) => read.reaches(earliest), earliest);
  const list = (title: string, holds: boolean) => {
    const shown = recent.filter(([, approval]) => isInForce(approval, now) === holds);
    const usesOf = (id: Digest) =>
      log.reaches(earliest)
        ? log.records.filter(
            ({ audit: { outcome } }) => outcome.type === "standing" && outcome.approval === id,
          )
        : undefined;
    return (
      shown.length > 0 && (
        <Section title={title}>
          <div class="stack">
            {shown.map(([id, approval]) => (
              <One key={id} {...{ id, approval, holds }} uses={usesOf(id)} />
            ))}
          </div>
        </Section>
      )
    );
  };
  return (
    <div class="page">
      <a class="button quiet back" href="#/">
        <Icon name="back" /> Fleet
      </a>
      <h1>Standing approvals</h1>
      {problem && <Note tone="warn">These may not be all their uses. {visible(problem)}</Note>}
      {list("In force", true) || (
        <p class="panel empty">None is in force. To make one, tap “Stop asking…” on a command's card.</p>
      )}
      {list("Lately ended", false)}
    </div>
  );
}

interface Props {
  id: Digest;
  approval: Approval;
  holds: boolean;
  /** Absent until the record has been read that far back. */
  uses?: Checked[];
}

function One({ id, approval, holds, uses }: Props): JSX.Element {
  const self = device();
  const { by, until, revoked, hosts } = approval;
  const [terms, setTerms] = useState<Terms | null>();
  useEffect(
    () => void self.fleet.reader.open(TERMS, approval.terms, by).then(setTerms, () => setTerms(null)),
    [id],
  );
  const task = useTask();
  const facts = {
    Project: terms?.project,
    Hosts: hostsWords(hosts),
    "Given by": self.fleet.whoIs(by, approval.made),
    [revoked ? "Revoked" : "Until"]: moment(revoked ?? until),
  };
  return (
    <div class="panel padded stack">
      {terms && <Exact text={terms.command} />}
      {terms === null && <Note tone="warn">This device cannot read what it allows.</Note>}
      <Facts facts={facts} />
      {uses?.length === 0 && <p class="caption">Not used</p>}
      {uses && uses.length > 0 && (
        <details>
          <summary>Used {count(uses.length, "time")}</summary>
          <ol class="timeline">
            {uses.slice(0, USES_SHOWN).map(({ request, at, audit, hostName }) => (
              <li key={request}>
                <span class="age">{moment(at)}</span>
                <span>{visible(`${audit.name} · ${hostName}`)}</span>
              </li>
            ))}
          </ol>
        </details>
      )}
      <Problem text={task.error} />
      {holds && self.fleet.roster.mayAnswer(self.id) && (
        <Button
          kind="danger"
          about={id}
          disabled={task.busy}
          onClick={() => task.run(() => writeEntry(self, { type: "revoke", approval: id }))}
        >
          Revoke
        </Button>
      )}
    </div>
  );
}
