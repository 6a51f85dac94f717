// What happened while the app was not looked at.
import { signal } from "@preact/signals";
import type { JSX } from "preact";
import type { Run } from "../client/fleet.ts";
import { hasFailed, lookOf } from "../model/runs.ts";
import { visible } from "../model/visible.ts";
import { moment } from "../model/words.ts";
import { useAuditLog } from "../parts/audit-log.ts";
import { Button, Section } from "../parts/controls.tsx";
import { RunList } from "../parts/run-row.tsx";
import { storage } from "../shell/browser.ts";
import { isOurs } from "../shell/scope.ts";
import { complain, device, paired } from "../shell/state.ts";
import { UNAPPROVED } from "../wire/index.ts";

/** A shorter absence is a glance at another app. */
const ABSENT_AFTER_MS = 3 * 60_000;
const NOTE_EVERY_MS = 30_000;
const ROWS_SHOWN = 20;

interface Absence {
  from: number;
  until: number;
}

/** As it is stored. An absence stays until what happened in it has been read. */
interface Looks {
  last: number;
  absence?: Absence;
}

const absence = signal<Absence | undefined>(undefined);

async function noteLook(isRead = false): Promise<void> {
  const self = paired.peek();
  if (document.hidden || self?.status !== "live") return;
  const now = self.now();
  const looks = await storage.update<Looks>("looks", (before) => {
    if (!before || isRead) return { last: now };
    if (now - before.last < ABSENT_AFTER_MS) return { ...before, last: now };
    return { last: now, absence: { from: before.absence?.from ?? before.last, until: now } };
  });
  if (looks.absence?.until !== absence.peek()?.until) absence.value = looks.absence;
}

let wasLive = false;
paired.peek()?.subscribe(noteIfBack);
noteIfBack();
setInterval(() => noteLook().catch(console.warn), NOTE_EVERY_MS);

/** An app that is shown again connects afresh. */
function noteIfBack(): void {
  const isLive = paired.peek()?.status === "live";
  if (isLive && !wasLive) noteLook().catch(console.warn);
  wasLive = isLive;
}

export function SinceYouLastLooked(): JSX.Element | null {
  return absence.value ? <Digest {...absence.value} /> : null;
}

function Digest({ from, until }: Absence): JSX.Element | null {
  const { log } = useAuditLog((read) => read.reaches(from), from, { follows: false });
  const isNews = (at: number, host: string) => from <= at && at <= until && isOurs(host);
  const ended = [...device().fleet.runs.values()].filter((run) => isNews(run.envelope.since, run.host));
  const lacksApproval = (run: Run) => hasFailed(run) && run.card.trouble?.startsWith(UNAPPROVED);
  const passed = log.records.filter(
    ({ at, host, audit }) => audit.outcome.type === "standing" && isNews(at, host),
  );
  const lists: [string, Run[]][] = [
    ["finished", ended.filter((run) => ["idle", "done"].includes(lookOf(run)))],
    ["failed", ended.filter((run) => lookOf(run) === "failed" && !lacksApproval(run))],
    ["ended without approval", ended.filter(lacksApproval)],
  ];
  if (passed.length === 0 && lists.every(([, runs]) => runs.length === 0)) return null;
  return (
    <Section
      title="Since you last looked"
      aside={
        <Button kind="quiet" onClick={() => noteLook(true).catch(complain)}>
          Got it
        </Button>
      }
    >
      <div class="panel digest">
        {lists.map(
          ([words, runs]) =>
            runs.length > 0 && (
              <details key={words}>
                <summary>
                  {runs.length} {words}
                </summary>
                <RunList runs={runs} />
              </details>
            ),
        )}
        {passed.length > 0 && (
          <details>
            <summary>{passed.length} passed under a standing approval</summary>
            <ul class="rows">
              {passed.slice(0, ROWS_SHOWN).map(({ request, at, audit, hostName }) => (
                <li key={request} class="row">
                  <span class="run-name">{visible(audit.title)}</span>
                  <span class="run-line faint">
                    {visible([moment(at), audit.name, hostName].join(" · "))}
                  </span>
                </li>
              ))}
            </ul>
            <a class="button quiet" href="#/approvals">
              All uses
            </a>
          </details>
        )}
        <p class="caption">Since {moment(from)}</p>
      </div>
    </Section>
  );
}
