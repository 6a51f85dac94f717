// The runs and projects that do not page this device.
import type { JSX } from "preact";
import { nameOf } from "../model/runs.ts";
import { visible } from "../model/visible.ts";
import { count } from "../model/words.ts";
import { Button, Section } from "../parts/controls.tsx";
import { SAVING, Unsaved, useSaving } from "../parts/saving.tsx";
import { muteProject } from "../shell/mutes.ts";
import { device } from "../shell/state.ts";
import { toggled, wish } from "../shell/wishes.ts";
import type { Paging } from "../wire/index.ts";

interface Mute {
  id: string;
  name: string;
  kind: "Project" | "Run";
}

function unmute(mute: Mute | "all"): Promise<void> {
  if (mute === "all") return wish(device(), () => ({ muted_runs: [], muted_projects: [] }));
  if (mute.kind === "Project") return muteProject(device(), mute.id, false);
  return wish(device(), ({ muted_runs }) => ({ muted_runs: toggled(muted_runs, mute.id, false) }));
}

export function Mutes({ paging }: { paging: Paging }): JSX.Element | null {
  const { pending, error, save } = useSaving(unmute);
  if (paging.muted_runs.length + paging.muted_projects.length === 0) return null;
  // The relay keeps only ids, so a mute has a name while one of its runs is in the fleet.
  const [projects, runs] = [new Map<string, Mute>(), new Map<string, Mute>()];
  const unnamed = new Set([...paging.muted_projects, ...paging.muted_runs]);
  for (const run of device().fleet.runs.values()) {
    const [tag, name] = [run.envelope.project, run.card.project];
    if (unnamed.delete(tag)) projects.set(name, { id: tag, name, kind: "Project" });
    if (unnamed.delete(run.id)) runs.set(run.id, { id: run.id, name: nameOf(run), kind: "Run" });
  }
  const all = (
    <Button kind="quiet" onClick={() => save("all")}>
      {pending === "all" ? SAVING : "Unmute all"}
    </Button>
  );
  return (
    <Section title="Muted" aside={all}>
      <div class="panel rows">
        {[...projects.values(), ...runs.values()].map((mute) => (
          <div key={mute.id} class="row beside">
            <span class="row-text">
              {visible(mute.name || "No project")}
              <small>{mute.kind}</small>
            </span>
            <Button kind="quiet" onClick={() => save(mute)}>
              {pending !== "all" && pending?.id === mute.id ? SAVING : "Unmute"}
            </Button>
          </div>
        ))}
        {unnamed.size > 0 && (
          <p class="row">{count(unnamed.size, "mute")} for runs or projects that have left the fleet</p>
        )}
        <Unsaved error={error} />
      </div>
    </Section>
  );
}
