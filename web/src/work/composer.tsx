// The bar at the foot of a run's page: its box for a message, Stop and Resume, or why it has none.

import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { maySteer } from "../client/roster.ts";
import { Button, Problem, TextBox, withCode } from "../parts/controls.tsx";
import { useTask } from "../parts/hooks.ts";
import { draftOf, keepDraft } from "../shell/drafts.ts";
import { go } from "../shell/route.ts";
import { grantOn } from "../shell/scope.ts";
import { device } from "../shell/state.ts";
import { order } from "./asking.ts";
import { launched } from "./launching.ts";
import { deliveryWords, send, Undelivered } from "./messages.tsx";

const MAY_NOT_STEER =
  "This device may not message runs. An owner can allow that: Members, Manage, Can steer.";
const OUT_OF_SCOPE =
  "This host is another person's. To read or steer here, ask them for cover, or an owner to widen your scope.";

interface Props {
  run: Run;
  /** Nothing can be sent, but the box stays, and with it the keyboard. */
  isStale: boolean;
}

export function Composer(props: Props): JSX.Element | null {
  const { card, envelope } = props.run;
  const hasEnded = envelope.state === "done";
  const hasLeftovers = card.steering?.messages.some(({ fate }) => fate.type !== "delivered");
  if (hasEnded && !card.steering?.can_resume && !hasLeftovers) return null;
  const grant = grantOn(props.run);
  if (!maySteer(grant))
    return hasEnded ? null : <p class="caption no-steering">{grant ? MAY_NOT_STEER : OUT_OF_SCOPE}</p>;
  return <Bar {...props} />;
}

function Bar({ run, isStale }: Props): JSX.Element {
  const bar = useRef<HTMLElement>(null);
  // The page leaves room for it.
  useLayoutEffect(() => {
    const { style } = document.documentElement;
    const observer = new ResizeObserver(() => style.setProperty("--bar", `${bar.current?.offsetHeight}px`));
    if (bar.current) observer.observe(bar.current);
    return () => {
      observer.disconnect();
      style.removeProperty("--bar");
    };
  }, []);
  const caveat = run.card.steering?.caveat;
  return (
    <section ref={bar} class="composer" aria-label="Steer">
      <Undelivered run={run} />
      {caveat && <p class="caveat">{withCode(caveat)}</p>}
      {run.envelope.state === "done" ? <Resume run={run} /> : <Controls run={run} isStale={isStale} />}
    </section>
  );
}

function Controls({ run, isStale }: Props): JSX.Element {
  const task = useTask();
  const text = draftOf(run.key);
  const { steerable, stoppable, nonce } = run.card;
  const isHeld = task.busy || isStale;
  const sendDraft = async () => {
    await send(run, text.trim());
    // What was typed while the host took its time is not yet sent.
    if (draftOf(run.key) === text) keepDraft(run.key, "");
  };
  const submit = (event: Event) => {
    event.preventDefault();
    if (steerable && !isHeld && text.trim()) task.run(sendDraft);
  };
  const status =
    (task.busy && "Sent, unconfirmed: waiting for the host…") ||
    (isStale && "Nothing can be sent until the run is in contact again.") ||
    deliveryWords(run);
  return (
    <>
      <Problem text={task.error} />
      <div class="status">
        <p class="caption" role="status">
          {status}
        </p>
        {stoppable && (
          <Button
            kind="danger"
            disabled={isHeld}
            onClick={() => task.run(() => order(run, { type: "stop", nonce }))}
          >
            Stop
          </Button>
        )}
      </div>
      {steerable && (
        <form onSubmit={submit}>
          <TextBox label="Message to the agent" value={text} onInput={(typed) => keepDraft(run.key, typed)} />
          <Button submit kind="primary" disabled={isHeld || !text.trim()}>
            Send
          </Button>
        </form>
      )}
    </>
  );
}

function Resume({ run }: { run: Run }): JSX.Element | null {
  const task = useTask();
  const { steering, nonce } = run.card;
  const isSequel = ({ host, card, envelope }: Run) =>
    host === run.host && card.launch?.resumes === run.id && envelope.state !== "done";
  const sequel = [...device().fleet.runs.values()].find(isSequel);
  if (sequel && !task.busy)
    return (
      <a class="button plain" href={`#/run/${sequel.key}`}>
        Open the run that goes on with it
      </a>
    );
  if (!steering?.can_resume || steering.caveat) return null;
  const resume = async () => {
    await order(run, { type: "resume", nonce });
    const { key } = await launched(run.host, nonce);
    keepDraft(key, draftOf(run.key));
    keepDraft(run.key, "");
    go(`run/${key}`);
  };
  return (
    <>
      <Problem text={task.error} />
      <Button kind="primary" disabled={task.busy} onClick={() => task.run(resume)}>
        {task.busy ? "Resuming…" : "Resume"}
      </Button>
    </>
  );
}
