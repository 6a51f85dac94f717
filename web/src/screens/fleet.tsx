// The first screen: who needs you, whose turn it is, and then every run.

import { effect, signal } from "@preact/signals";
import type { JSX } from "preact";
import type { Run } from "../client/fleet.ts";
import { mayAnswer } from "../client/roster.ts";
import { type Badge, badges, grouped, isCleared, isMuted, lookOf } from "../model/runs.ts";
import type { Setting } from "../model/search.ts";
import { visible } from "../model/visible.ts";
import { Button, Section, Segments } from "../parts/controls.tsx";
import { Icon, Shape } from "../parts/icon.tsx";
import { RunList } from "../parts/run-row.tsx";
import { route } from "../shell/route.ts";
import { isMine, isShown } from "../shell/scope.ts";
import { device, inContact, markSeen, prefer, preferences, runs, wishes } from "../shell/state.ts";
import { useLater } from "./later.ts";
import { NeedsYou } from "./needs-you.tsx";

/** It outlasts a look at one of its results. */
const search = signal("");
effect(() => {
  if (![undefined, "run"].includes(route.value[0])) search.value = "";
});

export function FleetScreen(): JSX.Element {
  const later = useLater();
  return (
    <div class="fleet">
      <h1 class="unseen">Fleet</h1>
      <NeedsYou />
      <div class="all-runs">
        {later && <later.InstallAdvice once />}
        <div class="stack">{later ? <later.FleetActions /> : <div class="fleet-actions" />}</div>
        <Runs />
      </div>
    </div>
  );
}

function Runs(): JSX.Element | null {
  const query = search.value;
  const later = useLater();
  const { fleet, grant, status } = device();
  const { groupBy, seen } = preferences.value;
  if (runs.value.length === 0 && fleet.runs.size === 0)
    return status === "live" && later ? <later.NoRuns /> : null;

  const searching = query.trim() !== "";
  const unseen = (run: Run) =>
    lookOf(run) === "idle" && isMine(run) && !isCleared(run) && seen[run.key] !== run.envelope.since;
  const settingOf = (run: Run): Setting => ({
    host: fleet.whoIs(run.host),
    isAway: !fleet.hosts.get(run.host)?.view.online && run.envelope.state !== "done",
    isMuted: isMuted(run, wishes.value),
    isYourTurn: unseen(run),
  });
  const yourTurn = (searching ? [] : runs.value.filter(unseen)).sort(
    (a, b) => a.envelope.since - b.envelope.since,
  );
  const rest = searching
    ? [...fleet.runs.values()].filter((run) => later?.matches(run, settingOf(run), query))
    : runs.value.filter((run) => isShown(run) && !unseen(run));
  const groups = grouped(rest, (run) => (groupBy === "host" ? fleet.whoIs(run.host) : run.card.project));
  return (
    <>
      <div class="toolbar">
        <label class="search">
          <Icon name="search" />
          <input
            type="search"
            aria-label="Search runs"
            placeholder="Search"
            value={query}
            onInput={(event) => (search.value = event.currentTarget.value)}
          />
        </label>
        <Segments
          label="Group by"
          options={[
            ["project", "Project"],
            ["host", "Host"],
          ]}
          value={groupBy}
          onChange={(by) => prefer({ groupBy: by })}
        />
      </div>
      {yourTurn.length > 0 && (
        <Section
          title="Your turn"
          aside={
            <Button kind="quiet" onClick={() => markSeen(yourTurn)}>
              Mark all seen
            </Button>
          }
        >
          <RunList runs={yourTurn} />
        </Section>
      )}
      {groups.map(({ name, runs }) => (
        <Section
          key={name}
          title={visible(name || "No project")}
          aside={status === "live" && <Badges group={runs} />}
        >
          <RunList runs={runs} omit={groupBy} />
        </Section>
      ))}
      {searching && groups.length === 0 && (
        <p class="empty" role="status">
          No run matches “{query.trim()}”.
        </p>
      )}
      {searching && (
        <div class="links centred">
          <Button kind="quiet" harmless onClick={() => (search.value = "")}>
            Show all runs
          </Button>
        </div>
      )}
      {!searching && runs.value.length === 0 && <p class="empty">Every run is cleared. Search finds them.</p>}
      {!searching && (
        <div class="links centred">
          {runs.value.length > 0 && mayAnswer(grant) && later && <later.ClearFinished />}
          {fleet.runs.size > runs.value.length && (
            <Button kind="quiet" harmless onClick={() => (search.value = "cleared")}>
              Show {fleet.runs.size - runs.value.length} cleared
            </Button>
          )}
        </div>
      )}
    </>
  );
}

const BADGES: Partial<Record<Badge[0], [tone: string, words: string]>> = {
  blocked: ["warn", "waiting"],
  working: ["info", "working"],
  away: ["", "out of contact"],
  failed: ["bad", "failed"],
  gone: ["bad", "killed or gone"],
};

function Badges({ group }: { group: Run[] }): JSX.Element {
  return (
    <span class="badges">
      {badges(group, inContact).map(([look, many]) => {
        const [tone, words] = BADGES[look] ?? ["", look];
        return (
          <span key={look} class={`tag ${tone}`}>
            <Shape look={look === "gone" ? "failed" : look} />
            {many} {words}
          </span>
        );
      })}
    </span>
  );
}
