// One connection's worth of messages over long polling. It is loaded only where no WebSocket gets through.
import type { FromRelay, Poll, ToRelay } from "../wire/index.ts";
import type { Api } from "./api.ts";
import type { Ends, Send } from "./transport.ts";

export async function openPoll(api: Api, hello: ToRelay, { receive, life }: Ends): Promise<Send> {
  const { signal } = life;
  const { session } = await api.request<Poll>("POST", "poll", { body: hello, signal });
  const post = <T>(path: string, body?: unknown) =>
    api.request<T>("POST", `poll/${path}`, { body, signal, headers: { "beckon-poll": session } });
  const end = () => life.abort();
  const listen = async () => {
    while (!signal.aborted) for (const message of await post<FromRelay[]>("receive")) receive(message);
  };
  listen().catch(end);
  let sending: Promise<unknown> = Promise.resolve();
  return (message) => {
    sending = sending.then(() => signal.aborted || post("send", [message])).catch(end);
  };
}
