// With each real agent and a phone alone: start a task, read its diff, answer its question, stop it, and resume it.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { fill, follow, keptInBrowser, shoot } from "./app/stage.ts";
import { CLAUDE, prepare } from "./harness/claude.ts";
import { codexOn, escalated } from "./harness/codex.ts";
import { geminiOn } from "./harness/gemini.ts";
import { bash, say, tool } from "./harness/model.ts";
import { opencodeOn } from "./harness/opencode.ts";
import { Phone } from "./harness/phone.ts";
import { isRunning } from "./harness/process.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const phone = await Phone.start(world.scope, world.push, { viewport: { width: 360, height: 740 } });
await phone.pair(await world.deviceLink("--steer"));
const { page } = phone;

const CART =
  "export function total(items) {\n  return items.reduce((sum, item) => sum + item.price, 0);\n}\n";
const EDIT =
  "sed -i s/price/cents/ src/cart.js && echo 'Prices are in cents.' > NOTES.md && echo edited-$((6*7))";
const QUESTION =
  "I changed `total` to add up **cents**, and noted that in `NOTES.md`.\n\nShall I run the slow suite too?";
const HANG = "echo $$ > hung.pid; exec sleep 600";

/** `asks` is for an agent that asks before each command. */
const AGENTS = {
  claude: {
    async on(host) {
      const model = await host.model();
      const command = [CLAUDE, "--permission-mode", "manual"];
      return { model, launcher: { command, env: prepare(host, model, {}) } };
    },
    shell: bash,
    asks: true,
    subagent: (prompt) => tool("Agent", { description: "Look", prompt, subagent_type: "general-purpose" }),
  },
  codex: {
    async on(host) {
      const codex = await codexOn(host);
      await (await codex.open({ trust: true })).close();
      return codex;
    },
    shell: escalated,
    asks: true,
    subagent: (message) => ({ ...tool("spawn_agent", { message }), namespace: "multi_agent_v1" }),
  },
  opencode: {
    on: (host) => opencodeOn(host, { defaults: true }),
    shell: (command) => tool("bash", { command, description: "A step" }),
    subagent: (prompt) => tool("task", { description: "Look", prompt, subagent_type: "general" }),
  },
  gemini: {
    async on(host) {
      const { model, launcher } = await geminiOn(host);
      // No device can answer its dialogs.
      return { model, launcher: { ...launcher, command: [...launcher.command, "--yolo"] } };
    },
    shell: (command) => tool("run_shell_command", { command }),
  },
};

async function send(text) {
  await fill(phone, "Message to the agent", text);
  await phone.tap("Send");
}

/** The last request ends on this text from the user, with nothing around it. */
async function isOwnTurn(model, text) {
  await model.hears(text);
  const own = model.requests.flatMap(({ messages }) => messages.filter(({ role }) => role === "user"));
  const texts = own.flatMap(({ content }) =>
    typeof content === "string" ? [content] : content.map((part) => part.text),
  );
  assert.ok(
    texts.some((one) => one?.trim() === text),
    JSON.stringify(own.at(-1)),
  );
}

for (const [name, agent] of Object.entries(AGENTS)) {
  test(`${name}: a job is finished from the phone`, async (t) => {
    const host = await world.addHost(t);
    host.commitFirst({ "src/cart.js": CART, ".gitignore": "hung.pid\n" });
    const { model, launcher } = await agent.on(host);
    await host.ok(["steer", "on"]);
    await host.addLauncher(name, launcher);
    const allow = (command) => agent.asks && phone.allow(command);

    const task = model.on(
      `Use cents in ${name}'s cart`,
      [say("I will start with the total."), agent.shell(EDIT)],
      say(QUESTION),
    );
    await page.evaluate('location.hash = "#/"');
    await follow(phone, "Start");
    await page.getByLabel(`project-${name}`).check();
    await fill(phone, "First prompt", task);
    await shoot(phone, `${name}-1-start`);
    await phone.tap("Start");
    await allow("sed -i");
    await phone.shows("Shall I run the slow suite too?");
    await page.getByRole("button", { name: /sed -i/ }).tap();
    await phone.shows("edited-42");
    if (name !== "opencode") await phone.shows(/Tokens: 10 in context · 20 read and 20 written/);
    await shoot(phone, `${name}-2-conversation`);

    await phone.tap("Changes");
    await phone.shows(/2 files.*Prices are in cents.*item\.price.*item\.cents/s);
    await page.getByRole("button", { name: /item\.cents/ }).tap();
    await fill(phone, "Comment on this line", "Good. Yes, run it.");
    await shoot(phone, `${name}-3-changes`);
    await phone.tap("Add to reply");
    const reply =
      "In src/cart.js, line 2:\n> return items.reduce((sum, item) => sum + item.cents, 0);\nGood. Yes, run it.";
    await until("the draft is kept", async () => (await keptInBrowser(phone)).includes("Yes, run it."));
    await page.reload();
    await phone.tap("Conversation");
    model.on(reply, agent.shell(HANG));
    await phone.tap("Send");
    await isOwnTurn(model, reply);
    await phone.shows("Message delivered at");
    const terminal = async () => (await host.launcherTmux("capture-pane", "-p", "-S", "-")).stdout;
    await until("the terminal shows it", async () => /Good\. Yes, run it\./.test(await terminal()), {
      seen: terminal,
    });

    await allow("sleep 600");
    const hung = await until("the command hangs", () =>
      readFileSync(`${host.project}/hung.pid`, "utf8").trim(),
    );
    await shoot(phone, `${name}-4-working`);
    await phone.tap("Stop");
    await phone.shows("Stop delivered at");
    await until("the hung command has ended", () => !isRunning(hung));

    await host.losePower();
    await host.startDaemon();
    await phone.button("Resume").waitFor();
    await phone.shows("Shall I run the slow suite too?");
    await shoot(phone, `${name}-5-ended`);
    await phone.tap("Resume");
    const child = model.on("Look at the tests", say("The tests look fine."));
    const last = model.on("Wrap it up", ...(agent.subagent ? [agent.subagent(child)] : []), say("All done."));
    await send(last);
    await isOwnTurn(model, last);
    const resumed = model.requests
      .map(({ messages }) => JSON.stringify(messages))
      .filter((all) => all.includes(last));
    assert.ok(
      resumed.some((all) => all.includes(task)),
      resumed.at(-1)?.slice(-3000),
    );
    await phone.shows("All done.");
    await shoot(phone, `${name}-6-resumed`);
    if (agent.subagent) {
      await follow(phone, "Read this subagent's conversation");
      await phone.shows(/A subagent's conversation.*The tests look fine/s);
    }
    await phone.tap("Changes");
    await phone.shows("2 files");

    assert.doesNotMatch(await keptInBrowser(phone), /edited-42|Prices are in cents|I will start with/);
    assert.doesNotMatch(model.heard, /through Beckon|pasted_content/);
    await page.evaluate('location.hash = "#/history"');
    await phone.shows(new RegExp(`Start a run with the launcher project-${name}`));
    await phone.shows("Started by this device");
    assert.deepEqual(phone.errors, []);
  });
}
