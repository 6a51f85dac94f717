// Every kind of block that the real Claude Code raises, and every kind of answer to it.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { MCP_ARGS } from "./harness/claude.ts";
import { filesHolding } from "./harness/files.ts";
import { bash, plan, say, tool } from "./harness/model.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device();

describe("from a device", { concurrency: 2 }, () => {
  test("a suggested rule is shown with where it goes, is saved there, and spares the next prompt", async (t) => {
    const host = await world.addHost(t);
    const claude = await host.claude();
    await claude.prompt("Start a repository", bash("git init one"), bash("git init one"));
    const request = await device.request("Start a repository");
    const [rule] = request.ask.rules;
    assert.match(rule.saved_in, /settings\.local\.json/);
    assert.equal(rule.changes_mode, false);

    await device.answer(request, { type: "allow", rule: 0 });
    await claude.model.hears("Reinitialized existing");
    const [saved] = JSON.parse(host.read(".claude/settings.local.json")).permissions.allow;
    assert.ok(rule.text.includes(saved), `${rule.text} does not show ${saved}`);
  });

  test("a write shows its file, an edit its change, and a change of mode is labelled as one", async (t) => {
    const host = await world.addHost(t);
    const path = join(host.project, "notes.md");
    const edit = (old_string, new_string) => tool("Edit", { file_path: path, old_string, new_string });
    const claude = await host.claude();
    const write = tool("Write", { file_path: path, content: "one\ntwo\n" });
    await claude.prompt("Keep notes", write, edit("two", "three"), edit("one", "zero"));

    const writing = await device.request("Keep notes");
    assert.deepEqual(writing.ask.input, { type: "write", path, content: "one\ntwo\n" });
    await device.allow(writing);

    const editing = await device.request("Keep notes", { after: writing });
    assert.deepEqual(editing.ask.input, {
      type: "edit",
      path,
      edits: [{ old: "two", new: "three", all: false }],
    });
    await device.answer(editing, {
      type: "allow",
      rule: editing.ask.rules.findIndex((rule) => rule.changes_mode),
    });

    assert.equal((await device.seesState("Keep notes", "idle")).card.mode, "acceptEdits");
    assert.equal(host.read("notes.md"), "zero\nthree\n");
  });

  test("a fetch shows its URL, and an MCP tool its arguments", async (t) => {
    const claude = await (await world.addHost(t)).claude({ args: MCP_ARGS });
    const url = `${claude.model.url}/guide`;
    const deploy = tool("mcp__ops__deploy", { service: "billing" });
    await claude.prompt("Look, then deploy", tool("WebFetch", { url, prompt: "Sum it up" }), deploy);

    const fetching = await device.request("Look, then deploy");
    assert.deepEqual(fetching.ask.input, { type: "url", url });
    await device.deny(fetching, "Use the local copy");

    const deploying = await device.request("Look, then deploy", { after: fetching });
    assert.deepEqual(JSON.parse(deploying.ask.input.json), { service: "billing" });
    await device.allow(deploying);
    await claude.model.hears("deployed billing");
  });

  test("a denial can end the turn", async (t) => {
    const host = await world.addHost(t);
    const claude = await host.claude();
    await claude.prompt("Stop there", bash("touch first.txt"), say("I went on regardless."));

    await device.answer(await device.request("Stop there"), { type: "deny", reason: "Wait", end_turn: true });
    await device.seesState("Stop there", "idle");
    await claude.shows("Interrupted");
    assert.doesNotMatch(await claude.screen(), /regardless/);
    assert.ok(!host.has("first.txt"));
  });

  test("several questions are answered at once: by one option, by many, and in free text", async (t) => {
    const question = (text, multiSelect, ...labels) => ({
      question: text,
      header: "Setup",
      multiSelect,
      options: labels.map((label) => ({ label, description: `Use ${label}` })),
    });
    const questions = [
      question("Which database?", false, "SQLite", "PostgreSQL"),
      question("Which checks?", true, "Lint", "Types", "Tests"),
      question("Which name?", false, "app", "service"),
    ];
    const claude = await (await world.addHost(t)).claude();
    await claude.prompt("Ask me", tool("AskUserQuestion", { questions }));
    const request = await device.request("Ask me");
    assert.deepEqual(
      request.ask.questions.map(({ multiple }) => multiple),
      [false, true, false],
    );

    await device.answer(request, {
      type: "reply",
      answers: [["PostgreSQL"], ["Lint", "Tests"], ["ledger-api"]],
    });
    await claude.model.hears('"Which database?"="PostgreSQL"');
    await claude.model.hears('"Which checks?"="Lint, Tests"');
    await claude.model.hears('"Which name?"="ledger-api"');
  });

  test("a plan is sent back with a note, then approved with the next mode", async (t) => {
    const claude = await (await world.addHost(t)).claude({ mode: "plan" });
    await claude.prompt("Make a plan", ...plan("# Add the table\n"), ...plan("# Add the table, and tests\n"));

    const first = await device.request("Make a plan");
    assert.equal(first.ask.markdown, "# Add the table\n");
    await device.deny(first, "It needs tests");
    await claude.model.hears("It needs tests");

    const second = await device.request("Make a plan", { after: first });
    assert.equal(second.ask.markdown, "# Add the table, and tests\n");
    await device.answer(second, { type: "approve", mode: "acceptEdits" });
    assert.equal((await device.seesState("Make a plan", "idle")).card.mode, "acceptEdits");
  });

  test("what the agent wrote just before is fetched from the host", async (t) => {
    const claude = await (await world.addHost(t)).claude();
    await claude.prompt("Explain first", [
      say("The cache is stale, so I will mark it."),
      bash("touch stale.txt"),
    ]);

    // The agent writes its transcript a moment after it asks.
    const request = await device.request("Explain first");
    const text = await until(
      "the host has the words",
      async () => (await device.order(request, { type: "context" })).text,
    );
    assert.match(text, /The cache is stale, so I will mark it\./);
  });

  test("a masked command is allowed only after Reveal, and its secret is never stored", async (t) => {
    const secret = "correct-horse-battery-9";
    const command = `echo DB_PASSWORD=${secret} > settings.txt`;
    const host = await world.addHost(t);
    const claude = await host.claude();
    await claude.prompt("Save the settings", bash(command));
    const request = await device.request("Save the settings");
    assert.ok(request.masked);
    assert.ok(!JSON.stringify(request).includes(secret));

    assert.equal((await device.allow(request)).type, "refused");
    const revealed = await device.reveal(request);
    assert.equal(revealed.ask.input.command, command);
    assert.ok(!host.has("settings.txt"));

    assert.equal((await device.allow(revealed)).type, "done");
    const run = await device.seesState("Save the settings", "idle");
    assert.equal(host.read("settings.txt"), `DB_PASSWORD=${secret}\n`);
    assert.ok(!JSON.stringify([run, await device.records(1)]).includes(secret));
    assert.deepEqual(filesHolding(host.beckonHome, secret), []);
  });

  test("a large input is shown whole, and one past the limit is left to the terminal", async (t) => {
    const host = await world.addHost(t);
    const lines = (count) =>
      Array.from({ length: count }, (_, n) => `line number ${n} of the file\n`).join("");
    const write = (name, count) =>
      tool("Write", { file_path: join(host.project, name), content: lines(count) });
    const claude = await host.claude();
    await claude.prompt("Write big files", write("large.txt", 5000), write("huge.txt", 12_000));

    const large = await device.request("Write big files");
    assert.ok(large.ask.input.content === lines(5000));
    await device.allow(large);

    const huge = await device.request("Write big files", { after: large });
    assert.ok(huge.terminal_only);
    assert.match(huge.ask.text, /too large.*256 KB/);
    assert.notEqual((await device.allow(huge)).type, "done");
    await claude.shows("huge.txt");
    await claude.choose("Yes");
    await host.gets("huge.txt");
  });
});
