// Beckon's plugin for OpenCode. `agent-bridge install` writes this file and `agent-bridge uninstall` deletes it.
// It passes events to `agent-bridge hook opencode`, and a device's answers back. With no bridge it does nothing.
import { spawn } from "node:child_process";
import { isatty } from "node:tty";

const COMMAND = "exit 0";
/** OpenCode goes on from an error, or ends the turn, at once. After this long it has done neither. */
const ERROR_SETTLES_MS = 1000;
/** The longest that Ctrl+C waits for the bridge to hear of it. */
const LAST_WORD_MS = 500;
const LISTEN_AGAIN_MS = 10_000;
/** With any event that answers a request. The rest, such as a changed file or a toast, hold no session up. */
const FOLLOWED = /^session\.(created|status|error|deleted)$|^message\.(part\.)?updated$|\.asked$/;

/** An error without the provider's whole reply. */
function brief(error) {
  const { message, statusCode } = error?.data ?? {};
  return { name: error?.name ?? "UnknownError", data: { message, statusCode } };
}

/** Gives the hook's process, and a promise of its reply: nothing, on any trouble. */
function hook(payload, ...flags) {
  let child;
  const reply = new Promise((resolve) => {
    let output = "";
    child = spawn("/bin/sh", ["-c", COMMAND, "sh", ...flags], { stdio: ["pipe", "pipe", "ignore"] });
    child.on("error", () => resolve("")).on("close", () => resolve(output));
    child.stdout.setEncoding("utf8").on("data", (text) => {
      output += text;
    });
    child.stdin.on("error", () => {}).end(JSON.stringify(payload));
  });
  return { kill: () => child?.kill(), reply: reply.then(JSON.parse).catch(() => undefined) };
}

export const Beckon = async ({ client, directory }) => {
  const sessions = new Map();
  /** Open requests by id: `{ session, hook, fields }`. */
  const requests = new Map();
  /** The session of the last prompt, which gets a request that names none. */
  let latest;
  let queue = Promise.resolve();

  /** One step at a time, so that the bridge hears of things in the order in which they happened. */
  function inTurn(step) {
    const at = Date.now();
    queue = queue.then(() => step(at)).catch(() => undefined);
    return queue;
  }

  async function find(id, known = undefined) {
    if (!sessions.has(id)) {
      const info = known ?? (await client.session.get({ path: { id } })).data;
      // `turn` holds what is known of the turn under way, and `early` an error that came with no turn.
      const session = { id, info, calls: new Map(), turn: undefined, early: undefined };
      session.root = info.parentID ? (await find(info.parentID)).root : session;
      sessions.set(id, session);
    }
    return sessions.get(id);
  }

  function payload({ id, info, root }, fields) {
    const child = info.parentID && { id, agent: info.agent, title: info.title };
    return { ...fields, session: root.id, child, cwd: info.directory ?? directory };
  }

  const tell = (session, fields) => hook(payload(session, fields)).reply;

  /** With no agent named, OpenCode would take its default one, and so leave plan mode. */
  function post({ root }, { url, body, say }) {
    const message = say && { ...root.settings, parts: [{ type: "text", text: say }] };
    const call = { url: url ?? `/session/${root.id}/prompt_async`, body: body ?? message };
    return client._client.post(call).catch(() => {});
  }

  async function listen(root) {
    while (!root.listener) {
      root.listener = hook(payload(root, { type: "listen" }), "--listen");
      const steer = await root.listener.reply;
      root.listener = undefined;
      if (!steer) return listenLater(root);
      if (steer.type === "stop") {
        await post(root, { url: `/session/${root.id}/abort` });
      } else {
        const isTaken = (await post(root, { say: steer.text }))?.response?.ok === true;
        await inTurn((at) => tell(root, { type: "message.taken", at, id: steer.id, isTaken }));
      }
    }
  }

  /** Steering may be turned on while the session is idle. */
  function listenLater(root) {
    clearTimeout(root.retry);
    root.retry = setTimeout(() => sessions.has(root.id) && listen(root), LISTEN_AGAIN_MS);
    root.retry.unref?.();
  }

  async function ask(session, { metadata, ...fields }) {
    // A suspected loop names no call, but has the input that was repeated.
    const repeated = metadata?.input && { tool: metadata.tool, args: metadata.input };
    const call = session.calls.get(fields.tool?.callID) ?? repeated;
    const asking = hook(payload(session, { ...fields, call }));
    requests.set(fields.id, { session, hook: asking, fields: { ...fields, call } });
    for (const reply of (await asking.reply) ?? []) {
      // A turn that is about to end would take a message and never act on it.
      if (reply.afterTurn) session.afterTurn = reply.afterTurn;
      else await post(session, reply);
    }
  }

  /** Once its hook is gone, a request cannot reach the bridge after the news of its end. */
  async function close(id) {
    const asking = requests.get(id)?.hook;
    requests.delete(id);
    asking?.kill();
    await asking?.reply;
  }

  async function resolved(session, fields) {
    const asked = requests.get(fields.requestID)?.fields;
    await close(fields.requestID);
    await tell(session, { ...fields, asked });
  }

  const openIn = (session) => [...requests].filter(([, request]) => request.session === session);

  async function toolEnded(session, id, failed, at) {
    const call = session.calls.get(id);
    if (!session.calls.delete(id)) return;
    await tell(session, { type: "tool.after", at, call, failed });
    // The bridge takes the end of a tool for work, yet another subagent may still be waiting.
    for (const held of heldIn(session)) {
      const { retry } = held.turn;
      await tell(held, { type: "session.status", at, status: retry.status, retry });
    }
  }

  async function endTurn(session, at) {
    const { error = session.early, words, finish, retry } = session.turn ?? {};
    const { afterTurn } = session;
    session.hasFailed = Boolean(error);
    session.turn = undefined;
    session.early = undefined;
    session.afterTurn = undefined;
    session.calls = new Map();
    await tell(session, { type: "idle", at, error, words, finish, retry });
    for (const [id] of openIn(session)) await close(id);
    if (afterTurn) post(session, { say: afterTurn });
    if (session.root === session) listen(session);
  }

  async function onStatus(session, status, at) {
    if (status.type === "idle") {
      if (session.turn) await endTurn(session, at);
      return;
    }
    if (!session.turn) await tell(session, { type: "prompt", at });
    session.turn ??= {};
    const { turn } = session;
    turn.error = undefined;
    session.early = undefined;
    // Each attempt is announced as busy, so only the model's output ends a row of retries.
    if (status.type === "retry") turn.retry = { since: turn.retry?.since ?? at, next: status.next, status };
    if (status.type === turn.status && status.type !== "retry") return;
    const previous = turn.status;
    turn.status = status.type;
    if (status.type === "busy" && [undefined, "retry"].includes(previous)) return;
    await tell(session, { type: "session.status", at, status, previous, retry: turn.retry });
  }

  /** An error counts if the turn ends on it, or if nothing follows it. */
  function onError(session, given) {
    // One failure can be told twice, the second time after its turn.
    if (!session.turn && session.hasFailed) return;
    const error = brief(given);
    if (session.turn) session.turn.error = error;
    else session.early = error;
    const settle = async (at) => {
      const isLastWord = (session.turn?.error ?? session.early) === error;
      if (!isLastWord || session.calls.size > 0 || openIn(session).length > 0) return;
      await endTurn(session, at);
    };
    // An overflow begins a compaction, which can take longer to show.
    if (error.name !== "ContextOverflowError") setTimeout(() => inTurn(settle), ERROR_SETTLES_MS).unref?.();
  }

  async function onPart(session, part, at) {
    const { turn, root } = session;
    const isOutput =
      ["reasoning", "tool", "step-finish"].includes(part.type) || (part.type === "text" && part.time);
    if (turn?.retry && isOutput) {
      turn.retry = undefined;
      if (heldIn(root).length === 0) await tell(session, { type: "resumed", at });
    }
    if (turn && part.type === "text" && part.time?.end) turn.words = part.text;
    if (part.state?.status === "error") await toolEnded(session, part.callID, true, at);
  }

  /** Of a main session and its subagents, those that wait to try the model again. */
  const heldIn = (root) => [...sessions.values()].filter((other) => other.root === root && other.turn?.retry);

  async function onEvent(type, properties, at) {
    const { info, part } = properties;
    const own = type.startsWith("session.") ? info : undefined;
    const id = properties.sessionID ?? part?.sessionID ?? info?.sessionID ?? own?.id;
    // An error that names no session, such as a skill that cannot be read, stops none.
    if (!id && (type === "session.error" || !latest)) return;
    const session = id ? await find(id, own) : latest;
    if (type === "session.status") {
      await onStatus(session, properties.status, at);
    } else if (type === "session.error") {
      onError(session, properties.error);
    } else if (type === "message.updated") {
      if (session.turn && info.finish) session.turn.finish = info.finish;
      if (session.turn && info.error) session.turn.error ??= brief(info.error);
    } else if (type === "message.part.updated") {
      await onPart(session, part, at);
    } else if (type.endsWith(".asked")) {
      ask(session, { ...properties, id: properties.id ?? properties.requestID ?? type, type, at }).catch(
        () => {},
      );
    } else if (type === "session.deleted") {
      sessions.delete(session.id);
      await tell(session, { type, at });
    } else if (properties.requestID) {
      await resolved(session, { ...properties, type, at });
    }
  }

  /** `opencode run` dies of Ctrl+C without a word, which would look like a crash. It still dies of it, just after. */
  function onInterrupt() {
    const isFatal = process.listenerCount("SIGINT") === 0;
    const told = inTurn(async (at) => {
      if (latest?.turn) await tell(latest, { type: "idle", at, error: { name: "MessageAbortedError" } });
    });
    const late = new Promise((resolve) => setTimeout(resolve, LAST_WORD_MS));
    if (isFatal) Promise.race([told, late]).then(() => process.kill(process.pid, "SIGINT"));
  }
  if (isatty(0) && process.argv.includes("run")) process.prependOnceListener("SIGINT", onInterrupt);

  return {
    async event({ event: { type, properties = {} } }) {
      const matters = FOLLOWED.test(type) || properties.requestID;
      if (matters) inTurn((at) => onEvent(type, properties, at));
    },
    async "chat.message"({ sessionID }, { message, parts }) {
      inTurn(async (at) => {
        const session = await find(sessionID);
        const { agent, model } = message;
        latest = session.root;
        session.settings = { agent, model, variant: model?.variant };
        session.early = undefined;
        session.turn ??= {};
        // A message that is queued behind a request or a retry ends neither.
        const isWaiting = session.turn.status && session.turn.status !== "busy";
        if (openIn(session).length > 0 || isWaiting || heldIn(session).length > 0) return;
        const text = parts.find((part) => part.type === "text" && !part.synthetic)?.text;
        await tell(session, { type: "prompt", at, text, agent });
        listen(session.root);
      });
    },
    async "tool.execute.before"({ sessionID, callID, tool }, { args }) {
      const reply = await inTurn(async (at) => {
        const session = await find(sessionID);
        const call = { id: callID, tool, args };
        // Where a model gives two calls one id, a request could be either's, so neither input is shown.
        session.calls.set(callID, session.calls.has(callID) ? { id: callID, tool } : call);
        return tell(session, { type: "tool.before", at, call });
      });
      if (reply?.refusal) throw new Error(reply.refusal);
    },
    async "tool.execute.after"({ sessionID, callID }, result) {
      inTurn(async (at) => toolEnded(await find(sessionID), callID, Boolean(result?.metadata?.exit), at));
    },
    dispose: () =>
      inTurn(async (at) => {
        for (const [id] of requests) await close(id);
        for (const session of sessions.values()) {
          // `opencode run` exits on an error without waiting for the turn's end.
          if (session.turn?.error || session.early) await endTurn(session, at);
          session.listener?.kill();
          if (session.root === session) await tell(session, { type: "dispose", at });
        }
      }),
  };
};
