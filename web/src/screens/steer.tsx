// Sending a run a message, and stopping it.
import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { maySteer } from "../client/roster.ts";
import { visible } from "../model/visible.ts";
import { moment } from "../model/words.ts";
import { Button, Form, Problem, Section, TextBox } from "../parts/controls.tsx";
import { useDraft, useTask } from "../parts/hooks.ts";
import { refusal } from "../shell/answers.ts";
import { device } from "../shell/state.ts";
import type { Act } from "../wire/index.ts";

export async function order(run: Run, act: Act): Promise<void> {
  const verdict = await device().order(run, act);
  if (verdict.type !== "done") throw refusal(verdict);
}

function fateWords({ card: { steered }, envelope }: Run): string | undefined {
  if (!steered) return undefined;
  const what = steered.stop ? "Stop" : "Message";
  if (steered.delivered) return `${what} delivered at ${moment(steered.delivered)}.`;
  if (steered.dropped) return `${what} was not delivered. ${visible(steered.dropped)}`;
  if (envelope.state === "done") return `${what} was not delivered: the run ended first.`;
  return `${what} is at the host, waiting for the agent's next step.`;
}

/** While the run `isStale` nothing can be sent, but the box stays, and with it the keyboard. */
export function Steer({ run, isStale }: { run: Run; isStale: boolean }): JSX.Element | null {
  const task = useTask();
  const [text, setText] = useDraft(`message:${run.key}`, "");
  const latest = useRef(text);
  latest.current = text;
  const { steerable, stoppable, steered, nonce } = run.card;
  const { state } = run.envelope;
  const isAtWork = state === "working" || state === "stalled";
  const takesMessage = steerable && (isAtWork || state === "idle");
  const takesStop = state !== "done" && (stoppable ?? (steerable && isAtWork));
  // A stop leaves a run that may take no more, and what became of it must still show.
  if (!maySteer(device().grant) || !(takesMessage || takesStop || steered || task.error)) return null;
  const isHeld = task.busy || isStale;
  const send = async () => {
    await order(run, { type: "message", nonce, text: text.trim() });
    // What was typed while the host took its time is not yet sent.
    if (latest.current === text) setText("");
  };
  return (
    <Section title="Steer">
      <div class="panel padded stack">
        {(takesMessage || takesStop) && (
          <Form onSubmit={() => takesMessage && !isHeld && text.trim() && task.run(send)}>
            {takesMessage && <TextBox label="Message to the agent" value={text} onInput={setText} />}
            <div class="choices">
              {takesStop && (
                <Button
                  kind="danger"
                  disabled={isHeld}
                  onClick={() => task.run(() => order(run, { type: "stop", nonce }))}
                >
                  Stop
                </Button>
              )}
              {takesMessage && (
                <Button submit kind="primary" disabled={isHeld || !text.trim()}>
                  Send
                </Button>
              )}
            </div>
          </Form>
        )}
        <Problem text={task.error} />
        <p class="caption" role="status">
          {task.busy && "Sent, unconfirmed: waiting for the host…"}
          {!task.busy &&
            (isStale ? "Nothing can be sent until the run is in contact again." : fateWords(run))}
        </p>
      </div>
    </Section>
  );
}
