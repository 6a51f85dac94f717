// The audit record, for a view that shows some of it.
import { useEffect, useState } from "preact/hooks";
import { fetchRecords } from "../client/audit.ts";
import { AuditLog } from "../client/audit-log.ts";
import { explain } from "../client/trouble.ts";
import { device } from "../shell/state.ts";

/** No card tells of an auto-approval or of every sequel, so an open screen asks this often. */
const LOOK_EVERY_MS = 3000;

export const newLog = (): AuditLog => new AuditLog((cursor, limit) => fetchRecords(device(), cursor, limit));

/** Keeps a log current, if it `follows`, and read back as far as `enough` says. `wanted` changes whenever `enough` does. */
export function useAuditLog(
  enough: (log: AuditLog) => boolean,
  wanted: unknown,
  { follows = true } = {},
): { log: AuditLog; problem?: string } {
  const [log] = useState(newLog);
  const [last, setLast] = useState<{ problem?: string }>({});
  const isLive = device().status === "live";
  useEffect(() => {
    if (!isLive) return;
    let isOpen = true;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const read = async () => {
      try {
        await log.readNewer();
        await log.readOlder(() => !isOpen || enough(log));
        setLast({});
      } catch (error) {
        setLast({ problem: explain(error) });
      }
      if (isOpen && follows) timer = setTimeout(readIfShown, LOOK_EVERY_MS);
    };
    // A window that is shown again connects afresh, which starts this over.
    const readIfShown = () => document.hidden || read();
    void read();
    return () => {
      isOpen = false;
      clearTimeout(timer);
    };
  }, [isLive, wanted]);
  return { log, ...last };
}
