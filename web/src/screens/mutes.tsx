// The runs and projects that do not page this device.
import type { JSX } from "preact";
import { nameOf } from "../model/runs.ts";
import { visible } from "../model/visible.ts";
import { count } from "../model/words.ts";
import { Button, Section } from "../parts/controls.tsx";
import { toggled } from "../shell/paging.ts";
import { device } from "../shell/state.ts";
import type { Paging } from "../wire/index.ts";

interface Props {
  paging: Paging;
  onChange(wanted: Partial<Paging>): void;
}

export function Mutes({ paging, onChange }: Props): JSX.Element | null {
  const total = paging.muted_runs.length + paging.muted_projects.length;
  if (total === 0) return null;
  // The relay keeps only ids, so a mute has a name while one of its runs is in the fleet.
  const runs = [...device().fleet.runs.values()];
  const rows = (list: "muted_runs" | "muted_projects", kind: string, names: Map<string, string>) =>
    paging[list]
      .filter((id) => names.has(id))
      .map((id) => (
        <div key={id} class="row beside">
          <span class="row-text">
            {visible(names.get(id) || "No project")}
            <small>{kind}</small>
          </span>
          <Button kind="quiet" onClick={() => onChange({ [list]: toggled(paging[list], id, false) })}>
            Unmute
          </Button>
        </div>
      ));
  const named = [
    ...rows(
      "muted_projects",
      "Project",
      new Map(runs.map((run) => [run.envelope.project, run.card.project])),
    ),
    ...rows("muted_runs", "Run", new Map(runs.map((run) => [run.id, nameOf(run)]))),
  ];
  const all = (
    <Button kind="quiet" onClick={() => onChange({ muted_runs: [], muted_projects: [] })}>
      Unmute all
    </Button>
  );
  return (
    <Section title="Muted" aside={all}>
      <div class="panel rows">
        {named}
        {total > named.length && (
          <p class="row">
            {count(total - named.length, "mute")} for runs or projects that have left the fleet
          </p>
        )}
      </div>
    </Section>
  );
}
