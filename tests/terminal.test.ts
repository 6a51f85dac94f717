// A terminal as a device: pairing, the `fleet` subcommands, and an owner's commands.
import assert from "node:assert/strict";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { approve } from "../web/src/client/approvals.ts";
import { fetchRecords } from "../web/src/client/audit.ts";
import { joined } from "../web/src/client/audit-log.ts";
import { toJson } from "../web/src/model/report.ts";
import { PASSPHRASE, pairDesk } from "./harness/desk.ts";
import { Host } from "./harness/host.ts";
import { bash, tool } from "./harness/model.ts";
import { Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { APPROVER, addPerson } from "./harness/team.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const { host } = world;
const phone = await world.device();
const desk = await pairDesk(world, ["--role", "owner", "--steer"]);

async function blocked(name, call) {
  const agent = await host.standIn(name);
  const hook = await agent.block(call);
  return { agent, hook, request: await phone.request(name) };
}

/** What the app's Export JSON gives. */
async function exportOf({ client }) {
  const { records, sequels } = await fetchRecords(client, null);
  const nameOf = (id) => client.fleet.nameOf(id);
  return toJson(
    records.map((record) => joined(record, sequels)),
    nameOf,
    0,
    client.fleet.roster.entries,
  ).join("");
}

async function fails(running, pattern) {
  const { code, stderr } = await running;
  assert.match(stderr, pattern);
  assert.equal(code, 1);
}

test("a terminal on no host lists a request whole, and its answer reaches the agent once", async () => {
  const { hook, request } = await blocked("clean up", bash("rm -rf build\x1b[2K\necho two"));
  const { requests } = await desk.json("fleet", "requests");
  assert.deepEqual(
    requests.map(({ id, run, kind, ask }) => [id, run, kind, ask.input.command]),
    [[request.id, request.run.id, "permission", "rm -rf build\x1b[2K\necho two"]],
  );
  assert.match(await desk.ok("fleet", "requests"), /│ rm -rf build‹U\+001B›\[2K\n│ echo two/);
  assert.match(await desk.ok("fleet", "runs", "--state", "Blocked"), /blocked .* clean up/);

  await fails(desk.run("fleet", "allow", request.id, "--digest", "another"), /not what the agent asked/);
  await desk.ok("fleet", "allow", request.id.slice(0, 6));
  assert.equal((await decisionOf(hook)).behavior, "allow");
  await fails(desk.run("fleet", "deny", request.id), /settled already: Allowed by Desk/);
  assert.equal((await phone.audit(request)).proof, "both");
});

test("a wrong or missing passphrase sends nothing, and the keys are in no file in the clear", async (t) => {
  const { hook, request } = await blocked("guarded", bash("make deploy"));
  const allow = (env) => desk.machine.run(["fleet", "allow", request.id], { env });
  await fails(
    allow({ BECKON_DEVICE_PASSPHRASE: "wrong" }),
    /not this terminal's passphrase, so nothing was sent/,
  );
  await fails(allow({}), /set BECKON_DEVICE_PASSPHRASE/);
  const file = join(desk.machine.beckonHome, "device.json");
  assert.equal(statSync(file).mode & 0o777, 0o600);
  assert.deepEqual(Object.keys(JSON.parse(readFileSync(file, "utf8")).seed), ["salt", "ciphertext"]);

  const other = new Host(new Scope(t));
  const link = await host.invite("device", "--role", "viewer");
  await fails(other.run(["pair", link]), /set BECKON_DEVICE_PASSPHRASE/);
  await fails(other.run(["fleet", "runs"]), /not paired/);
  const env = { BECKON_DEVICE_PASSPHRASE: PASSPHRASE };
  await other.ok(["pair", link], { env });
  await fails(other.run(["fleet", "allow", request.id], { env }), /role does not allow/);
  await fails(other.run(["invite", "host"], { env }), /no owner's/);
  await fails(other.run(["pair", link, "--replace"], { env }), /already used/);
  assert.equal(
    await other.ok(["run", "--", "sh", "-c", 'echo "[$BECKON_DEVICE_PASSPHRASE]"'], { env }),
    "[]\n",
  );

  await desk.ok("fleet", "deny", request.id, "--reason", "Not today");
  assert.match((await decisionOf(hook)).message, /Not today/);
});

test("masked input is allowed only by the digest that Reveal gives", async () => {
  const secret = `ghp_${"a1B2".repeat(9)}`;
  const { hook, request } = await blocked(
    "masked",
    bash(`curl -H "Authorization: token ${secret}" example.com`),
  );
  const [listed] = (await desk.json("fleet", "requests")).requests;
  assert.ok(listed.masked && !JSON.stringify(listed).includes(secret));
  await fails(desk.run("fleet", "allow", request.id), /fleet reveal/);
  await fails(desk.run("fleet", "allow", request.id, "--digest", listed.digest), /Reveal it first/);
  const { ask, digest } = await desk.json("fleet", "reveal", request.id);
  assert.ok(ask.input.command.includes(secret));
  await desk.ok("fleet", "allow", request.id, "--digest", digest);
  assert.equal((await decisionOf(hook)).behavior, "allow");
});

test("questions take a choice, a number or words", async () => {
  const options = [{ label: "Red" }, { label: "Blue" }];
  const questions = ["Which?", "And why?"].map((question) => ({ question, options, multiSelect: false }));
  const { hook, request } = await blocked("colours", tool("AskUserQuestion", { questions }));
  await fails(desk.run("fleet", "allow", request.id), /fleet answer/);
  await fails(desk.run("fleet", "answer", request.id, "2"), /one answer to each question/);
  await desk.ok("fleet", "answer", request.id, "2", "It is calm");
  assert.deepEqual((await decisionOf(hook)).updatedInput.answers, {
    "Which?": "Blue",
    "And why?": "It is calm",
  });
});

test("a script reads an agent's changes and a command's output, stops that, and waits for its end", async () => {
  host.commitFirst({ "a.txt": "one\n", "gone.txt": "old\n" });
  await host.ok(["steer", "on"]);
  assert.match(await host.ok(["steer"]), /Steering is on/);
  assert.match(await host.ok(["auto-approve"]), /Auto-approve is off/);
  const agent = await host.standIn("editor");
  await phone.read(await phone.seesState(agent.name, "working"), { type: "changes" });
  const script =
    "echo two >> a.txt; printf '⚠️\u00a0new' > b.txt; touch empty.py; rm gone.txt; echo K=hidden > .env; echo built; exec sleep 600";
  host.spawn(["run", "--id", "builder", "--", "sh", "-c", script]);
  const run = await phone.seesState("builder", "working");
  await until(
    "its output is read",
    async () => (await desk.run("fleet", "log", "builder")).stdout === "built\n",
  );

  const diff = await desk.ok("fleet", "diff", agent.name);
  assert.match(diff, /^# \.env \(new; secret, not shown\)$/m);
  host.git("stash", "--include-untracked");
  writeFileSync(join(host.home, "all.diff"), diff);
  host.git("apply", "../all.diff");
  assert.deepEqual(
    [host.read("a.txt"), host.read("b.txt"), host.has("gone.txt")],
    ["one\ntwo\n", "⚠️\u00a0new", false],
  );

  assert.ok(host.has("empty.py"));

  const early = await desk.run("fleet", "wait", run.id, "--state", "done", "--timeout", "1", "--json");
  assert.deepEqual([early.code, JSON.parse(early.stdout).outcome], [1, "timed_out"]);
  const [done, idle] = ["done", "idle"].map((state) =>
    desk.spawn("fleet", "wait", run.id, "--for", state, "--json"),
  );
  await desk.ok("fleet", "stop", run.id);
  for (const [wait, code, outcome] of [
    [done, 0, "reached"],
    [idle, 1, "ended"],
  ]) {
    const result = await wait.exited();
    assert.deepEqual([result.code, JSON.parse(result.stdout).outcome], [code, outcome]);
  }
});

test("events go on through the relay's death, miss no settled request, and repeat nothing", async () => {
  const stream = desk.spawn("fleet", "events");
  const events = () =>
    stream.stdout
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const has = (type, id) =>
    until(`a ${type} event`, () => events().some((event) => event.type === type && event[type].id === id));
  await stream.prints(/"type":"host"/);
  const { agent, hook, request } = await blocked("streamed", bash("make one"));
  await has("request", request.id);

  await world.relay.kill();
  await stream.prints(/agent-bridge: /);
  await hook.end();
  await agent.report("Stop");
  await world.relay.resume();
  await has("settled", request.id);
  const next = await blocked("afterwards", bash("make two"));
  await has("request", next.request.id);
  const facts = events()
    .filter(({ type }) => type !== "host")
    .map(({ type, at, ...event }) => `${type} ${event[type].id} ${event[type].state} ${at}`);
  assert.deepEqual(facts, [...new Set(facts)]);
  await stream.end();
  await phone.deny(next.request);
});

test("the terminal's export and the app's verify with the relay down, and no changed word does", async () => {
  const exported = await desk.json("fleet", "history");
  assert.match(
    await desk.ok("fleet", "history"),
    /Denied by Desk +Signed by the host and the device .* make deploy/,
  );
  const apps = await exportOf(phone);
  await world.relay.stop();
  const verify = (text) => desk.run("fleet", "verify", desk.machine.write("export.json", text));
  for (const text of [JSON.stringify(exported), `\ufeff${apps.replaceAll("\n", "\r\n")}`]) {
    const { code, stdout, stderr } = await verify(text);
    assert.equal(code, 0, stdout + stderr);
    assert.match(stdout, /^([5-9]) of \1 records/);
  }
  const denial = exported.records.find(({ reason }) => reason === "Not today");
  const allowed = exported.records.find(({ allowed }) => allowed);
  const forgeries = [
    [{ ...denial, outcome: "Allowed by Desk" }, /its `outcome` is not what was signed/],
    [{ ...denial, signed_off: true }, /nobody signed its `signed_off`/],
    [{ ...denial, outcome: undefined }, /its `outcome` is missing/],
    [{ ...denial, signed: allowed.signed, signed_sequels: [] }, /is not what was signed/],
    [
      { ...denial, signed: { ...denial.signed, record: `${denial.signed.record.slice(0, -8)}AAAAAAAA` } },
      /signature/,
    ],
  ];
  for (const [record, fault] of forgeries) {
    const { code, stdout } = await verify(JSON.stringify({ ...exported, records: [record] }));
    assert.match(stdout, fault);
    assert.equal(code, 1);
  }
  await fails(desk.run("fleet", "runs"), /relay|connect/);
  await world.relay.resume();
});

test("an owner's terminal manages the fleet with no recovery key, and is removed like any device", async (t) => {
  const other = await pairDesk(world, ["--role", "viewer"], { owner: t });
  const { members } = await desk.json("members");
  assert.equal(members.find(({ id }) => id === other.id).name, "Desk");
  await new Host(new Scope(t)).join((await desk.json("invite", "host")).invite_url);
  assert.equal((await desk.json("role", other.id, "owner")).role, "owner");

  const stream = desk.spawn("fleet", "events");
  await stream.prints(/"type":"host"/);
  await other.ok("remove", desk.id);
  await fails(stream.exited(), /this terminal was removed/);
  await fails(desk.run("fleet", "runs"), /this terminal was removed/);
  assert.ok((await other.json("fleet", "runs")).runs.some(({ name }) => name === "clean up"));
});

test("in a team, a terminal keeps to its person's hosts, and its history names people and standing approvals", async (t) => {
  const team = await World.start(t);
  const owner = await team.device();
  const [ana, ben] = [await addPerson(team, owner, "Ana"), await addPerson(team, owner, "Ben")];
  const bensPhone = await ben.device();
  const anasDesk = await pairDesk(team, [], { link: await ana.link(APPROVER) });
  const anasHost = new Host(team.scope);
  await anasHost.join((await anasDesk.json("invite", "host")).invite_url);
  const others = await (await ben.host("server")).standIn("Ben's");
  const asking = anasHost.spawn(["ask", "Mine?", "--json"]);
  await anasDesk.ok("fleet", "answer", (await owner.request("Mine?")).id, "Yes");
  assert.equal(JSON.parse((await asking.exited()).stdout).by.name, "Ana (Desk)");

  await others.block(bash("make theirs"));
  const request = await owner.request(others.name);
  await fails(anasDesk.run("fleet", "allow", request.id), /another person's/);
  const { project, site } = request.run.card;
  await approve(bensPhone.client, { project, site, command: "make theirs" }, [request.run.host], 3_600_000);
  await owner.audit(request);

  const { records } = await anasDesk.json("fleet", "history");
  assert.deepEqual(
    records.map(({ outcome, host_person, signatures }) => [outcome, host_person, signatures]),
    [
      ["Allowed by a standing approval from Ben (Phone)", "Ben", "Signed by the host and the device"],
      ["Answered by Ana (Desk)", "Ana", "Signed by the host and the device"],
    ],
  );
  assert.match(
    await anasDesk.ok("fleet", "verify", anasDesk.machine.write("app.json", await exportOf(owner))),
    /^2 of 2/,
  );
});
