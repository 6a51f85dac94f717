// `agent-bridge fleet`, in a real terminal.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { pairDesk } from "./harness/desk.ts";
import { BRIDGE } from "./harness/host.ts";
import { bash, say, tool } from "./harness/model.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { Terminal } from "./harness/terminal.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const { host } = world;
await host.ok(["steer", "on"]);
const desk = await pairDesk(world, ["--steer"], { machine: host });
const screen = await new Terminal().open(
  world.scope,
  ["sh", "-c", '"$0" fleet; echo "exit $?"; sleep 600', BRIDGE],
  {
    cwd: host.project,
    env: desk.env,
  },
);
await screen.shows("No runs.");

async function choose(name) {
  const rowOf = (text, pattern) => text.split("\n").findIndex((line) => line.match(pattern));
  await screen.shows(name);
  for (;;) {
    const text = await screen.screen();
    const [at, wanted] = [rowOf(text, /^›/), rowOf(text, name)];
    if (at === wanted) return;
    await screen.press(wanted > at ? "Down" : "Up");
    await screen.watch("the choice has moved", (now) => rowOf(now, /^›/) !== at);
  }
}

test("no typing or pasting answers, and an agent's text cannot drive the terminal", async () => {
  const agent = await host.standIn("hostile \x1b]0;owned\x07");
  const hook = await agent.block(bash("echo \x1b[2J\x1b]0;owned\x07\x07 \u202edone"));
  await screen.shows("│ echo ‹U+001B›[2J‹U+001B›]0;owned‹U+0007›‹U+0007› ‹U+202E›done");
  assert.doesNotMatch(await screen.tmux("display", "-p", "#{pane_title}"), /owned/);
  assert.equal(await screen.hasRung(), false);

  for (const typed of ["ls -la\r", "ay\r", "cd ..\ryes\r"]) {
    await screen.type(typed);
    await screen.shows("Esc cancel");
    await screen.press("C-c");
    await screen.shows("q quit");
  }
  await screen.type("a\x1b[200~\x19\x1b[201~");
  await screen.shows("│ ‹U+0019›");
  await screen.press("C-c", "C-y", "d");
  await screen.type("Too noisy");
  await screen.press("C-y");
  assert.match((await decisionOf(hook)).message, /Too noisy/);
  await screen.shows("Denied by Desk");
});

test("consent needs all of a request to have been shown, its secret too", async () => {
  const secret = `ghp_${"a1B2".repeat(9)}`;
  const content = `${"a line\n".repeat(70)}token = ${secret}\n`;
  const agent = await host.standIn("long file");
  const hook = await agent.block(tool("Write", { file_path: join(host.project, "long.txt"), content }));
  await screen.shows("Write: ");
  await choose("long file");
  await screen.press("a");
  await screen.shows("Reveal it first");
  await screen.press("r");
  await screen.watch("it is revealed", (text) => !text.includes("r reveal"));
  await screen.press("a", "C-y");
  await screen.shows("Read all of it first");
  await screen.tmux("resize-window", "-x", "100", "-y", "24");
  await screen.watch("it has been paged to its end", async (text) => {
    await screen.press("PageDown", "PageDown");
    return text.includes(secret) && !text.includes("more lines");
  });
  await screen.press("C-y");
  assert.equal((await decisionOf(hook)).behavior, "allow");
  await screen.tmux("resize-window", "-x", "160", "-y", "60");
});

test("a request that takes the place of the one being answered is not answered", async () => {
  const agent = await host.standIn("swapped");
  const first = await agent.block(bash("make first"));
  await choose("make first");
  await screen.press("a");
  await screen.shows("Allow this?");
  await first.end();
  await agent.report("Stop");
  await agent.report("UserPromptSubmit", { prompt: "again" });
  const second = await agent.block(bash("make second"));
  await screen.shows("Bash: make second");
  await screen.type("and so on");
  await screen.press("C-y");
  await screen.shows(/cannot be sent.*│ and so on/s);
  await screen.press("C-c");
  await screen.shows("│ make second");
  await screen.press("C-y", "d", "C-y");
  assert.equal((await decisionOf(second)).behavior, "deny");
});

test("with the real Claude Code, it answers, shows the conversation and the diff, and replies", async () => {
  host.commitFirst({ "cart.js": "const total = price;\n" });
  const claude = await host.claude({ wrap: [BRIDGE, "run", "--"] });
  await claude.prompt(
    "Count in cents",
    bash("sed -i s/price/cents/ cart.js"),
    say("Shall I run the slow suite?"),
  );
  await screen.shows("Bash: sed");
  await choose("Count in cents");
  await screen.shows("│ sed -i s/price/cents/ cart.js");
  await screen.press("a");
  await screen.shows("Ctrl-Y allow");
  await screen.press("C-y", "2");
  await screen.shows(/User\s+│ Count in cents\s+→ Bash sed.*\s+Agent\s+│ Shall I run the slow suite\?/);
  await screen.press("3");
  await screen.shows(/│ -const total = price;\s+│ \+const total = cents;/);

  await claude.leave(host);
  await screen.watch("the host is back", (text) => !text.includes("out of contact"));
  claude.model.on("Yes, run it", say("It passes."));
  await screen.press("2", "m");
  await screen.type("Yes, run it");
  await screen.press("C-y");
  await screen.shows("│ It passes.");
  assert.equal(claude.model.prompts.at(-1), "Yes, run it");

  claude.model.on("And again", say("Still passes."));
  await desk.ok("fleet", "send", "Count in cents", "And again");
  const { runs } = await desk.json("fleet", "wait", "Count in cents");
  assert.equal(runs[0].last_message, "Still passes.");
  assert.match(await desk.ok("fleet", "log", runs[0].id), /│ And again\n\nAgent\n│ Still passes\./);
  await claude.close();
});

test("it names a local run's tmux pane, jumps there, and comes back", async () => {
  const other = await new Terminal().open(world.scope, ["sleep", "600"], {
    cwd: host.project,
    env: host.env,
  });
  await other.tmux(
    "new-session",
    "-d",
    "-s",
    "work",
    BRIDGE,
    "run",
    "--id",
    "in-a-pane",
    "--",
    "sh",
    "-c",
    "echo over-here; sleep 600",
  );
  await choose("in-a-pane");
  await screen.shows("tmux pane work:0.0");
  await screen.press("t");
  await screen.shows("[work]");
  await other.tmux("detach-client", "-s", "work");
  await screen.shows("t jump to its pane");
});

test("it says when it is not live, and gives the terminal back", async () => {
  await world.relay.stop();
  await screen.shows("Not live");
  await screen.press("q");
  await screen.shows("exit 0");
  assert.equal(await screen.tmux("display", "-p", "#{alternate_on}"), "0\n");
});
