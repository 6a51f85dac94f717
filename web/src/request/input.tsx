// A tool's input, in the form that suits it. All of it is shown, always.
import type { ComponentChild, JSX } from "preact";
import { useMemo } from "preact/hooks";
import { bytes, count } from "../model/words.ts";
import { Note } from "../parts/controls.tsx";
import { useModule } from "../parts/hooks.ts";
import { Exact, spelled } from "../parts/text.tsx";
import type { Edit, Input, Overwritten } from "../wire/index.ts";
import { type Line, Lines, linesOf } from "./lines.tsx";

/** Longer commands are scripts, where a node for each word costs more than it helps. */
const MAX_TYPESET_CHARS = 4000;
/** The same, for a node at each line's end. */
const MAX_MARKED_LINES = 1000;

const loadDiff = () => import("./diff.ts");

export function InputView({ input }: { input: Input }): JSX.Element {
  switch (input.type) {
    case "command": {
      const lines = input.command.trimEnd().split("\n").length;
      return (
        <>
          {lines > 1 && <p class="caption">{count(lines, "line")}</p>}
          <pre class="exact command">{typeset(input.command)}</pre>
          {input.description && <p class="caption">The agent says: {spelled(input.description)}</p>}
        </>
      );
    }
    case "edit":
      return (
        <>
          <p class="path">{spelled(input.path, true)}</p>
          {input.edits.map((edit, at) => (
            <EditView key={at} edit={edit} />
          ))}
        </>
      );
    case "write":
      return (
        <>
          <p class="path">{spelled(input.path, true)}</p>
          <WriteView content={input.content} overwrites={input.overwrites} />
        </>
      );
    case "patch":
      return <Lines lines={linesOf(input.patch, "")} isPatch />;
    case "url":
      return (
        <>
          <Exact text={input.url} />
          <Site url={input.url} />
        </>
      );
    case "arguments":
      return <Exact text={input.json} />;
  }
}

/** A line's end is marked, or what follows `echo` or `#` on the next line would read as only wrapped. */
function typeset(command: string): ComponentChild[] {
  const set = command.length > MAX_TYPESET_CHARS ? (line: string) => spelled(line, true) : wrappedAtSpaces;
  const lines = command.split("\n");
  if (lines.length > MAX_MARKED_LINES) return spelled(command, true);
  return lines.map((line, at) => [at > 0 && <span class="line-end">{"\n"}</span>, set(line)]);
}

/** A line may break after any hyphen, and `--force` would then read as `--` and `force`. */
function wrappedAtSpaces(line: string): ComponentChild[] {
  const fits = (word: string) => word.includes("-") && /^[!-~]{2,24}$/.test(word);
  return line
    .split(/( )/)
    .map((word) => (fits(word) ? <span class="word">{word}</span> : spelled(word, true)));
}

/** A user name or a look-alike letter can make an address read as another site's. */
function Site({ url }: { url: string }): JSX.Element | null {
  try {
    const { host } = new URL(url);
    return host ? (
      <p class="caption">
        The site is <b>{host}</b>
      </p>
    ) : null;
  } catch {
    return null;
  }
}

function WriteView({ content, overwrites }: { content: string; overwrites?: Overwritten }): JSX.Element {
  return (
    <>
      {typeof overwrites?.text === "string" ? (
        <Replacement before={overwrites.text} after={content} />
      ) : (
        content && <Lines lines={linesOf(content, overwrites ? "+" : "")} />
      )}
      {overwrites?.text === null && (
        <Note tone="warn">
          All {bytes(overwrites.bytes)} of the file that is there are removed. It is too large, not text, or
          secret, so it is not shown.
        </Note>
      )}
      {!content && <p class="caption">The file will be empty.</p>}
    </>
  );
}

function Replacement({ before, after }: { before: string; after: string }): JSX.Element {
  const lines = useChangedLines(before, after);
  const [removed = 0, added = 0] = ["−", "+"].map((side) => lines.filter(({ sign }) => sign === side).length);
  return (
    <>
      {lines.length > 0 && <Lines lines={lines} />}
      <LastLineBreak before={before} after={after} />
      <Note tone="warn">
        This replaces the file that is there: {count(removed, "line")} removed, {count(added, "line")} added.
      </Note>
    </>
  );
}

function useChangedLines(before: string, after: string): Line[] {
  const diff = useModule(loadDiff);
  return useMemo(
    () => diff?.changedLines(before, after) ?? [...linesOf(before, "−"), ...linesOf(after, "+")],
    [diff, before, after],
  );
}

function LastLineBreak({ before, after }: { before: string; after: string }): JSX.Element | null {
  if (!before || !after || before.endsWith("\n") === after.endsWith("\n")) return null;
  return <p class="caption">The line break at the end is {after.endsWith("\n") ? "added" : "removed"}.</p>;
}

function EditView({ edit }: { edit: Edit }): JSX.Element {
  return (
    <>
      <Lines lines={useChangedLines(edit.old, edit.new)} />
      <LastLineBreak before={edit.old} after={edit.new} />
      {edit.all && (
        <p class="caption">
          <b>Every occurrence</b> in the file is replaced.
        </p>
      )}
    </>
  );
}
