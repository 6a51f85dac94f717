// Sending a message, and what has become of those that were sent.
import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { moment } from "../model/words.ts";
import { Button, Problem } from "../parts/controls.tsx";
import { useTask } from "../parts/hooks.ts";
import { spelled } from "../parts/text.tsx";
import { addToDraft, draftOf, keepDraft } from "../shell/drafts.ts";
import { device, memberName } from "../shell/state.ts";
import type { Message, Nonce } from "../wire/index.ts";
import { order } from "./asking.ts";

/** A card has only the start of a message, so its sender keeps the whole until it is delivered. */
const copyKey = (id: Nonce): string => `sent/${id}`;

export async function send(run: Run, text: string): Promise<void> {
  const { nonce } = run.card;
  keepDraft(copyKey(nonce), text);
  await order(run, { type: "message", nonce, text });
}

export function Retry({ run }: { run: Run }): JSX.Element {
  const task = useTask();
  const isOnItsWay = run.card.steering?.messages.some(
    ({ fate }) => fate.type === "queued" || fate.type === "sent",
  );
  const retry = () => send(run, "Try again, from where the error stopped you.");
  return (
    <>
      <Button disabled={task.busy || isOnItsWay} onClick={() => task.run(retry)}>
        Retry
      </Button>
      <Problem text={task.error} />
    </>
  );
}

export function deliveryWords({ card }: Run): string | undefined {
  const fate = card.steering?.messages.at(-1)?.fate;
  const stop = card.steered?.stop ? card.steered : undefined;
  if (stop?.delivered === null) return "Stop is at the host, waiting for the agent.";
  if (stop?.delivered && (fate?.type !== "delivered" || fate.at < stop.delivered))
    return `Stop delivered at ${moment(stop.delivered)}.`;
  if (fate?.type !== "delivered") return undefined;
  return `Message ${fate.as_note ? "passed on as a note" : "delivered"} at ${moment(fate.at)}.`;
}

export function Undelivered({ run }: { run: Run }): JSX.Element | null {
  const messages = run.card.steering?.messages ?? [];
  useEffect(() => {
    for (const { id, fate } of messages)
      if (fate.type === "delivered" && draftOf(copyKey(id))) keepDraft(copyKey(id), "");
  }, [messages]);
  const shown = messages.filter(({ fate }) => fate.type !== "delivered");
  if (shown.length === 0) return null;
  return (
    <ul class="queued" aria-label="Messages not yet delivered">
      {shown.map((message) => (
        <Queued key={message.id} run={run} message={message} />
      ))}
    </ul>
  );
}

function fateWords(run: Run, { fate, id }: Message): string {
  const { messages = [], waits_for } = run.card.steering ?? {};
  if (fate.type === "dropped") return `Not delivered. ${fate.why}`;
  if (fate.type === "unconfirmed")
    return "The agent has not confirmed it. Look at the conversation before you send it again.";
  if (fate.type !== "queued") return "Sent, and waiting for the agent to confirm it.";
  const isNext = messages.find((other) => other.fate.type === "queued")?.id === id;
  return `Queued. ${(isNext && waits_for) || ""}`;
}

function Queued({ run, message }: { run: Run; message: Message }): JSX.Element {
  const { id, fate, excerpt } = message;
  const task = useTask();
  const copy = draftOf(copyKey(id));
  const takeBack = async () => {
    await order(run, { type: "take_back", message: id });
    addToDraft(run.key, copy);
    keepDraft(copyKey(id), "");
  };
  const hasFailed = fate.type === "dropped" || fate.type === "unconfirmed";
  return (
    <li class={hasFailed ? "failed" : undefined}>
      <div>
        <p>{spelled(excerpt)}</p>
        <small role="status">
          {message.device !== device().id && `From ${memberName(message.device)}. `}
          {spelled(task.error ?? fateWords(run, message))}
        </small>
      </div>
      {fate.type !== "sent" && (
        <Button kind="quiet" about={id} disabled={task.busy} onClick={() => task.run(takeBack)}>
          {!hasFailed ? "Take back" : copy ? "Edit" : "Dismiss"}
        </Button>
      )}
    </li>
  );
}
