// Beckon's plugin for OpenCode. `agent-bridge install` writes this file and `agent-bridge uninstall` deletes it.
// It passes events to `agent-bridge hook opencode`, and a device's answers back. With no bridge it does nothing.
import { spawn } from "node:child_process";

const COMMAND = "exit 0";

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
  /** Open requests by id: `{ session, hook }`. */
  const requests = new Map();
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
      const session = { id, info, calls: new Map() };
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
      if (!steer) return;
      await post(root, steer.type === "stop" ? { url: `/session/${root.id}/abort` } : { say: steer.text });
    }
  }

  async function ask(session, fields) {
    const asking = hook(payload(session, { ...fields, call: session.calls.get(fields.tool?.callID) }));
    requests.set(fields.id, { session, hook: asking });
    for (const call of (await asking.reply) ?? []) {
      // A turn that is about to end would take a message and never act on it.
      if (call.afterTurn) session.afterTurn = call.afterTurn;
      else await post(session, call);
    }
  }

  /** Once its hook is gone, a request cannot reach the bridge after the news of its end. */
  async function close(id) {
    const asking = requests.get(id)?.hook;
    requests.delete(id);
    asking?.kill();
    await asking?.reply;
  }

  const openIn = (session) => [...requests].filter(([, request]) => request.session === session);

  async function toolEnded(session, id, failed, at) {
    const call = session.calls.get(id);
    if (session.calls.delete(id)) await tell(session, { type: "tool.after", at, call, failed });
  }

  async function idle(session, at) {
    const { error, words, afterTurn } = session;
    Object.assign(session, {
      busy: false,
      error: undefined,
      words: undefined,
      afterTurn: undefined,
      calls: new Map(),
    });
    await tell(session, { type: "idle", at, error, words });
    for (const [id] of openIn(session)) await close(id);
    if (afterTurn) post(session, { say: afterTurn });
    if (session.root === session) listen(session);
  }

  async function onEvent(type, properties, at) {
    const { sessionID, info, part, status, error } = properties;
    const session = await find(sessionID ?? info.id, info);
    if (type === "session.status" && status.type !== "idle") {
      if (!session.busy) await tell(session, { type: "prompt", at });
      Object.assign(session, { busy: true, error: undefined });
    } else if (type === "session.status" && session.busy) {
      await idle(session, at);
    } else if (type === "session.error" && session.busy) {
      // It counts only if the turn ends on it.
      session.error = { name: error.name, data: { message: error.data?.message } };
    } else if (type === "message.part.updated" && part.type === "text") {
      session.words = part.text;
    } else if (type === "message.part.updated") {
      await toolEnded(session, part.callID, true, at);
    } else if (type.endsWith(".asked")) {
      ask(session, { ...properties, type, at, metadata: undefined }).catch(() => {});
    } else if (/\.(replied|rejected)$/.test(type)) {
      await close(properties.requestID);
      await tell(session, { ...properties, type, at });
    } else if (type === "session.deleted") {
      sessions.delete(session.id);
      await tell(session, { type, at });
    }
  }

  const matters = (type, { part }) =>
    /^(session\.(created|status|error|deleted)|(permission|question)\.(asked|replied|rejected))$/.test(
      type,
    ) ||
    (type === "message.part.updated" &&
      (part.state?.status === "error" || (part.type === "text" && part.time?.end)));

  return {
    async event({ event: { type, properties } }) {
      if (matters(type, properties ?? {})) inTurn((at) => onEvent(type, properties, at));
    },
    async "chat.message"({ sessionID }, { message, parts }) {
      inTurn(async (at) => {
        const session = await find(sessionID);
        const { agent, model } = message;
        Object.assign(session, { busy: true, settings: { agent, model, variant: model?.variant } });
        // A message that is queued behind a request does not answer it.
        if (openIn(session).length > 0) return;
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
          session.listener?.kill();
          if (session.root === session) await tell(session, { type: "dispose", at });
        }
      }),
  };
};
