// Time lost waiting, and what is asked most.
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { Checked } from "../client/audit.ts";
import { REPORT_DAYS, report } from "../model/report.ts";
import { visible } from "../model/visible.ts";
import { count, duration } from "../model/words.ts";
import { Section } from "../parts/controls.tsx";

const dayName = (start = 0): string =>
  new Date(start).toLocaleDateString(undefined, { day: "numeric", month: "short" });

export function ReportView({ records }: { records: Checked[] }): JSX.Element {
  const { days, projects, prompts, asked, totalMs, medianMs } = useMemo(
    () => report(records, Date.now()),
    [records],
  );
  const most = Math.max(1, ...days.map(({ ms }) => ms));
  const words = ({ start, ms }: { start: number; ms: number }) => `${dayName(start)}: ${duration(ms)}`;
  if (asked === 0)
    return <p class="panel empty">Nobody was asked anything in the last {REPORT_DAYS} days.</p>;
  return (
    <>
      <Section title={`Time lost waiting, last ${REPORT_DAYS} days`}>
        <div class="panel padded stack">
          <dl class="figures">
            <div>
              <dt>In all</dt>
              <dd>{duration(totalMs)}</dd>
            </div>
            <div>
              <dt>Median wait</dt>
              <dd>{duration(medianMs)}</dd>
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
            <span>Worst day: {duration(most)}</span>
            <span>Today</span>
          </p>
        </div>
      </Section>
      <Ranking title="By project" rows={projects} words={duration} />
      <Ranking title="Asked most often" rows={prompts} words={(times) => count(times, "time")} />
    </>
  );
}

function Ranking({
  title,
  rows,
  words,
}: {
  title: string;
  rows: [string, number][];
  words(n: number): string;
}): JSX.Element {
  const most = rows[0]?.[1] || 1;
  return (
    <Section title={title}>
      <ul class="panel rows">
        {rows.map(([name, amount]) => (
          <li key={name} class="row">
            <span class="spread">
              <span>{visible(name || "No project")}</span>
              <span class="age">{words(amount)}</span>
            </span>
            <i class="bar" style={{ width: `${(amount / most) * 100}%` }} />
          </li>
        ))}
      </ul>
    </Section>
  );
}
