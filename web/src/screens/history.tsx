// The audit record: who allowed what, where and when.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { type Batch, type Checked, fetchRecords } from "../client/audit.ts";
import { parseAsk } from "../client/kinds.ts";
import { dayStart, PROOFS, particulars, REPORT_DAYS, toCsv, toJson } from "../model/report.ts";
import { visible } from "../model/visible.ts";
import { count, duration, moment } from "../model/words.ts";
import { Button, Note, Problem, Section, Segments, Sheet } from "../parts/controls.tsx";
import { useTask } from "../parts/hooks.ts";
import { Exact, Facts, spelled } from "../parts/text.tsx";
import { OutcomeLine } from "../request/card.tsx";
import { AskView } from "../request/input.tsx";
import { Questions, repliesOf } from "../request/questions.tsx";
import { device } from "../shell/state.ts";
import { ReportView } from "./report.tsx";

const ROWS_AT_ONCE = 50;
/** What a phone can check and hold at once. */
const MAX_RECORDS = 50_000;
/** A record is stored a moment after its card says so. Each further look waits twice as long. */
const FIRST_LOOK_MS = 500;

const keyOf = ({ host, request }: Pick<Checked, "host" | "request">): string => `${host}/${request}`;

/** The request that the cards say was settled last, if its record is not among these. */
function lacking(records: Checked[]): string | undefined {
  let last: { at: number; key: string } | undefined;
  for (const { host, card } of device().fleet.runs.values())
    for (const { request, at } of card.settled)
      if (at > (last?.at ?? 0)) last = { at, key: keyOf({ host, request }) };
  return records.some((record) => keyOf(record) === last?.key) ? undefined : last?.key;
}

/** Reads on from `known` until `enough`, or the end. */
async function readOn(known: Batch | undefined, enough: (records: Checked[]) => boolean): Promise<Batch> {
  const all: Batch = { rejected: 0, before: null, ...known, records: [...(known?.records ?? [])] };
  const seen = new Set(all.records.map(keyOf));
  for (
    let first = !known;
    first || (all.before && !enough(all.records) && seen.size < MAX_RECORDS);
    first = false
  ) {
    const { records, rejected, before } = await fetchRecords(device(), all.before);
    const fresh = records.filter((record) => !seen.has(keyOf(record)) && seen.add(keyOf(record)));
    all.records.push(...fresh);
    all.rejected += rejected;
    all.before = before === all.before ? null : before;
  }
  return all;
}

function download(name: string, type: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function Screen(): JSX.Element {
  const { status, away, fleet } = device();
  const [view, setView] = useState<"audit" | "report">("audit");
  const [batch, setBatch] = useState<Batch>();
  const [limit, setLimit] = useState(ROWS_AT_ONCE);
  const [opened, setOpened] = useState<Checked>();
  const task = useTask();
  const enough = (records: Checked[]) =>
    view === "audit"
      ? records.length > limit
      : (records.at(-1)?.at ?? Number.POSITIVE_INFINITY) < dayStart(Date.now(), REPORT_DAYS - 1);
  const short =
    !batch || (batch.before !== null && !enough(batch.records) && batch.records.length < MAX_RECORDS);
  useEffect(() => {
    if (short && status === "live") task.run(async () => setBatch(await readOn(batch, enough)));
  }, [short, view, status, batch]);
  const news = view === "audit" && status === "live" && batch && !short && lacking(batch.records);
  useEffect(() => {
    if (!news) return;
    let [timer, wanted] = [0, true];
    const lookIn = (ms: number) => {
      timer = window.setTimeout(async () => {
        const fresh = await readOn(undefined, enough).catch(() => undefined);
        if (!wanted) return;
        if (fresh) setBatch(fresh);
        lookIn(2 * ms);
      }, ms);
    };
    lookIn(FIRST_LOOK_MS);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [news, limit]);
  const save = (kind: "json" | "csv") =>
    task.run(async () => {
      const all = await readOn(batch, () => false);
      const text = (kind === "csv" ? toCsv : toJson)(all.records, (id) => fleet.nameOf(id));
      download(`beckon-audit.${kind}`, kind === "csv" ? "text/csv" : "application/json", text);
      setBatch(all);
    });
  const records = batch?.records ?? [];
  const unread =
    away || task.error ? "The history is kept on the relay, which is out of reach." : "Checking signatures…";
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
      {!!batch?.rejected && (
        <Note tone="bad">
          {count(batch.rejected, "record")} failed the signature check, and{" "}
          {batch.rejected === 1 ? "is" : "are"} left out.
        </Note>
      )}
      {batch?.before && records.length >= MAX_RECORDS && (
        <Note>Only the newest {count(records.length, "record")} are read here.</Note>
      )}
      {records.length === 0 ? (
        <p class="panel empty">
          {batch ? "Nothing is settled yet. Every answer will be listed here, with who gave it." : unread}
        </p>
      ) : view === "report" ? (
        short ? (
          <p class="panel empty">{unread}</p>
        ) : (
          <ReportView records={records} />
        )
      ) : (
        <Section title="Newest first" aside={<div class="links">{exports}</div>}>
          <div class="stack">
            <ul class="panel rows">
              {records
                .toSorted((a, b) => b.at - a.at)
                .slice(0, limit)
                .map((record) => (
                  <Row key={record.signed.record} record={record} onOpen={() => setOpened(record)} />
                ))}
            </ul>
            {records.length > limit && (
              <Button onClick={() => setLimit(limit + ROWS_AT_ONCE)}>Show older</Button>
            )}
          </div>
        </Section>
      )}
      {opened && <Details record={opened} onClose={() => setOpened(undefined)} />}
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
        <OutcomeLine outcome={audit.outcome} ask={audit.ask} />
        <span class="run-line faint">
          {visible([audit.name, audit.project, hostName].filter(Boolean).join(" · "))}
        </span>
        {proof === "disputed" && <b class="failed">{PROOFS.disputed}</b>}
      </button>
    </li>
  );
}

function Details({
  record: { audit, at, hostName, proof },
  onClose,
}: {
  record: Checked;
  onClose(): void;
}): JSX.Element {
  const ask = parseAsk(audit.ask);
  const choice = audit.outcome.type === "answered" ? audit.outcome.choice : undefined;
  const { reason, answer, rule, mode } = particulars(audit);
  const facts = {
    Reason: reason,
    Answer: answer,
    Rule: rule,
    Mode: mode,
    Run: audit.name,
    Project: audit.project,
    Host: hostName,
    Settled: moment(at),
    Waited: duration(at - audit.since),
    "Checked here": proof !== "disputed" && PROOFS[proof],
  };
  return (
    <Sheet title="Audit record" onClose={onClose}>
      <OutcomeLine outcome={audit.outcome} ask={audit.ask} />
      {proof === "disputed" && <Note tone="bad">{PROOFS.disputed}.</Note>}
      {ask?.type === "permission" && <p class="wants">{spelled(ask.tool)}</p>}
      {ask ? <AskView ask={ask} /> : <Exact text={audit.ask} />}
      {ask?.type === "questions" && (
        <Questions
          questions={ask.questions}
          replies={repliesOf(ask.questions, choice)}
          onChange={() => {}}
          readOnly
        />
      )}
      {audit.masked && <p class="caption">A secret in this was hidden before it was recorded.</p>}
      <Facts facts={facts} />
    </Sheet>
  );
}
