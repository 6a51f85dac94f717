// Any program can reach a person: `ask --json`, `ask --diff`, `notify`, and the deploy recipe.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { shoot } from "./app/stage.ts";
import { Host } from "./harness/host.ts";
import { Process, REPOSITORY } from "./harness/process.ts";
import { Scope } from "./harness/scope.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const { host } = world;
const device = await world.device();
const phone = await world.phone();
const DIFF = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-old\n+new\n";
const YES = { type: "reply", answers: [["Yes"]] };

async function resultOf(asking) {
  const { code, stdout } = await asking.exited();
  return { code, ...JSON.parse(stdout) };
}

test("notify pages with its own words, also from inside a run, and fails where it would reach nobody", async (t) => {
  await until("the phone has subscribed", () => device.client.audience.pageable === 1);
  phone.subscription.skip();
  const token = `ghp_${"a1B2".repeat(9)}`;
  await host.ok(["run", "--", "agent-bridge", "notify", "--title", "Backup", `Done, with ${token}`]);
  const [{ title, body }] = await phone.receivePush();
  assert.equal(title, "Backup");
  assert.match(body, /^Done, with \[redacted\]\n/);
  await phone.shows(/Backup.*Done, with \[redacted\]/s);
  assert.doesNotMatch(await phone.text(), /failed/i);

  await world.relay.stop();
  await host.ok(["daemon", "restart"]);
  assert.match((await host.run(["notify", "Later"])).stderr, /nobody has been paged yet/);
  assert.match((await new Host(new Scope(t)).run(["notify", "Hello"])).stderr, /in no fleet/);
  await world.relay.resume();
});

test("ask --json tells an answer from a decline and a timeout, and no changed receipt verifies", async () => {
  const ask = (question, ...more) => host.spawn(["ask", question, "--choice", "Yes", "--json", ...more]);
  const [answering, declining, waiting] = [
    ask("Ship it?"),
    ask("Drop it?"),
    ask("Anyone?", "--timeout", "1"),
  ];
  await device.answer(await device.request("Ship it?"), YES);
  await device.deny(await device.request("Drop it?"), "No way");
  const [answered, declined, timedOut] = await Promise.all([answering, declining, waiting].map(resultOf));
  const by = { device: device.id, name: "Test device" };
  const brief = ({ code, outcome, answer, reason, by }) => [code, outcome, answer, reason, by];
  assert.deepEqual(brief(answered), [0, "answered", "Yes", null, by]);
  assert.deepEqual(brief(declined), [1, "declined", null, "No way", by]);
  assert.deepEqual(brief(timedOut), [1, "timed_out", null, "nobody answered within 1 s", null]);

  const verify = (result) =>
    host.run(["fleet", "verify", host.write("receipt.json", JSON.stringify(result))]);
  assert.match((await verify(answered)).stdout, /signed this answer.*\n│ Ship it\?\nYes/);
  const reworded = { ...answered.receipt, ask: answered.receipt.ask.replace("Ship", "Drop") };
  for (const forged of [
    { ...declined, outcome: "answered" },
    { ...answered, receipt: reworded },
    { ...answered, receipt: { ...answered.receipt, ask: null } },
    timedOut,
  ]) {
    assert.equal((await verify(forged)).code, 1);
  }
});

test("an answer does not hold for a diff that has changed, and a diff that cannot be shown asks nobody", async () => {
  const asking = host.spawn([
    "ask",
    "Apply?",
    "--choice",
    "Yes",
    "--json",
    "--diff",
    host.write("x.diff", DIFF),
  ]);
  const request = await device.request("Apply?");
  assert.equal(request.ask.diff, DIFF);
  host.write("x.diff", `${DIFF}+more\n`);
  await device.answer(request, YES);
  const { code, outcome, reason } = await resultOf(asking);
  assert.deepEqual([code, outcome], [1, "failed"]);
  assert.match(reason, /has changed since it was shown/);

  for (const [text, why] of [
    ["", /is empty/],
    [Buffer.from("+caf\xe9\n", "latin1"), /not UTF-8/],
    ["+x\n".repeat(60_000), /too large/],
  ]) {
    assert.match((await host.run(["ask", "Apply?", "--diff", host.write("x.diff", text)])).stderr, why);
  }
});

test("a receipt leaves out a diff that holds a secret, and verifies against that diff alone", async () => {
  const secret = `ghp_${"a1B2".repeat(9)}`;
  const file = host.write("secret.diff", `${DIFF} token = ${secret}\n`);
  const asking = host.spawn(["ask", "Rotate?", "--choice", "Yes", "--json", "--diff", file]);
  await device.answer(await device.reveal(await device.request("Rotate?")), YES);
  const { stdout } = await asking.exited();
  assert.ok(!stdout.includes(secret));
  const verify = (...args) => host.run(["fleet", "verify", host.write("receipt.json", stdout), ...args]);
  assert.match((await verify("--diff", file)).stdout, /signed this answer/);
  assert.match((await verify()).stderr, /add --diff FILE/);
  assert.match((await verify("--diff", host.write("x.diff", DIFF))).stderr, /not given to the diff/);
});

test("the deploy recipe shows its diff on a phone, and deploys only on a signed yes", async (t) => {
  host.commitFirst({ "app.conf": "workers = 2\n" });
  host.write("app.conf", "workers = 8\n");
  host.git("commit", "-am", "More workers");
  const sandbox = new Host(new Scope(t), { env: { BECKON_JOIN: await host.invite("host", "--reusable") } });
  const recipe = ["sh", join(REPOSITORY, "docs/recipes/deploy.sh"), "HEAD~", "touch", "deployed"];
  const job = () => new Process(world.scope, recipe, { cwd: host.project, env: sandbox.env });

  const refused = job();
  await phone.shows(/-workers = 2\s+\+workers = 8/);
  await shoot(phone, "ask-diff");
  await phone.tap("Deny", phone.card("workers = 8"));
  assert.deepEqual([(await refused.exited()).code, host.has("deployed")], [1, false]);
  await phone.hasNoButton("Deny");

  const approved = job();
  await phone.page.getByRole("radio", { name: "Deploy" }).check();
  await phone.tap("Send answer");
  const { code, stderr } = await approved.exited();
  assert.deepEqual([code, host.has("deployed")], [0, true], stderr);
  const other = await sandbox.run([
    "fleet",
    "verify",
    join(host.project, "approval.json"),
    "--diff",
    host.write("x.diff", DIFF),
  ]);
  assert.match(other.stderr, /not given to the diff/);
});
