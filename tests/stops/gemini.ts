import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cutOff, fills } from "../harness/dialects.ts";
import { geminiOn } from "../harness/gemini.ts";
import { BRIDGE } from "../harness/host.ts";
import { apiError, say, silence, tool } from "../harness/model.ts";

/** A dialog that fires no hook is known once the terminal has stood still for a few looks. */
const ONCE_STILL_MS = 5000;
const SPENT = {
  status: 429,
  error: { code: 429, status: "RESOURCE_EXHAUSTED", message: "Quota exceeded. Please retry in 18000s" },
};
const press = (key) => (gemini) => gemini.pressCalmly(key);

/** Starts Gemini CLI, prompts it, and waits until its terminal has `shown`. */
async function stopsAt(host, shown, ...replies) {
  const gemini = await (await geminiOn(host, { defaults: true })).open();
  await gemini.prompt("Go", ...replies);
  await gemini.shows(shown);
  return gemini;
}

/** A reply that is `first` once, and `then` from there on. */
function onceThen(first, then) {
  const replies = [first];
  return () => replies.shift() ?? then;
}

export const STOPS = [
  {
    name: "leave to run a command",
    raise: (host) => stopsAt(host, "Allow once", tool("run_shell_command", { command: "touch made" })),
    state: "blocked",
    says: "touch made",
    pages: 1,
    resume: press("1"),
  },
  {
    name: "a plan",
    async raise(host) {
      const { open } = await geminiOn(host, { defaults: true });
      const gemini = await open({ args: ["--approval-mode", "plan"] });
      const write = tool("write_file", { file_path: "steps.md", content: "# Steps\n\n- Add a table\n" });
      await gemini.prompt("Go", write, tool("exit_plan_mode", { plan_filename: "steps.md" }));
      await gemini.shows("Ready to start implementation");
      return gemini;
    },
    state: "blocked",
    says: "Add a table",
    pages: 1,
    resume: press("Enter"),
  },
  {
    name: "the dialog for a usage limit",
    raise: (host) => stopsAt(host, "Usage limit reached", onceThen(SPENT, silence())),
    state: "blocked",
    says: "usage limit",
    within: ONCE_STILL_MS,
    pages: 1,
    // "Keep trying". The model then takes its time, so only the terminal shows that the dialog has closed.
    resume: press("Enter"),
  },
  {
    name: "the same dialog under `run`, and then the error that Stop leads to",
    async raise(host) {
      const gemini = await (await geminiOn(host, { defaults: true })).open({ wrap: [BRIDGE, "run", "--"] });
      await gemini.prompt("Go", SPENT);
      await gemini.shows("Usage limit reached");
      return gemini;
    },
    state: "blocked",
    says: /Usage limit reached for .*Access resets at/s,
    within: ONCE_STILL_MS,
    pages: 1,
    async resume(gemini, _host, device) {
      await gemini.pressCalmly("Down");
      await gemini.pressCalmly("Enter");
      await device.sees(/./, "paused", ({ card }) =>
        /Paused until.*Quota exceeded/.test(card.requests[0]?.ask),
      );
      await gemini.prompt("Try again");
    },
  },
  {
    name: "the dialog for a loop",
    async raise(host) {
      const { open, model } = await geminiOn(host, { defaults: true });
      const gemini = await open();
      const again = Array(6).fill(tool("list_directory", { dir_path: "." }));
      // The model is warned once, in a message of the program's own, and does the same again.
      model.on(
        "System: Potential loop detected. Details: Repeated tool call: list_directory with arguments " +
          `{"dir_path":"."}. Please take a step back and confirm you're making forward progress. If not, take a ` +
          "step back, analyze your previous actions and rethink how you're approaching the problem. Avoid " +
          "repeating the same tool calls or responses without new results.",
        again,
      );
      await gemini.prompt("Go", again);
      await gemini.shows("A potential loop was detected");
      return gemini;
    },
    state: "blocked",
    says: /A potential loop was detected.*list_directory/,
    within: ONCE_STILL_MS,
    pages: 1,
    resume: press("Enter"),
  },
  {
    name: "a reply cut off at the output limit",
    raise: (host) => stopsAt(host, "Response truncated", [say("Half a tho"), cutOff("MAX_TOKENS")]),
    state: "blocked",
    says: "Response truncated due to token limits",
    pages: 1,
    resume: (gemini) => gemini.prompt("Finish it"),
  },
  {
    name: "a full context window",
    async raise(host) {
      const list = tool("list_directory", { dir_path: "." });
      return stopsAt(host, "might exceed the context window", [list, fills(2_000_000)]);
    },
    state: "blocked",
    says: "might exceed the context window limit",
    pages: 1,
  },
  {
    name: "a key that is refused",
    raise: (host) =>
      stopsAt(host, "The key has expired", apiError(401, "unauthenticated", "The key has expired")),
    state: "blocked",
    says: "The key has expired",
    pages: 1,
  },
  {
    name: "a short retry, and then a hook of the user's that carries the turn on",
    async raise(host) {
      const { open, model } = await geminiOn(host, { defaults: true });
      const path = join(host.env.GEMINI_CLI_HOME, ".gemini", "settings.json");
      const settings = JSON.parse(readFileSync(path, "utf8"));
      const command = `echo '{"decision":"deny","reason":"${model.on("Carry on", silence)}"}'`;
      settings.hooks.AfterAgent.push({ hooks: [{ type: "command", command }] });
      writeFileSync(path, JSON.stringify(settings));
      const gemini = await open();
      await gemini.prompt("Go", onceThen(apiError(503, "unavailable", "Overloaded"), say("First pass.")));
      await model.hears("Carry on");
      return gemini;
    },
    state: "working",
    pages: 0,
  },
  {
    name: "`-p` meets an error",
    async raise(host) {
      const { run, model } = await geminiOn(host, { defaults: true });
      await run(["-p", model.on("Go", apiError(400, "invalid", "The model is gone"))]).exited();
    },
    state: "done",
    says: "The model is gone",
    pages: 1,
  },
];
