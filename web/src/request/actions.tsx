// The buttons of a request that this device may answer, and what became of the last press, right beside them.
import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { Button, Note, Problem, TextBox } from "../parts/controls.tsx";
import { pressByKey } from "../parts/steady.ts";
import { spelled } from "../parts/text.tsx";
import { say } from "../shell/state.ts";
import type { Ask, Choice, Request } from "../wire/index.ts";
import { Context } from "./context.tsx";
import type { Draft } from "./draft.ts";
import type { Answering } from "./kind.ts";
import { offerOf } from "./offer.ts";

interface Props {
  run: Run;
  request: Request;
  ask: Ask;
  answering: Answering<Ask>;
  /** The text that an answer is bound to. */
  shown: string;
  draft: Draft;
  onDraft(change: Partial<Draft>): void;
  /** Why there are no buttons for the moment. The fields stay, so that typing goes on. */
  stale?: string;
  /** What the buttons wait for. */
  waiting?: string;
  /** Why the last answer was not taken. */
  problem?: string;
  /** Given while part of the input is still masked. */
  onReveal?(): void;
  onChoose(choice: Choice): void;
}

export function Actions(props: Props): JSX.Element {
  const { run, request, ask, shown, draft, onDraft, stale, waiting, problem, onReveal } = props;
  const { answering } = props;
  const { hidesReason = false, Options } = answering;
  // A reason under More choices must not be sent unseen.
  const [more, setMore] = useState(hidesReason && draft.reason !== "");
  const [pressed, setPressed] = useState("deny");
  const offer = offerOf(answering, ask, request, hidesReason && !more ? { ...draft, reason: "" } : draft);
  const rules = answering.rules?.(ask) ?? [];
  const hasMore = rules.length > 0 || offer.endTurn || (hidesReason && offer.takesReason);

  /** A button's props. `choice` is what it answers, or else why it cannot yet. */
  const answers = (name: string, choice: Choice | string) => ({
    about: shown,
    disabled: waiting ?? (typeof choice === "string" && choice),
    onClick() {
      setPressed(name);
      if (typeof choice !== "string") props.onChoose(choice);
    },
  });
  const withNews = (names: string[], buttons: JSX.Element) => (
    <Progress key={names[0]} {...(names.includes(pressed) && { waiting, problem })}>
      {buttons}
    </Progress>
  );
  const reveal = () => {
    setPressed("yes");
    onReveal?.();
  };
  const denyByKey = ({ currentTarget, timeStamp }: KeyboardEvent) => {
    const deny = (currentTarget as Element).closest("article")?.querySelector<HTMLElement>("[data-key=d]");
    if (!deny) say(`Not taken. ${stale}`);
    else if (draft.reason.trim()) pressByKey(deny, timeStamp);
  };
  const reasonField = offer.takesReason && (
    <TextBox
      label={answering.reasonLabel}
      value={draft.reason}
      onInput={(reason) => onDraft({ reason })}
      onEnter={denyByKey}
    />
  );
  const mainButtons = (
    <div class="choices">
      <Button shortcut="d" {...answers("deny", offer.deny)}>
        {answering.denyLabel}
      </Button>
      {onReveal ? (
        <Button key="reveal" kind="primary" about={shown} disabled={waiting} onClick={reveal}>
          Reveal
        </Button>
      ) : (
        <Button key="yes" kind="primary" shortcut="a" {...answers("yes", offer.consent)}>
          {answering.consentLabel}
        </Button>
      )}
    </div>
  );
  return (
    <>
      {Options && <Options ask={ask} draft={draft} onDraft={onDraft} />}
      {!hidesReason && reasonField}
      {stale ? <Note icon="away">{stale}</Note> : withNews(["deny", "yes"], mainButtons)}
      {stale && <Problem text={problem} />}
      {!stale && !onReveal && offer.caveat && <p class="caption">{spelled(offer.caveat)}</p>}
      {!stale &&
        request.hides_dialog &&
        withNews(
          ["terminal"],
          <Button {...answers("terminal", { type: "terminal" })}>Leave it to the terminal</Button>,
        )}
      {!stale && (
        <div class="links">
          {hasMore && (
            <button
              type="button"
              class="button quiet more"
              aria-expanded={more}
              onClick={() => setMore(!more)}
            >
              More choices
            </button>
          )}
          <Context run={run} label="What the agent wrote" />
        </div>
      )}
      {more && hidesReason && reasonField}
      {more && !stale && (
        <div class="stack">
          {rules.map((rule, at) =>
            withNews(
              [`rule ${at}`],
              <Button
                {...answers(
                  `rule ${at}`,
                  onReveal ? "Reveal the exact text first." : { type: "allow", rule: at },
                )}
              >
                <span class="rule">
                  {rule.changes_mode && <span class="tag warn">Changes the permission mode</span>}
                  <span>{spelled(rule.text, true)}</span>
                  <small>Allows this too. Saved in: {spelled(rule.saved_in, true)}</small>
                </span>
              </Button>,
            ),
          )}
          {offer.endTurn &&
            withNews(
              ["end"],
              <Button kind="danger" {...answers("end", offer.endTurn)}>
                Deny and end the turn
              </Button>,
            )}
          {typeof offer.endTurn === "string" && <p class="caption">{offer.endTurn}</p>}
        </div>
      )}
    </>
  );
}

function Progress(props: { waiting?: string; problem?: string; children: JSX.Element }): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const top = box.current?.getBoundingClientRect().top ?? -1;
    // Whoever has scrolled on is not pulled back.
    if (props.problem && top >= 0 && top < innerHeight) box.current?.scrollIntoView({ block: "nearest" });
  }, [props.problem]);
  return (
    <div ref={box} class="answering stack">
      {props.children}
      <Problem text={props.problem} />
      <div role="status" class="progress">
        {props.waiting}
      </div>
    </div>
  );
}
