// Waiting, inside a view: for code that loads on demand, and for what a tap started.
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
