// One file's diff. A tap on a line opens a comment, which goes into the reply.

import { Fragment, type JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { maySteer } from "../client/roster.ts";
import { Button, TextBox } from "../parts/controls.tsx";
import { Form } from "../parts/forms.tsx";
import { spelled } from "../parts/text.tsx";
import { addToDraft } from "../shell/drafts.ts";
import { grantOn } from "../shell/scope.ts";
import type { Hunk } from "../wire/index.ts";

const MAX_QUOTED_CHARS = 200;
/** A phone lays out this many lines at once without a pause. */
const LINES_AT_ONCE = 600;

interface Row {
  key: string;
  sign: string;
  text: string;
  /** In the file as it is, or for a removed line as it was. */
  number: number;
  startsHunk: boolean;
  /** It is changed, and ends its file with no line break. */
  isUnended: boolean;
}

function rowsOf({ old_line, new_line, lines, unended = [] }: Hunk): Row[] {
  let before = old_line;
  let after = new_line;
  return lines.map((line, index) => {
    const sign = line.charAt(0);
    const number = sign === "-" ? before : after;
    if (sign !== "+") before++;
    if (sign !== "-") after++;
    return {
      key: sign + number,
      sign,
      text: line.slice(1),
      number,
      startsHunk: index === 0,
      isUnended: sign !== " " && unended.includes(index),
    };
  });
}

interface Props {
  run: Run;
  path: string;
  hunks: Hunk[];
  takesComments: boolean;
}

export function Diff({ run, path, hunks, takesComments }: Props): JSX.Element {
  const [picked, setPicked] = useState<Row>();
  const [limit, setLimit] = useState(LINES_AT_ONCE);
  const rows = hunks.flatMap(rowsOf);
  const canComment = takesComments && maySteer(grantOn(run));
  const comment = (row: Row, words: string) => {
    const place = `${row.sign === "-" ? "removed line" : "line"} ${row.number}`;
    const quoted = row.text.trim().slice(0, MAX_QUOTED_CHARS);
    addToDraft(run.key, `In ${path}, ${place}:\n${quoted && `> ${quoted}\n`}${words.trim()}`);
    setPicked(undefined);
  };
  // A new diff may no longer have the line, and what was typed must not go with it.
  const isOrphaned = picked && !rows.some(({ key }) => key === picked.key);
  const box = picked && (
    <Comment onAdd={(words) => comment(picked, words)} onCancel={() => setPicked(undefined)} />
  );
  return (
    <div class="diff" style={{ "--digits": String(rows.at(-1)?.number ?? 0).length }}>
      {rows.slice(0, limit).map((row, index) => (
        <Fragment key={row.key}>
          {row.startsHunk && index > 0 && <hr />}
          <DiffLine row={row} onPick={canComment ? () => setPicked(row) : undefined} />
          {row.isUnended && <p class="caption waiting">No line break at the end of the file.</p>}
          {picked?.key === row.key && box}
        </Fragment>
      ))}
      {isOrphaned && box}
      {rows.length > limit && (
        <Button kind="quiet" harmless onClick={() => setLimit(limit + LINES_AT_ONCE)}>
          Show more ({rows.length - limit} lines left)
        </Button>
      )}
    </div>
  );
}

function DiffLine({ row, onPick }: { row: Row; onPick?(): void }): JSX.Element {
  const tint = row.sign === "+" ? "added" : row.sign === "-" ? "removed" : "";
  const content = (
    <>
      <span class="number">{row.number}</span>
      <span class="sign">{row.sign.replace("-", "−")}</span>
      <span class="code">{spelled(row.text, true)}</span>
    </>
  );
  if (!onPick) return <div class={`line ${tint}`}>{content}</div>;
  return (
    <button type="button" class={`line ${tint}`} title="Comment on this line" onClick={onPick}>
      {content}
    </button>
  );
}

function Comment({ onAdd, onCancel }: { onAdd(words: string): void; onCancel(): void }): JSX.Element {
  const [words, setWords] = useState("");
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => box.current?.querySelector("textarea")?.focus(), []);
  return (
    <div ref={box} class="comment">
      <Form onSubmit={() => words.trim() && onAdd(words)}>
        <TextBox label="Comment on this line" value={words} onInput={setWords} />
        <div class="choices">
          <Button harmless onClick={onCancel}>
            Cancel
          </Button>
          <Button harmless submit kind="primary" disabled={!words.trim()}>
            Add to reply
          </Button>
        </div>
      </Form>
    </div>
  );
}
