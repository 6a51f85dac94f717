// What a run has changed, or what a request would commit or push: a list of files, each of which opens to its diff.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { read } from "../client/reading.ts";
import { count } from "../model/words.ts";
import { Button } from "../parts/controls.tsx";
import { spelled } from "../parts/text.tsx";
import { device } from "../shell/state.ts";
import type { ChangedFile, FileChange, RequestId, Withheld } from "../wire/index.ts";
import { isAtWork, useAsked } from "./asking.ts";
import { Diff } from "./diff.tsx";
import { Pending } from "./pending.tsx";

const FOLLOW_MS = 5000;
/** More would push a card's buttons far down. */
const FILES_ON_A_CARD = 6;
/** Changes this small are open from the start. */
const OPEN_UP_TO = { files: 3, lines: 150 };

const CHANGES: Record<FileChange, string> = { added: "New", modified: "", deleted: "Deleted" };
const WITHHELD: Record<Withheld, string> = {
  secret: "Secret file, not shown",
  binary: "Binary, not shown",
  large: "Too large to show",
  link: "A link or a folder, not shown",
  unknown: "No earlier copy to compare with",
};

interface Props {
  run: Run;
  request?: RequestId;
}

export function Changes({ run, request }: Props): JSX.Element {
  const ask = () => read(device(), run, { type: "changes", request: request ?? null });
  const asked = useAsked(run, ask, run.envelope.since, isAtWork(run) ? FOLLOW_MS : undefined);
  const [showsAll, setShowsAll] = useState(!request);
  const { files = [], unlisted = 0, commits = [], caveat } = asked.value ?? {};
  const sum = (part: "added" | "removed") => files.reduce((total, file) => total + file[part], 0);
  const isSmall =
    !request && files.length <= OPEN_UP_TO.files && sum("added") + sum("removed") <= OPEN_UP_TO.lines;
  const shown = showsAll ? files : files.slice(0, FILES_ON_A_CARD);
  const nothing = request ? "No file would change." : "No file has changed since this run began.";
  return (
    <div class="stack changes">
      <Pending run={run} asked={asked} />
      {asked.value && (
        <p class="spread">
          <b>{files.length > 0 ? count(files.length + unlisted, "file") : nothing}</b>
          <Counts added={sum("added")} removed={sum("removed")} />
        </p>
      )}
      {commits.length > 0 && (
        <ul class="commits" aria-label="Commits">
          {commits.map((commit) => (
            <li key={commit}>{spelled(commit)}</li>
          ))}
        </ul>
      )}
      {shown.length > 0 && (
        <ul class="panel rows" aria-label="Changed files">
          {shown.map((file) => (
            <File key={file.id} {...{ run, request, file }} version={asked.value} startsOpen={isSmall} />
          ))}
        </ul>
      )}
      {shown.length < files.length && (
        <Button kind="quiet" harmless onClick={() => setShowsAll(true)}>
          Show all {files.length} files
        </Button>
      )}
      {unlisted > 0 && <p class="caption">{unlisted} more are not listed.</p>}
      {caveat && <p class="caption">{spelled(caveat)}</p>}
    </div>
  );
}

function Counts({ added, removed }: Pick<ChangedFile, "added" | "removed">): JSX.Element {
  return (
    <span class="counts">
      {added > 0 && <span class="plus">+{added}</span>}
      {removed > 0 && <span class="minus">−{removed}</span>}
    </span>
  );
}

interface FileProps extends Props {
  file: ChangedFile;
  /** Changes with each list, after which the diff may have too. */
  version: unknown;
  startsOpen: boolean;
}

function File({ startsOpen, ...props }: FileProps): JSX.Element {
  const { file } = props;
  const [isOpen, setOpen] = useState(startsOpen);
  const nameAt = file.path.lastIndexOf("/") + 1;
  const heading = (
    <>
      <span class="path">
        <span class="faint">{spelled(file.path.slice(0, nameAt), true)}</span>
        {spelled(file.path.slice(nameAt), true)}
        {file.moved_from && <small>Moved from {spelled(file.moved_from, true)}</small>}
        {file.withheld && <small>{WITHHELD[file.withheld]}</small>}
      </span>
      {CHANGES[file.change] && <span class="tag">{CHANGES[file.change]}</span>}
      <Counts {...file} />
    </>
  );
  if (file.withheld) return <li class="file">{heading}</li>;
  return (
    <li>
      <button type="button" class="file more" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        {heading}
      </button>
      {isOpen && <FileDiff {...props} />}
    </li>
  );
}

function FileDiff({ run, request, file, version }: Omit<FileProps, "startsOpen">): JSX.Element {
  const ask = () => read(device(), run, { type: "diff", request: request ?? null, file: file.id });
  const asked = useAsked(run, ask, version);
  const hunks = asked.value?.hunks;
  return (
    <>
      <Pending run={run} asked={asked} />
      {hunks?.length === 0 && (
        <p class="caption waiting">
          {file.change === "modified"
            ? "Its text is the same, but for any secret and the ends of its lines. Its name or its mode may differ."
            : "It is empty."}
        </p>
      )}
      {hunks && <Diff run={run} path={file.path} hunks={hunks} takesComments={!request} />}
    </>
  );
}
