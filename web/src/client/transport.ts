// One connection's worth of messages, over a WebSocket. It does not retry.
import type { FromRelay, ToRelay } from "../wire/index.ts";
import type { Api } from "./api.ts";

/** A proxy that swallows the upgrade may never answer; past this, polling is the quicker way. */
const UPGRADE_MS = 5000;

export interface Ends {
  receive(message: FromRelay): void;
  /** Aborted by either side to end the connection. */
  life: AbortController;
}

export type Send = (message: ToRelay) => void;

/** Resolves once the relay has said something, and with undefined where no WebSocket gets through. */
export function openSocket(
  api: Api,
  hello: Promise<ToRelay>,
  { receive, life }: Ends,
): Promise<Send | undefined> {
  return new Promise<Send | undefined>((resolve) => {
    if (!api.platform.WebSocket) return resolve(undefined);
    const socket = new api.platform.WebSocket(`${api.relay.replace(/^http/i, "ws")}/v1/socket`);
    const send: Send = (message) => socket.send(JSON.stringify(message));
    let heard = false;
    const end = () => {
      clearTimeout(timer);
      life.signal.removeEventListener("abort", end);
      socket.onopen = socket.onmessage = socket.onclose = null;
      socket.close();
      if (heard) life.abort();
      resolve(undefined);
    };
    const timer = setTimeout(end, UPGRADE_MS);
    life.signal.addEventListener("abort", end);
    socket.onerror = () => {};
    socket.onclose = end;
    socket.onopen = () => hello.then(send).catch(end);
    socket.onmessage = ({ data }) => {
      heard = true;
      clearTimeout(timer);
      resolve(send);
      try {
        receive(JSON.parse(data));
      } catch {
        // Not a message that this version knows.
      }
    };
  }).catch(() => undefined);
}
