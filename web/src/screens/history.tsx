// The audit record: who allowed what, where and when.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { parseAsk } from "../client/ask.ts";
import type { Checked } from "../client/audit.ts";
import { sequelWords } from "../model/outcome.ts";
import {
  dayStart,
  exactDuration,
  PROOFS,
  particulars,
  REPORT_DAYS,
  settlementOf,
  toCsv,
  toJson,
} from "../model/report.ts";
import { visible } from "../model/visible.ts";
import { count, moment } from "../model/words.ts";
import { newLog, useAuditLog } from "../parts/audit-log.ts";
import { Button, Note, Problem, Section, Segments } from "../parts/controls.tsx";
import { Facts } from "../parts/facts.tsx";
import { Sheet } from "../parts/forms.tsx";
import { useTask } from "../parts/hooks.ts";
import { OutcomeLine } from "../parts/outcome.tsx";
import { Exact, spelled } from "../parts/text.tsx";
import { kindOf } from "../request/kinds.ts";
import { device, say } from "../shell/state.ts";
import { ReportView } from "./report.tsx";
import "../shell/later-styles.ts";

const ROWS_AT_ONCE = 50;

/** Reads the whole record afresh, whatever the screen holds. */
async function exportAll(kind: "json" | "csv", onProgress: (read: number) => void): Promise<void> {
  const log = newLog();
  await log.readOlder(() => {
    onProgress(log.size);
    return false;
  });
  await log.readNewer();
  const nameOf = (id: string) => device().fleet.nameOf(id);
  const pieces =
    kind === "csv"
      ? toCsv(log.records, nameOf)
      : toJson(log.records, nameOf, log.rejected, device().fleet.roster.entries);
  const href = URL.createObjectURL(
    new Blob(pieces, { type: kind === "csv" ? "text/csv" : "application/json" }),
  );
  Object.assign(document.createElement("a"), { href, download: `beckon-audit.${kind}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  if (log.rejected > 0) say(rejectedWords(log.rejected));
}

const rejectedWords = (many: number): string =>
  `${count(many, "record")} failed the signature check or cannot be read, and ${many === 1 ? "is" : "are"} left out.`;

export function Screen(): JSX.Element {
  const [view, setView] = useState<"audit" | "report">("audit");
  const [limit, setLimit] = useState(ROWS_AT_ONCE);
  const [openedId, setOpenedId] = useState<string>();
  const [exported, setExported] = useState(0);
  const task = useTask();
  const reportStart = dayStart(Date.now(), REPORT_DAYS - 1);
  const { log, problem } = useAuditLog(
    (read) => (view === "audit" ? read.size > limit : read.reaches(reportStart)),
    `${view} ${limit}`,
  );
  const save = (kind: "json" | "csv") =>
    task.run(() => exportAll(kind, setExported).finally(() => setExported(0)));
  const { records } = log;
  const opened = records.find(({ signed }) => signed.record === openedId);
  const unread =
    device().away || problem
      ? "The history is kept on the relay, which is out of reach."
      : "Checking signatures…";
  const exports = (["csv", "json"] as const).map((kind) => (
    <Button key={kind} kind="quiet" disabled={task.busy} onClick={() => save(kind)}>
      Export {kind.toUpperCase()}
    </Button>
  ));
  return (
    <div class="page">
      <div class="spread">
        <h1>History</h1>
        <Segments
          label="View"
          options={[
            ["audit", "Audit"],
            ["report", "Report"],
          ]}
          value={view}
          onChange={setView}
        />
      </div>
      <Problem text={task.error} />
      {problem && <Note tone="warn">This may not be all. {visible(problem)}</Note>}
      {log.rejected > 0 && <Note tone="bad">{rejectedWords(log.rejected)}</Note>}
      {exported > 0 && <Note icon="history">Exporting: {count(exported, "record")} checked so far…</Note>}
      {records.length === 0 ? (
        <p class="panel empty">
          {log.reaches()
            ? "Nothing is settled yet. Every answer will be listed here, with who gave it."
            : unread}
        </p>
      ) : view === "report" ? (
        !log.reaches(reportStart) ? (
          <p class="panel empty">{unread}</p>
        ) : (
          <ReportView records={records} />
        )
      ) : (
        <Section title="Newest first" aside={<div class="links">{exports}</div>}>
          <div class="stack">
            <ul class="panel rows">
              {records.slice(0, limit).map((record) => (
                <Row
                  key={record.signed.record}
                  record={record}
                  onOpen={() => setOpenedId(record.signed.record)}
                />
              ))}
            </ul>
            {records.length > limit && (
              <Button harmless onClick={() => setLimit(limit + ROWS_AT_ONCE)}>
                Show older
              </Button>
            )}
          </div>
        </Section>
      )}
      {device().fleet.roster.approvals.size > 0 && (
        <a class="button plain" href="#/approvals">
          Standing approvals
        </a>
      )}
      {opened && <Details record={opened} onClose={() => setOpenedId(undefined)} />}
    </div>
  );
}

function Row({
  record: { audit, at, hostName, proof },
  onOpen,
}: {
  record: Checked;
  onOpen(): void;
}): JSX.Element {
  return (
    <li>
      <button type="button" class="row" onClick={onOpen}>
        <span class="spread">
          <span class="run-name">{visible(audit.title)}</span>
          <span class="age">{moment(at)}</span>
        </span>
        <OutcomeLine settled={settlementOf(audit)} />
        <span class="run-line faint">
          {visible([audit.name, audit.project, hostName].filter(Boolean).join(" · "))}
        </span>
        {proof === "disputed" && <b class="failed">{PROOFS.disputed}</b>}
      </button>
    </li>
  );
}

function Details({
  record: { audit, at, hostName, hostPerson, proof, sequels },
  onClose,
}: {
  record: Checked;
  onClose(): void;
}): JSX.Element {
  const ask = parseAsk(audit.ask);
  const kind = ask && kindOf(ask);
  const choice = audit.outcome.type === "answered" ? audit.outcome.choice : undefined;
  const { reason, answer, rule, mode } = particulars(audit);
  const facts = {
    [kind?.answering?.reasonName ?? "Reason"]: reason,
    Answer: answer,
    Rule: rule,
    Mode: mode,
    "What the agent did": sequelWords(settlementOf(audit)),
    "Added by the host": sequels?.map((sequel) => moment(sequel.at)).join(", "),
    Run: audit.name,
    Project: audit.project,
    Host: hostName,
    "Whose host": hostPerson,
    Settled: moment(at),
    Waited: exactDuration(at - audit.since),
    "Checked here": proof !== "disputed" && PROOFS[proof],
  };
  return (
    <Sheet title="Audit record" onClose={onClose}>
      <OutcomeLine settled={settlementOf(audit)} />
      {proof === "disputed" && <Note tone="bad">{PROOFS.disputed}.</Note>}
      {ask && kind?.tool && <p class="wants">{spelled(kind.tool(ask))}</p>}
      {ask ? kind?.View && <kind.View ask={ask} /> : <Exact text={audit.ask} />}
      {ask && kind?.Form && <kind.Form ask={ask} choice={choice} />}
      {audit.masked && <p class="caption">A secret in this was hidden before it was recorded.</p>}
      <Facts facts={facts} />
    </Sheet>
  );
}
