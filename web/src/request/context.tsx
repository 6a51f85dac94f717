// What the agent wrote last, fetched from its host on a tap and kept only while it is on screen.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { Button, Problem } from "../parts/controls.tsx";
import { useTask } from "../parts/hooks.ts";
import { refusal } from "../shell/answers.ts";
import { device } from "../shell/state.ts";
import type { Act } from "../wire/index.ts";
import { Formatted } from "./formatted.tsx";

export async function fetchText(run: Run, act: Act): Promise<string> {
  const verdict = await device().order(run, act);
  if (verdict.type !== "text") throw refusal(verdict);
  return verdict.text;
}

export function Context({ run, label }: { run: Run; label: string }): JSX.Element {
  const [text, setText] = useState<string>();
  const task = useTask();
  const show = () => task.run(async () => setText(await fetchText(run, { type: "context" })));
  return (
    <>
      <Button
        kind="quiet"
        harmless
        disabled={task.busy}
        onClick={text === undefined ? show : () => setText(undefined)}
      >
        {text === undefined ? label : "Hide the agent's words"}
      </Button>
      {text !== undefined && (
        <blockquote>{text ? <Formatted text={text} /> : "The agent wrote nothing before this."}</blockquote>
      )}
      <Problem text={task.error} />
    </>
  );
}
