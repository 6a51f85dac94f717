// A run's conversation, or a subagent's: it opens at the end, follows, and pages back.
import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { read } from "../client/reading.ts";
import {
  type Call,
  follows,
  joined,
  type Line,
  linesOf,
  type Page,
  tokensOf,
} from "../model/conversation.ts";
import { moment } from "../model/words.ts";
import { Button, Problem } from "../parts/controls.tsx";
import { useTask } from "../parts/hooks.ts";
import { Icon, Shape } from "../parts/icon.tsx";
import { Exact, spelled } from "../parts/text.tsx";
import { Formatted } from "../request/formatted.tsx";
import { device } from "../shell/state.ts";
import type { SubagentId } from "../wire/index.ts";
import { isAtWork, useAsked } from "./asking.ts";
import { Pending } from "./pending.tsx";

const FOLLOW_MS = { atWork: 1000, idle: 5000 };
/** Pages that are fetched to close a gap, or to get past a stretch with nothing to read. */
const MAX_PAGES_AT_ONCE = 10;
/** Whoever is this near the end is following it. */
const AT_END_PX = 80;

interface Props {
  run: Run;
  subagent?: SubagentId;
  /** What stands at its end. */
  children?: ComponentChildren;
}

export function Conversation({ run, subagent, children }: Props): JSX.Element {
  const held = useRef<Page>(undefined);
  const [, redraw] = useState<unknown>();
  const fetchPage = (before: number | null, known: string | null) =>
    read(device(), run, { type: "conversation", subagent: subagent ?? null, before, known });
  /** Puts older pages before this one until that is enough. */
  const extend = async (page: Page, isEnough: (page: Page) => boolean) => {
    for (let count = 0; count < MAX_PAGES_AT_ONCE && page.has_older && !isEnough(page); count++) {
      const older = await fetchPage(page.from, null);
      if (older.type !== "conversation" || older.source !== page.source) break;
      page = joined(older, page);
    }
    return page;
  };
  const follow = async () => {
    const reply = await fetchPage(null, held.current?.stamp ?? null);
    if (reply.type === "unchanged") return held.current;
    const known = held.current?.source === reply.source ? held.current : undefined;
    const newest = await extend(reply, (page) => (known ? page.from <= known.to : hasLines(page)));
    held.current = held.current && follows(held.current, newest) ? joined(held.current, newest) : newest;
    return held.current;
  };
  const pace = run.envelope.state === "done" ? undefined : FOLLOW_MS[isAtWork(run) ? "atWork" : "idle"];
  const asked = useAsked(run, follow, run.signed, pace);
  const page = held.current;
  const lines = useMemo(() => linesOf(page?.passages ?? []), [page]);
  const { keepPlace, letGo } = useEnd();
  const paging = useTask();
  const pageBack = async () => {
    if (!page) return;
    const longer = await extend(page, (more) => linesOf(more.passages).length > lines.length);
    const now = held.current;
    if (now?.source !== longer.source || now.from !== page.from) return;
    held.current = joined(longer, now);
    keepPlace();
    redraw({});
  };
  return (
    <div class="log stack">
      {page?.has_older && (
        <Button kind="quiet" harmless disabled={paging.busy} onClick={() => paging.run(pageBack)}>
          {paging.busy ? "Fetching…" : "Show earlier"}
        </Button>
      )}
      <Problem text={paging.error} />
      <ol aria-label="Conversation" onClickCapture={letGo}>
        {lines.map((line) => (
          <Said key={line.id} {...{ run, subagent, line }} />
        ))}
      </ol>
      {page && lines.length === 0 && !page.has_older && <p class="empty">Nothing has been said yet.</p>}
      <Pending run={run} asked={asked} />
      {page && <Usage page={page} />}
      {children}
    </div>
  );
}

const hasLines = (page: Page): boolean => linesOf(page.passages).length > 0;

/** Keeps the page at its end while the log grows, unless its reader has left the end or opened something. */
function useEnd(): { keepPlace(): void; letGo(event?: Event): void } {
  const isFollowing = useRef(true);
  const fromEnd = useRef<number>(undefined);
  useLayoutEffect(() => {
    const root = document.documentElement;
    let last = 0;
    const note = () => {
      const isAtEnd = root.scrollHeight - scrollY - innerHeight < AT_END_PX;
      // The log may have grown again since a scroll to its end.
      if (isAtEnd || scrollY < last) isFollowing.current = isAtEnd;
      last = scrollY;
    };
    const observer = new ResizeObserver(() => isFollowing.current && scrollTo(0, root.scrollHeight));
    observer.observe(document.body);
    addEventListener("scroll", note);
    return () => {
      observer.disconnect();
      removeEventListener("scroll", note);
    };
  }, []);
  useLayoutEffect(() => {
    if (fromEnd.current !== undefined) scrollTo(0, document.documentElement.scrollHeight - fromEnd.current);
    fromEnd.current = undefined;
  });
  const letGo = (event?: Event) => {
    if (!event || (event.target as Element).closest("button")) isFollowing.current = false;
  };
  const keepPlace = () => {
    letGo();
    fromEnd.current = document.documentElement.scrollHeight - scrollY;
  };
  return { keepPlace, letGo };
}

function Said({ run, subagent, line }: Props & { line: Line }): JSX.Element {
  const { said, at } = line;
  if (said.type === "call") return <CallLine {...{ run, subagent }} call={said} position={line.position} />;
  if (said.type === "note") return <li class="aside">{spelled(said.text)}</li>;
  if (said.type === "reply")
    return (
      <li class="reply">
        <Formatted text={said.text} />
      </li>
    );
  return (
    <li class="prompt">
      <p class="prose">{spelled(said.text)}</p>
      {at !== null && <small>{moment(at)}</small>}
    </li>
  );
}

interface CallProps extends Props {
  call: Call;
  position: number;
}

function CallLine(props: CallProps): JSX.Element {
  const { run, call } = props;
  const [isOpen, setOpen] = useState(false);
  return (
    <li class="call">
      <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        {call.failed === undefined ? (
          <Shape look={isAtWork(run) ? "working" : "done"} />
        ) : (
          <span
            class={call.failed ? "outcome no" : "outcome"}
            role="img"
            aria-label={call.failed ? "failed" : "done"}
          >
            <Icon name={call.failed ? "cross" : "check"} />
          </span>
        )}
        <b>{spelled(call.tool)}</b>
        <span class="path">{spelled(call.detail ?? "", true)}</span>
      </button>
      {isOpen && <CallDetails {...props} />}
      {call.subagent && (
        <a class="button quiet" href={`#/run/${run.key}/subagent/${call.subagent}`}>
          Read this subagent's conversation
        </a>
      )}
    </li>
  );
}

function CallDetails({ run, subagent, call, position }: CallProps): JSX.Element {
  const ask = () =>
    read(device(), run, { type: "call", subagent: subagent ?? null, position, call: call.call });
  const asked = useAsked(run, ask, call.failed);
  const { value } = asked;
  return (
    <div class="stack details">
      {value?.input && <Exact text={value.input} />}
      {value?.result ? (
        <Exact text={value.result} />
      ) : (
        value && (
          <p class="caption">{value.result === null ? "It has no result yet." : "Its result is empty."}</p>
        )
      )}
      <Pending run={run} asked={asked} />
    </div>
  );
}

function Usage({ page }: { page: Page }): JSX.Element | null {
  const tokens = tokensOf(page.passages);
  if (!tokens) return null;
  const short = (count: number) => count.toLocaleString("en", { notation: "compact" });
  return (
    <p class="caption usage">
      Tokens: {short(tokens.context)} in context · {short(tokens.input)} read and {short(tokens.output)}{" "}
      written
      {page.has_older && " in the part shown"}
    </p>
  );
}
