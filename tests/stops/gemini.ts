import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cutOff, fills } from "../harness/dialects.ts";
import { geminiOn } from "../harness/gemini.ts";
import { BRIDGE } from "../harness/host.ts";
import { apiError, say, silence, tool } from "../harness/model.ts";
import { outlastsTheWatchdog, QUICK_TICKS } from "../harness/stop.ts";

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

const opensAt =
  (shows, setUp, start = {}) =>
  async (host) =>
    (await geminiOn(host, { defaults: true, ...setUp })).open({ ...start, shows });
const SIGNED_OUT = { settings: { security: {} } };

/** Has the model run a command that Gemini CLI does not ask about. */
async function runsUnasked(host, command, shown, settings = {}) {
  const gemini = await (await geminiOn(host, { defaults: true, settings })).open({ args: ["--yolo"] });
  await gemini.prompt("Go", tool("run_shell_command", { command }), say("Finished."));
  await gemini.shows(shown);
  await gemini.leave();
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
  {
    name: "how to sign in",
    raise: opensAt("How would you like to authenticate", SIGNED_OUT),
    state: "blocked",
    says: "how to sign in",
    within: ONCE_STILL_MS,
    pages: 1,
  },
  {
    name: "how to sign in, under `run`",
    raise: opensAt("How would you like to authenticate", SIGNED_OUT, { wrap: [BRIDGE, "run", "--"] }),
    state: "blocked",
    says: "How would you like to authenticate",
    within: ONCE_STILL_MS,
    pages: 1,
    async resume(gemini) {
      await gemini.pressCalmly("Enter");
      await gemini.shows("Enter Gemini API Key");
      await gemini.pressCalmly("Enter");
    },
  },
  {
    name: "a command that asks something",
    raise: (host) => runsUnasked(host, "read -p 'Overwrite it? [y/N] ' a; sleep 600", "Tab to focus"),
    state: "blocked",
    says: /waiting for input.*Overwrite it/,
    within: ONCE_STILL_MS,
    pages: 1,
    async resume(gemini) {
      await gemini.pressCalmly("Tab");
      await gemini.shows("to unfocus");
      await gemini.press("y", "Enter");
    },
  },
  {
    name: "a sign-in that fails, and holds up the prompt on its command line",
    raise: opensAt(
      "How would you like to authenticate",
      { settings: { security: { auth: { selectedType: "vertex-ai" } } } },
      { args: ["-i", "Go"] },
    ),
    state: "blocked",
    says: "how to sign in",
    within: 13_000,
    pages: 1,
  },
  {
    name: "a command that prints for longer than its timeout",
    host: QUICK_TICKS,
    async raise(host) {
      host.write("build.sh", "for n in $(seq 5000); do echo Compiling part $n; sleep 0.2; done");
      const settings = { tools: { shell: { inactivityTimeout: 3 } } };
      const gemini = await runsUnasked(host, "sh build.sh", "Compiling part", settings);
      await gemini.shows(/Compiling part [3-9]\d/);
      await outlastsTheWatchdog(host);
    },
    state: "working",
    pages: 0,
  },
  {
    name: "whether to trust the folder, answered with a No",
    raise: opensAt("Do you trust", { trusted: false }),
    state: "blocked",
    says: "whether to trust",
    within: ONCE_STILL_MS,
    pages: 1,
    resume: press("3"),
  },
  {
    name: "a command that is quiet within its timeout",
    host: QUICK_TICKS,
    async raise(host) {
      await runsUnasked(host, "sleep 600", "sleep 600");
      await outlastsTheWatchdog(host);
    },
    state: "working",
    pages: 0,
  },
  {
    name: "a command that asks something, and is answered after the daemon has restarted",
    raise: (host) => runsUnasked(host, "read -p 'Overwrite it? [y/N] ' a; sleep 600", "Tab to focus"),
    state: "blocked",
    within: ONCE_STILL_MS,
    pages: 1,
    async resume(gemini, host) {
      await host.ok(["daemon", "restart"]);
      await gemini.pressCalmly("Tab");
      await gemini.shows("to unfocus");
      await gemini.press("y", "Enter");
    },
  },
];
