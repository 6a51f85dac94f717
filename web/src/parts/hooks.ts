// What a view holds over time: code that loads on demand, what a tap started, and what was typed.
import { useEffect, useState } from "preact/hooks";
import { explain } from "../client/trouble.ts";

const loaded = new Map<unknown, unknown>();

/** The module once it has loaded, and null if it could not. `load` must be the same function each time. */
export function useModule<T>(load: () => Promise<T>): T | undefined | null {
  const [, redraw] = useState(0);
  const [failed, setFailed] = useState<unknown>();
  useEffect(() => {
    if (loaded.has(load)) return;
    load().then(
      (module) => redraw(loaded.set(load, module).size),
      () => setFailed(() => load),
    );
  }, [load]);
  return (loaded.get(load) as T | undefined) ?? (failed === load ? null : undefined);
}

export interface Task {
  busy: boolean;
  error?: string;
  run(work: () => Promise<unknown>): void;
}

export function useTask(): Task {
  const [state, setState] = useState<Omit<Task, "run">>({ busy: false });
  const run = (work: () => Promise<unknown>) => {
    if (state.busy) return;
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (error) => setState({ busy: false, error: explain(error) }),
    );
  };
  return { ...state, run };
}

/** More than anyone has half written at once. Past it, the draft that was changed longest ago goes. */
const MAX_DRAFTS = 200;
const drafts = new Map<string, unknown>();

/** State that outlasts its view, until the app is closed: what was typed survives a dropped connection. */
export function useDraft<T>(key: string, empty: T): [T, (draft: T) => void] {
  const [, redraw] = useState<unknown>();
  const change = (draft: T) => {
    drafts.delete(key);
    drafts.set(key, draft);
    if (drafts.size > MAX_DRAFTS) drafts.delete(drafts.keys().next().value ?? "");
    redraw({});
  };
  return [(drafts.get(key) as T | undefined) ?? empty, change];
}
