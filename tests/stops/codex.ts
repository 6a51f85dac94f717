import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { put } from "../harness/agent.ts";
import { APPROVAL, codexOn, escalated, fromScript } from "../harness/codex.ts";
import { apiError, say, silence, tool } from "../harness/model.ts";
import { AT_A_SHELL, outlastsTheWatchdog, QUICK_TICKS } from "../harness/stop.ts";
import { until } from "../harness/wait.ts";

const ALONE = ["--no-daemon"];
const AUTO_REVIEW = 'approvals_reviewer = "auto_review"';
const PLAN = say("<proposed_plan>\n# Steps\n\n- Add a table\n</proposed_plan>");
const TOO_LONG_TO_REVIEW = `*** Begin Patch\n*** Add File: .codex/words.txt\n${"+word word word word\n".repeat(100_000)}*** End Patch`;
const ASIDE = tool("request_user_input_async", {
  questions: [{ title: "Which database?", options: ["PostgreSQL", "SQLite"] }],
});

async function start(host, { args = [], settings = "" } = {}) {
  return (await codexOn(host, { defaults: true, settings })).open({ trust: true, args });
}

/** A row's `raise`: starts Codex, plays the model's `replies`, and waits until the terminal shows `text`. */
const prompted =
  (replies, text, { planning = false, ...options } = {}) =>
  async (host) => {
    const codex = await start(host, options);
    if (planning) {
      await codex.prompt("/plan");
      await codex.shows("Plan mode (");
    }
    await codex.prompt("Go", ...replies);
    await codex.shows(text);
    return codex;
  };

const RUN = ["agent-bridge", "run", "--"];

/** A row's `raise`: the model makes a call that says how long it will take. */
const waitsIn = (call) => async (host) => {
  await (await prompted([call], "Working")(host)).leave();
  await outlastsTheWatchdog(host);
};

/** A row's `raise`: with no daemon, Codex is in mid-turn when `end` comes. */
const endedBy = (end) => async (host) => {
  const { open, model } = await codexOn(host, { defaults: true });
  const codex = await open({ trust: true, args: ALONE, wrap: AT_A_SHELL });
  await codex.prompt("Go", silence);
  await model.hears("Go");
  await end(codex, host);
};

const presses = (key) => (codex) => codex.pressCalmly(key);

function usageLimit() {
  const resets_at = Math.floor(Date.now() / 1000) + 7200;
  return { status: 429, error: { type: "usage_limit_reached", plan_type: "plus", resets_at } };
}

export const STOPS = [
  {
    name: "a command that leaves the sandbox",
    raise: prompted([fromScript(escalated("touch made"))], "Would you like to run"),
    state: "blocked",
    says: "touch made",
    pages: 1,
    resume: presses("y"),
  },
  {
    name: "an MCP server's form",
    raise: prompted([fromScript(tool("mcp__ops__sign_in", { realm: "shop" }))], "Which account?", {
      // What "Always allow" saves, so that the call itself is no second stop.
      settings: '[mcp_servers.ops.tools.sign_in]\napproval_mode = "approve"',
    }),
    state: "blocked",
    says: "ops asks: Which account?",
    pages: 1,
    async resume(codex, _host, device) {
      await device.answer(await device.request("Go"), { type: "reply", answers: [["staging"]] });
      await codex.model.hears("sign-in: accept");
    },
  },
  {
    name: "a question in passing, after which the turn ends",
    raise: prompted([ASIDE, say("Waiting.")], "Waiting."),
    state: "blocked",
    says: "Which database?",
    pages: 1,
    async resume(codex, _host, device) {
      await device.answer(await device.request("Go"), { type: "reply", answers: [["SQLite"]] });
      await codex.model.hears('"answer":"SQLite"');
      await codex.shows("Re: Which database?");
    },
  },
  {
    name: "a plan, which a fresh session then takes on",
    raise: prompted([PLAN], "Implement this plan?", { planning: true }),
    state: "blocked",
    says: /Implement this plan\?.*Add a table/s,
    pages: 1,
    async resume(codex) {
      await codex.press("Down");
      await codex.pressCalmly("Enter");
    },
  },
  {
    name: "a usage limit",
    raise: prompted([usageLimit], "hit your usage limit"),
    state: "blocked",
    says: /Paused until .*\d\d:\d\d.*hit your usage limit/,
    pages: 1,
    resume: (codex) => codex.prompt("Again", say("Done.")),
  },
  {
    name: "a retry in five hours",
    // Its screen may show no more than that it is working.
    raise: prompted(
      [apiError(429, "rate_limit", "Slow down", { "retry-after": "18000" })],
      /reconnecting|working/i,
    ),
    state: "blocked",
    says: /Paused until .*\d\d:\d\d.*429/,
    // Only its log says for how long, and it writes that every ten seconds.
    within: 12_000,
    pages: 1,
    resume: presses("Escape"),
  },
  {
    name: "a short retry",
    async raise(host) {
      const codex = await start(host);
      const replies = [apiError(429, "rate_limit", "Slow down", { "retry-after": "2" })];
      await codex.prompt("Go", () => replies.shift() ?? say("Got through."));
      await codex.shows("Got through.");
    },
    state: "idle",
    says: "Got through.",
    pages: 0,
  },
  {
    name: "a safety stop",
    raise: prompted(
      [{ status: 403, error: { code: "misalignment_policy_violation", message: "Off its task" } }],
      "Chat stopped as a precaution",
    ),
    state: "blocked",
    says: "Chat stopped as a precaution: Off its task",
    pages: 1,
  },
  {
    name: "a goal that reaches its budget",
    async raise(host) {
      const codex = await start(host, { settings: "goals.max_goal_token_budget = 30" });
      await codex.prompt("/goal Ship the cart");
      await codex.shows(/Done\..*Done\./s);
      return codex;
    },
    state: "blocked",
    says: "Goal budget reached: Ship the cart",
    pages: 1,
    resume: (codex) => codex.prompt("Leave it"),
  },
  {
    name: "a subagent that fails after the turn has ended",
    async raise(host) {
      const codex = await start(host);
      const turnEnded = codex.shows("Delegated.");
      const failure = async () => (await turnEnded) && apiError(400, "invalid", "The model is gone");
      codex.model.onMention("Look around", failure);
      const spawn = tool("spawn_agent", { task_name: "look", message: "Look around", fork_turns: "none" });
      await codex.prompt("Go", { ...spawn, namespace: "collaboration" }, say("Delegated."));
      await turnEnded;
    },
    state: "blocked",
    says: /Subagent .* failed: The model is gone/,
    pages: 1,
  },
  {
    name: "a turn that the user's Stop hook carries on",
    async raise(host) {
      const { open, model } = await codexOn(host, { defaults: true });
      const path = join(host.env.CODEX_HOME, "hooks.json");
      const file = JSON.parse(readFileSync(path, "utf8"));
      const command = `echo '{"decision":"block","reason":"Carry on"}'`;
      file.hooks.Stop.push({ hooks: [{ type: "command", command }] });
      put(path, file);
      const codex = await open({ trust: true });
      await codex.prompt("Go", say("First pass."), silence);
      await model.hears("Carry on");
    },
    state: "working",
    says: "First pass.",
    pages: 0,
  },
  {
    name: "a patch that its own reviewer passes on",
    raise: prompted([tool("apply_patch", TOO_LONG_TO_REVIEW)], "Would you like to make", {
      settings: AUTO_REVIEW,
    }),
    state: "blocked",
    says: "apply_patch needs an answer",
    pages: 1,
    resume: presses("Escape"),
  },
  {
    name: "with no daemon, a goal that the model gives up",
    async raise(host) {
      const codex = await start(host, { args: ALONE });
      const givesUp = fromScript(tool("goals__update_goal", { status: "blocked" }));
      codex.model.onMention("Continue working toward", givesUp);
      await codex.prompt("/goal Ship the cart");
      await codex.shows("Done.");
    },
    state: "blocked",
    says: "Goal blocked: Ship the cart",
    pages: 1,
  },
  {
    name: "with no daemon, its own reviewer, chosen in the session",
    async raise(host) {
      const codex = await start(host, { args: ALONE });
      codex.model.onMention("touch made", APPROVAL);
      await codex.prompt("/permissions");
      await codex.shows("Approve for me");
      await codex.press("Down");
      await codex.pressCalmly("Enter");
      await codex.hides("Update Model Permissions");
      await codex.prompt("Go", fromScript(escalated("touch made")), say("Made."));
      await codex.shows("Made.");
      assert.ok(host.has("made"));
    },
    state: "idle",
    says: "Made.",
    pages: 0,
  },
  {
    name: "with no daemon, a question while planning",
    raise: prompted(
      [
        tool("request_user_input", {
          questions: [
            {
              id: "a",
              header: "A",
              question: "Which colour?",
              options: [{ label: "Red", description: "Warm" }],
            },
          ],
        }),
      ],
      "enter to submit",
      { planning: true, args: ALONE },
    ),
    state: "blocked",
    says: "Which colour?",
    pages: 1,
    resume: presses("Enter"),
  },
  {
    name: "with no daemon, a question in passing on which it sleeps",
    raise: prompted(
      [ASIDE, { ...tool("sleep", { duration_ms: 600_000 }), namespace: "clock" }],
      "1 question",
      {
        args: ALONE,
      },
    ),
    state: "blocked",
    says: "Which database?",
    pages: 1,
    resume: (codex) => codex.prompt("SQLite, please"),
  },
  {
    name: "`exec` as a worker, whose key is refused",
    async raise(host) {
      const { model, run } = await codexOn(host, { defaults: true });
      const prompt = model.on("Go", apiError(401, "invalid_api_key", "Incorrect API key"));
      const args = ["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", prompt];
      await run(args, {}, ["agent-bridge", "run", "--worker", "--"]).exited();
    },
    state: "done",
    says: "Incorrect API key",
    pages: 1,
  },
  {
    name: "folder trust, with a flag after the prompt, while another Codex is prompted",
    async raise(host) {
      const { open } = await codexOn(host, { defaults: true });
      const first = await open({ trust: true });
      const other = join(host.home, "other");
      execFileSync("git", ["init", "-q", other], { env: host.env });
      const second = await open({
        args: ["-C", other, "Second job", "--search"],
        shows: "Trust this folder",
      });
      await host.seesRun("blocked", (run) => run.state === "blocked");
      await first.prompt("Go", say("Finished."));
      await host.seesRun("idle", (run) => run.last_message === "Finished.");
      return second;
    },
    state: "blocked",
    says: "Codex waits at a dialog before it starts",
    pages: 1,
    async resume(second, host) {
      await second.pressCalmly("Enter");
      await host.seesRun("idle", (run) => run.name === "Second job");
      assert.equal((await host.status()).runs.length, 2);
    },
  },
  {
    name: "the hooks' review under `run`",
    raise: async (host) =>
      (await codexOn(host, { defaults: true })).open({ args: ["Go"], wrap: RUN, shows: "Hooks need review" }),
    state: "blocked",
    says: /Hooks need review.*2\. Trust all and continue/s,
    within: 3000,
    pages: 1,
  },
  {
    name: "left at its prompt under `run`, after the hooks' review",
    async raise(host) {
      const { open } = await codexOn(host, { defaults: true });
      const codex = await open({ args: ALONE, wrap: RUN, shows: "Hooks need review" });
      const distrust = async () =>
        (await host.status()).warnings.filter((line) => line.includes("not trusted"));
      await host.seesRun("idle", (run) => run.state === "idle");
      assert.equal((await distrust()).length, 1);
      await codex.pressCalmly("2");
      await codex.pressCalmly("Enter");
      await codex.hides("Hooks need review");
      await codex.leave();
      await until("no warning says that they are not trusted", async () => (await distrust()).length === 0);
    },
    state: "idle",
    within: 6000,
    pages: 0,
  },
  {
    name: "a hook of the user's that refuses the prompt",
    async raise(host) {
      const { open } = await codexOn(host, { defaults: true });
      const path = join(host.env.CODEX_HOME, "hooks.json");
      const file = JSON.parse(readFileSync(path, "utf8"));
      const command = `echo '{"decision":"block","reason":"No ticket named"}'`;
      file.hooks.UserPromptSubmit.push({ hooks: [{ type: "command", command }] });
      put(path, file);
      const codex = await open({ trust: true });
      await codex.prompt("Go");
      await codex.shows("No ticket named");
    },
    state: "blocked",
    says: "a hook refuses the prompt",
    pages: 1,
  },
  {
    name: "a long sleep",
    host: QUICK_TICKS,
    raise: waitsIn({ ...tool("sleep", { duration_ms: 600_000 }), namespace: "clock" }),
    state: "working",
    pages: 0,
  },
  {
    name: "a quiet command that it has said it will wait for",
    host: QUICK_TICKS,
    raise: waitsIn(fromScript(tool("exec_command", { cmd: "sleep 30", yield_time_ms: 30_000 }))),
    state: "working",
    pages: 0,
  },
  {
    name: "with no daemon, its window is closed in mid-turn",
    raise: endedBy((codex) => codex.close()),
    state: "done",
    pages: 0,
  },
  {
    name: "with no daemon, it is killed in mid-turn",
    raise: endedBy(async (_codex, host) => {
      const { runs } = JSON.parse((await host.run(["watch", "--json"])).stdout);
      process.kill(runs[0].pid, "SIGKILL");
    }),
    state: "done",
    pages: 1,
  },
];
