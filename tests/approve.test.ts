// The main job, with nothing stood in for but the model and the push service.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { bash } from "./harness/model.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { later } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const phone = await world.phone();

test("a prompt pages the phone, and one tap on Allow runs the tool", async (t) => {
  const host = await world.addHost(t);
  const claude = await host.claude();
  const model = later();
  await claude.prompt("Cut the release", () => model.promise);
  await phone.shows("Cut the release");
  await phone.shows(/working/i);

  model.resolve(bash("touch released.txt"));
  await claude.showsDialog();
  const [notification] = await phone.receivePush();
  assert.match(`${notification.title}\n${notification.body}`, /Cut the release/);
  assert.match(notification.body, /touch released\.txt/);
  assert.ok(!host.has("released.txt"));

  await phone.allow("touch released.txt");
  await host.gets("released.txt");
  await claude.shows("Done.");
  await phone.hasNoButton("Allow");
  assert.equal(phone.subscription.pushes.length, 1);
});

test("Deny keeps the tool from running, and the model reads the reason", async (t) => {
  const host = await world.addHost(t);
  const claude = await host.claude();
  await claude.prompt("Drop the table", bash("touch dropped.txt"));
  await claude.showsDialog();

  await phone.deny("touch dropped.txt", "Take a backup first, please");
  await claude.model.hears("Take a backup first, please");
  await claude.shows("Done.");
  assert.ok(!host.has("dropped.txt"));
});

test("a command with a secret is revealed on the phone, and then allowed", async (t) => {
  const hook = await (await (await world.addHost(t)).standIn("Migrate")).block(
    bash("DB_PASSWORD=correct-horse-9 ./migrate"),
  );
  await phone.tap("Reveal", phone.card("./migrate"));
  await phone.allow("DB_PASSWORD=correct-horse-9 ./migrate");
  assert.deepEqual(await decisionOf(hook), { behavior: "allow" });
});

test("the terminal's own dialog works while the phone shows the card", async (t) => {
  const host = await world.addHost(t);
  const claude = await host.claude();
  await claude.prompt("Tag the build", bash("touch tagged.txt"));
  await phone.button("Allow", phone.card("touch tagged.txt")).waitFor();

  await claude.choose("Yes");
  await host.gets("tagged.txt");
  await phone.hasNoButton("Allow");
});

test("a script's claude -p is not made to wait, and nothing is allowed for it", async (t) => {
  const host = await world.addHost(t);
  const script = await host.claudePrint("Run the nightly job", bash("touch nightly.txt"));

  const { code, stdout } = await script.exited();
  assert.deepEqual([code, stdout], [0, "Done.\n"]);
  assert.ok(!host.has("nightly.txt"));
  await host.seesRun("that is done", (run) => run.state === "done");
});

test("characters that hide or reorder text are made visible, and markup stays text", async (t) => {
  const agent = await (await world.addHost(t)).standIn("Tidy <b>up</b>");
  await agent.block(bash("echo start\u202e\u200b <img src=x onerror=alert(1)> end-of-command"));

  await phone.shows("<img src=x onerror=alert(1)> end-of-command");
  const shown = await phone.card("end-of-command").innerText();
  assert.doesNotMatch(shown, /[\u202e\u200b]/);
  assert.match(shown, /202E.*200B/is);
  assert.deepEqual(phone.errors, []);
});
