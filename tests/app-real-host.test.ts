// The app in a browser against the real bridge, where a scripted host would hide a mismatch between them.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { exported, fill, follow, pairStatically } from "./app/stage.ts";
import { bash } from "./harness/model.ts";
import { Phone } from "./harness/phone.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const { host, scope } = world;
const phone = await Phone.start(scope, world.push);
await pairStatically(scope, phone, await world.deviceLink("--steer", "--role", "owner"));

test("Allow on a notification lets the command run", async () => {
  await follow(phone, "Settings");
  await phone.shows("This device is paged");
  const agent = await host.standIn("Ship it");
  const hook = await agent.block(bash("git push"));
  const [{ tag, body }] = await phone.receivePush();
  assert.match(body, /^git push\n/);
  await phone.pressNotification(tag, "allow");
  assert.equal((await decisionOf(hook)).behavior, "allow");
});

test("the audit record bears both signatures, on the screen and in each export", async () => {
  const agent = await host.standIn("Tidy up");
  const hook = await agent.block(bash("rm -r build"));
  await follow(phone, "Fleet");
  await phone.deny("rm -r build", "=keep it");
  await decisionOf(hook);
  await follow(phone, "History");
  await phone.page.getByRole("button", { name: /rm -r build/ }).tap();
  await phone.shows("Signed by the host and the device");
  await phone.tap("Close");

  const { records } = JSON.parse(await exported(phone, "JSON"));
  assert.deepEqual(
    records.map(({ run, signatures }) => [run, signatures]),
    ["Tidy up", "Ship it"].map((run) => [run, "Signed by the host and the device"]),
  );
  assert.match(await exported(phone, "CSV"), /"'=keep it"/);
});

test("a run is sent a message and stopped, and its host's auto-approve is turned off", async () => {
  await host.ok(["steer", "on"]);
  await host.ok(["auto-approve", "on", "--project"]);
  const agent = await host.standIn("Refactor");
  const step = async (event) => {
    const call = { tool_name: "Bash", tool_input: { command: "make" }, tool_use_id: "toolu_1" };
    return (await agent.hook(event, call).exited()).stdout;
  };
  await step("PreToolUse");
  await follow(phone, "Fleet");
  await follow(phone, "Refactor");

  await phone.shows(/not as your own turn.*agent-bridge run -- claude/);
  await fill(phone, "Message to the agent", "Skip the slow suite");
  await phone.tap("Send");
  await phone.shows("Queued. It waits for the agent's next step.");
  assert.match(await step("PostToolUse"), /Skip the slow suite/);
  await phone.shows("Message passed on as a note at");

  await phone.tap("Details");
  await phone.tap("Turn off auto-approve");
  await phone.hasNoButton("Turn off auto-approve");

  await step("PreToolUse");
  await phone.tap("Stop");
  await phone.shows("Stop is at the host");
  assert.match(await step("PostToolUse"), /Stopped from Beckon/);
  await phone.shows("Stop delivered at");
});

test("a wrapped command that is stopped, and an ask that is declined, are no failures", async () => {
  const job = host.longJob();
  host.spawn(["run", "--worker", "--id", "plain", "--", "sh", "-c", job.command]);
  await job.started();
  host.spawn(["ask", "May I?"], { detached: true });
  await follow(phone, "Fleet");
  await phone.deny("May I?");
  await phone.shows("Declined · exit code 1");
  await follow(phone, "plain");
  await phone.tap("Stop");
  await phone.shows(/Stopped \d+ s ago/);
  assert.doesNotMatch(await phone.text(), /failed/i);
});

test("a recovered device removes the lost one, sees which host has yet to confirm, and answers", async () => {
  await phone.switchOff();
  await host.ok(["daemon", "stop"]);
  const spare = await Phone.start(scope, world.push);
  await spare.open(world.relay.url);
  await spare.tap("Use the recovery key");
  await fill(spare, "Recovery key", host.recoveryKey);
  await fill(spare, "Name of this device", "Spare");
  await spare.tap("Recover");
  await follow(spare, "Members");
  await spare.page.getByRole("button", { name: /^Manage Chrome/ }).tap();
  await spare.tap("Remove");
  await spare.tap("Yes, remove it");
  await spare.shows("Yet to confirm the last removal");

  const agent = await host.standIn("Under the new key");
  await spare.stopsShowing("Yet to confirm the last removal");
  const hook = await agent.block(bash("make deploy"));
  await follow(spare, "Fleet");
  await spare.allow("make deploy");
  assert.equal((await decisionOf(hook)).behavior, "allow");
  await follow(spare, "History");
  await spare.page.getByRole("button", { name: /git push/ }).tap();
  await spare.shows("Signed by the host and the device");
  assert.deepEqual([...phone.errors, ...spare.errors], []);
});

test("a worker that fails is paged as failed, and a tap shows that", async () => {
  const other = await world.phone();
  await follow(other, "Settings");
  await other.shows("This device is paged");
  await host.run(["run", "--worker", "--", "sh", "-c", "exit 3"]);
  const [{ title, tag }] = await other.receivePush();
  assert.match(title, /has failed$/);
  await other.pressNotification(tag);
  await other.shows(/Failed \d+ s ago · exit code 3/);
});
