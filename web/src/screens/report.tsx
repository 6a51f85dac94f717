// Time lost waiting, and what is asked most.

import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { termsFor } from "../client/approvals.ts";
import type { Checked } from "../client/audit.ts";
import { OfferApproval } from "../inbox/offer.tsx";
import { exactDuration, REPORT_DAYS, report } from "../model/report.ts";
import { visible } from "../model/visible.ts";
import { count } from "../model/words.ts";
import { Button, Section } from "../parts/controls.tsx";
import { device } from "../shell/state.ts";

const ROWS_AT_ONCE = 10;

const dayName = (start = 0): string =>
  new Date(start).toLocaleDateString(undefined, { day: "numeric", month: "short" });

export function ReportView({ records }: { records: Checked[] }): JSX.Element {
  const { days, projects, prompts, holders, answerers, asked, totalMs, medianMs } = useMemo(
    () => report(records, Date.now()),
    [records],
  );
  const most = Math.max(1, ...days.map(({ ms }) => ms));
  const words = ({ start, ms }: { start: number; ms: number }) => `${dayName(start)}: ${exactDuration(ms)}`;
  // The same may have been asked in several projects, so the offer is for the latest that this device can approve.
  const offer = (title: string) => {
    const isOpenToIt = ({ host, audit }: Checked) =>
      audit.title === title && termsFor(device(), host, audit, audit);
    const record = records.find(isOpenToIt);
    return record && <OfferApproval host={record.host} where={record.audit} asked={record.audit} />;
  };
  if (asked === 0)
    return <p class="panel empty">Nobody was asked anything in the last {REPORT_DAYS} days.</p>;
  return (
    <>
      <Section title={`Time lost waiting, last ${REPORT_DAYS} days`}>
        <div class="panel padded stack">
          <dl class="figures">
            <div>
              <dt>In all</dt>
              <dd>{exactDuration(totalMs)}</dd>
            </div>
            <div>
              <dt>Median wait</dt>
              <dd>{exactDuration(medianMs)}</dd>
            </div>
            <div>
              <dt>Requests</dt>
              <dd>{asked}</dd>
            </div>
          </dl>
          <div class="chart" role="img" aria-label={`By day. ${days.map(words).join(", ")}`}>
            {days.map((day) => (
              <i
                key={day.start}
                title={words(day)}
                class={day.ms ? "" : "none"}
                style={{ height: `${(day.ms / most) * 100}%` }}
              />
            ))}
          </div>
          <p class="caption spread">
            <span>{dayName(days[0]?.start)}</span>
            <span>Worst day: {exactDuration(most)}</span>
            <span>Today</span>
          </p>
        </div>
      </Section>
      <Ranking title="By project" rows={projects} words={exactDuration} />
      {holders.length > 0 && <Ranking title="By whose host" rows={holders} words={exactDuration} />}
      {answerers.length > 0 && (
        <Ranking title="Answered by" rows={answerers} words={(times) => count(times, "answer")} />
      )}
      <Ranking
        title="Asked most often"
        rows={prompts}
        words={(times) => count(times, "time")}
        action={offer}
      />
    </>
  );
}

function Ranking({
  title,
  rows,
  words,
  action,
}: {
  title: string;
  rows: [string, number][];
  words(n: number): string;
  action?(name: string): JSX.Element | undefined;
}): JSX.Element {
  const [limit, setLimit] = useState(ROWS_AT_ONCE);
  const rest = rows.slice(limit);
  const most = rows[0]?.[1] || 1;
  return (
    <Section title={title}>
      <ul class="panel rows">
        {rows.slice(0, limit).map(([name, amount]) => (
          <li key={name} class="row">
            <span class="spread">
              <span>{visible(name || "No project")}</span>
              <span class="age">{words(amount)}</span>
            </span>
            <i class="bar" style={{ width: `${(amount / most) * 100}%` }} />
            {action && <div class="links">{action(name)}</div>}
          </li>
        ))}
      </ul>
      {rest.length > 0 && (
        <div class="links centred">
          <Button kind="quiet" harmless onClick={() => setLimit(limit * 10)}>
            Show more ({rest.length} left, {words(rest.reduce((sum, [, amount]) => sum + amount, 0))} in all)
          </Button>
        </div>
      )}
    </Section>
  );
}
