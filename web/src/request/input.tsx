// What a request asks for, in the form that suits it. All of it is shown, always.
import type { ComponentChild, JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { count } from "../model/words.ts";
import { Button } from "../parts/controls.tsx";
import { useModule } from "../parts/hooks.ts";
import { Exact, spelled } from "../parts/text.tsx";
import type { Ask, Edit, Input } from "../wire/index.ts";
import { Formatted } from "./formatted.tsx";
import { Lines, linesOf } from "./lines.tsx";

/** Longer commands are scripts, where a node for each word costs more than it helps. */
const MAX_TYPESET_CHARS = 4000;
/** The same, for a node at each line's end. */
const MAX_MARKED_LINES = 1000;

const loadDiff = () => import("./diff.ts");

const WANTS: Record<Input["type"], string> = {
  command: "Run a command",
  edit: "Edit a file",
  write: "Write a file",
  patch: "Apply a patch",
  url: "Fetch a page",
  arguments: "Use a tool",
};

export function wants(ask: Ask | undefined): string {
  if (ask?.type === "permission") return WANTS[ask.input.type];
  if (ask?.type === "questions")
    return ask.questions.length > 1 ? count(ask.questions.length, "question") : "A question";
  return ask?.type === "plan" ? "Review a plan" : "Needs a look";
}

/** Questions are not here: they are their own form. */
export function AskView({ ask }: { ask: Ask }): JSX.Element | null {
  if (ask.type === "questions") return null;
  if (ask.type === "notice") return <p class="prose">{spelled(ask.text)}</p>;
  return (
    <>
      {ask.type === "plan" ? <Plan markdown={ask.markdown} /> : <InputView input={ask.input} />}
      {ask.extra && (
        <>
          <p class="caption">Also in the input</p>
          <Exact text={ask.extra} />
        </>
      )}
    </>
  );
}

function InputView({ input }: { input: Input }): JSX.Element {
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
          {input.content ? (
            <Lines lines={linesOf(input.content, "")} />
          ) : (
            <p class="caption">The file will be empty.</p>
          )}
        </>
      );
    case "patch": {
      const lines = linesOf(input.patch, "");
      return <Lines lines={lines} tints={lines.map(({ text }) => text.charAt(0).replace("-", "−"))} />;
    }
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

function EditView({ edit }: { edit: Edit }): JSX.Element {
  const diff = useModule(loadDiff);
  const lines = useMemo(
    () => diff?.changedLines(edit.old, edit.new) ?? [...linesOf(edit.old, "−"), ...linesOf(edit.new, "+")],
    [diff, edit],
  );
  const ends = [edit.old, edit.new].map((text) => text.endsWith("\n"));
  return (
    <>
      <Lines lines={lines} />
      {edit.old && edit.new && ends[0] !== ends[1] && (
        <p class="caption">The line break at the end is {ends[1] ? "added" : "removed"}.</p>
      )}
      {edit.all && (
        <p class="caption">
          <b>Every occurrence</b> in the file is replaced.
        </p>
      )}
    </>
  );
}

function Plan({ markdown }: { markdown: string }): JSX.Element {
  const [source, setSource] = useState(false);
  return (
    <>
      {source ? (
        <Exact text={markdown} />
      ) : (
        <div class="plan">
          <Formatted text={markdown} />
        </div>
      )}
      <div class="links">
        <Button kind="quiet" onClick={() => setSource(!source)}>
          {source ? "Show formatted" : "Show source"}
        </Button>
      </div>
    </>
  );
}
