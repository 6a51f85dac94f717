import { cutOff } from "../harness/dialects.ts";
import { apiError, say, silence, tool } from "../harness/model.ts";
import { opencodeOn } from "../harness/opencode.ts";
import { AT_A_SHELL } from "../harness/stop.ts";

const DIALOG = "Permission required";
const tooMany = (seconds) =>
  apiError(429, "rate_limit", "The plan is used up", { "retry-after": `${seconds}` });
const press = (key) => (opencode) => opencode.pressCalmly(key);

/** Starts OpenCode, prompts it, and waits until its terminal has `shown`. */
async function stopsAt(host, shown, ...replies) {
  const opencode = await (await opencodeOn(host, { defaults: true })).open();
  await opencode.prompt("Go", ...replies);
  await opencode.shows(shown);
  return opencode;
}

async function runs(host, ...replies) {
  const { run, model } = await opencodeOn(host, { defaults: true });
  await run(["run", model.on("Go", ...replies)]).exited();
}

export const STOPS = [
  {
    name: "leave to read a .env file",
    raise: (host) => stopsAt(host, DIALOG, tool("read", { filePath: host.write(".env", "A=1\n") })),
    state: "blocked",
    says: ".env",
    pages: 1,
    resume: press("Enter"),
  },
  {
    name: "the same call three times",
    raise: (host) => stopsAt(host, DIALOG, Array(3).fill(tool("glob", { pattern: "*.lost" }))),
    state: "blocked",
    says: /\*\.lost.*doom_loop/s,
    pages: 1,
    async resume(_opencode, _host, device) {
      await device.allow(await device.request("Go"));
    },
  },
  {
    name: "hours' wait for quota, in a subagent",
    async raise(host) {
      const { open, model } = await opencodeOn(host, { defaults: true });
      const opencode = await open();
      const prompt = model.on("Look around", tooMany(16_000));
      await opencode.prompt("Go", tool("task", { description: "Look", subagent_type: "general", prompt }));
      await model.hears(prompt);
      return opencode;
    },
    state: "blocked",
    says: /Paused until .*\d\d:\d\d.*The plan is used up/,
    pages: 1,
  },
  {
    name: "five hours' wait for quota",
    raise: (host) => stopsAt(host, /retrying in [45]h/, tooMany(18_000)),
    state: "blocked",
    says: /Paused until .*\d\d:\d\d.*The plan is used up/,
    pages: 1,
    async resume(opencode) {
      await opencode.pressCalmly("Escape");
      await opencode.shows("again to interrupt");
      await opencode.press("Escape");
    },
  },
  {
    name: "a short retry, and an overflow that it compacts",
    raise(host) {
      const troubles = [
        tooMany(1),
        apiError(400, "invalid", "The input exceeds the context window of this model"),
      ];
      return stopsAt(host, /Compaction[\s\S]*Done\.[\s\S]*Done\./, () => troubles.shift() ?? say("Done."));
    },
    state: "idle",
    says: "Done.",
    pages: 0,
  },
  {
    name: "retries that all fail",
    async raise(host) {
      const overloaded = apiError(503, "unavailable", "No capacity left", { "retry-after-ms": "20" });
      return stopsAt(host, "No capacity left", overloaded);
    },
    state: "blocked",
    says: "No capacity left",
    pages: 1,
  },
  {
    name: "a reply cut off at the output limit",
    raise: (host) => stopsAt(host, "Half a tho", [say("Half a tho"), cutOff("length")]),
    state: "blocked",
    says: "limit on output length",
    pages: 1,
    resume: (opencode) => opencode.prompt("Finish it"),
  },
  {
    name: "a content filter",
    raise: (host) => stopsAt(host, "content filter", [say("Well"), cutOff("content_filter")]),
    state: "blocked",
    says: "blocked by the provider's content filter",
    pages: 1,
  },
  {
    name: "`run` with a key that is refused",
    raise: (host) => runs(host, apiError(401, "authentication_error", "The key has expired")),
    state: "done",
    says: "The key has expired",
    pages: 1,
  },
  {
    name: "`run` refuses itself a folder outside the project",
    raise: (host) => runs(host, tool("read", { filePath: "/etc/passwd" })),
    state: "done",
    says: /without its approval.*passwd/is,
    pages: 1,
  },
  {
    name: "Ctrl+C on `run`",
    async raise(host) {
      const { open, model } = await opencodeOn(host, { defaults: true });
      const opencode = await open({
        args: ["run", model.on("Go", silence)],
        wrap: AT_A_SHELL,
        shows: "build",
      });
      await model.hears("Go");
      await host.seesRun("working", (run) => run.state === "working");
      await opencode.press("C-c");
    },
    state: "done",
    pages: 0,
  },
];
