// Three people with five hosts and thirty runs: whose pages are whose, cover, escalation, and a pile of asks.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { savePerson, writeEntry } from "../web/src/client/enrol.ts";
import { unverified } from "../web/src/client/signed.ts";
import { SUMMARY } from "../web/src/wire/records.ts";
import { exported, fill, follow, shoot } from "./app/stage.ts";
import { Device } from "./harness/device.ts";
import { bash } from "./harness/model.ts";
import { Phone } from "./harness/phone.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { APPROVER, addPerson } from "./harness/team.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const PATIENCE_MS = 2000;

const world = await World.start({ after });
const owner = await world.device();
const [ann, bob, cy] = [
  await addPerson(world, owner, "Ann"),
  await addPerson(world, owner, "Bob"),
  await addPerson(world, owner, "Cy"),
];
for (const [person, role] of [
  [ann, "owner"],
  [bob, "approver"],
  [cy, "approver"],
]) {
  person.phone = await Phone.start(world.scope, world.push, { viewport: { width: 360, height: 740 } });
  await person.phone.pair(await person.link({ ...APPROVER, role }));
  await until("it has subscribed", () => person.phone.subscription);
}
const hosts = [
  await ann.host("ann-laptop"),
  await ann.host("ann-server"),
  await bob.host("bob-laptop"),
  await cy.host("cy-laptop"),
  world.host,
];
const agents = await Promise.all(
  hosts.map(async (host, at) => {
    const own = [];
    for (let n = 0; n < 6; n++) own.push(await host.standIn(`Task ${at}${n}`));
    return own;
  }),
);
const [[anns], , [bobs], [cys], [teams]] = agents;

/** The requests that a person's phone has been paged for. */
const pagesOf = ({ phone }) =>
  phone.subscription.pushes
    .flatMap(({ text }) => JSON.parse(text).notification.data.news.items ?? [])
    .map(({ summary }) => unverified(SUMMARY, summary).alert);
const isPaged = (person, { id }) => until("they are paged", () => pagesOf(person).includes(id) && Date.now());

async function blocks(agent, command) {
  const hook = await agent.block(bash(command));
  return { hook, ...(await owner.request(agent.name)) };
}

test("each person is paged for their own hosts and the team's, and can answer no others", async () => {
  const requests = [
    await blocks(anns, "make ann"),
    await blocks(bobs, "rm -rf build"),
    await blocks(cys, "make cy"),
  ];
  const shared = await blocks(teams, "make team");
  for (const [at, person] of [ann, bob, cy].entries()) {
    await isPaged(person, shared);
    assert.deepEqual(pagesOf(person), [requests[at].id, shared.id]);
  }

  const { phone } = ann;
  await phone.shows(/make ann.*With you\..*make team.*With the whole team/s);
  assert.doesNotMatch(await phone.text(), /rm -rf build|Task 2/);
  await shoot(phone, "team-mine");
  await phone.tap("Team");
  await phone.shows(/rm -rf build.*another person's.*With Bob\./s);
  assert.equal(await phone.button("Allow", phone.card("rm -rf build")).count(), 0);
  await phone.card("rm -rf build").scrollIntoViewIfNeeded();
  await shoot(phone, "team-all");
  await phone.tap("Mine");

  // The app is not what enforces it.
  const hers = await ann.device();
  const asked = await hers.request(bobs.name);
  assert.match((await hers.allow(asked)).reason, /another person's/);
  const run = await hers.seesState(bobs.name, "blocked");
  await assert.rejects(hers.read(run, { type: "conversation" }), /another person's/);
  assert.match(
    (await hers.client.order(run, { type: "stop", nonce: run.card.nonce })).reason,
    /another person's/,
  );

  await bob.phone.allow("rm -rf build");
  assert.equal((await decisionOf(requests[1].hook)).behavior, "allow");
  for (const text of ["make ann", "make team"]) await phone.allow(text);
  await cy.phone.allow("make cy");
  await follow(phone, "History");
  await phone.shows(/Allowed by Bob \(Chrome/);
  const { records } = JSON.parse(await exported(phone, "JSON"));
  const { person, host_person } = records.find(({ title }) => title.includes("rm -rf"));
  assert.deepEqual([person, host_person], ["Bob", "Bob"]);
  await phone.tap("Report");
  await phone.shows(/Answered by.*Ann/s);
});

test("a block goes on to the cover and then to whoever may answer, and the cover ends by itself", async () => {
  await follow(ann.phone, "Members");
  await ann.phone.tap("Edit Ann");
  await ann.phone.page.getByLabel("Everyone").check();
  await shoot(ann.phone, "team-person");
  await ann.phone.tap("Save");
  await ann.phone.shows("also acts for everyone");
  await shoot(ann.phone, "team-members", true);
  await follow(ann.phone, "Fleet");
  await savePerson(owner.client, bob.id, {
    name: "Bob",
    owns: [],
    reaches_all: false,
    reaches: [],
    patience: PATIENCE_MS,
  });
  await bob.phone.tap("Cover me…");
  await bob.phone.page.getByLabel("Cy").check();
  await shoot(bob.phone, "team-cover");
  await bob.phone.tap("Start the cover");
  await bob.phone.shows("Cy covers you until");
  await cy.phone.shows("You cover Bob until");

  const began = Date.now();
  const request = await blocks(bobs, "make covered");
  const [, covered, last] = await Promise.all([bob, cy, ann].map((person) => isPaged(person, request)));
  assert.ok(covered >= began + PATIENCE_MS && last >= began + 2 * PATIENCE_MS);
  await ann.phone.shows(/make covered.*With Bob, Cy, and you\./s);
  await cy.phone.allow("make covered");
  assert.equal((await decisionOf(request.hook)).behavior, "allow");

  const [his, hers] = [await bob.device(), await cy.device()];
  await writeEntry(his.client, { type: "cover", cover: { by: cy.id, until: Date.now() + 1500 } });
  await cy.phone.stopsShowing("You cover Bob");
  const late = await blocks(bobs, "make uncovered");
  await isPaged(ann, late);
  assert.ok(!pagesOf(cy).includes(late.id));
  assert.match((await hers.allow(await hers.request(bobs.name))).reason, /another person's/);
  await bob.phone.allow("make uncovered");
});

test("a person adds their own device, with no owner and no more than they have", async () => {
  await follow(bob.phone, "Members");
  await bob.phone.tap("Add my device");
  await fill(bob.phone, "Label", "Tablet");
  await bob.phone.tap("Make the link");
  const tablet = await Device.pair(
    world.scope,
    world.push,
    await bob.phone.page.locator("pre.secret").innerText(),
  );
  assert.deepEqual([tablet.client.grant, tablet.client.fleet.holderOf(tablet.id)], [APPROVER, bob.id]);
  await assert.rejects(tablet.invite({ ...APPROVER, role: "owner" }), /only an owner/);
  await world.host.invite("host", "--person", "bob");
  await assert.rejects(world.host.invite("host", "--person", "Dee"), /nobody in this fleet has that name/);
});

test("thirty asks of five kinds take five taps, and each gets an answer of its own", async () => {
  const { phone } = ann;
  await phone.tap("Team");
  const commands = ["npm test", "npm run lint", "cargo build", "make docs", "git fetch"];
  const hooks = await Promise.all(
    agents.map(async (own, at) => {
      const blocked = [];
      for (const [n, agent] of own.entries()) blocked.push(await agent.block(bash(commands[(at + n) % 5])));
      return blocked;
    }),
  );
  await until("there are five cards", async () => (await phone.button("Allow all 6").count()) === 5);
  assert.equal(await phone.page.getByRole("article").count(), 5);
  await shoot(phone, "team-twins");
  for (const command of commands) await phone.tap("Allow all 6", phone.card(command));
  for (const hook of hooks.flat()) assert.equal((await decisionOf(hook)).behavior, "allow");
  await phone.stopsShowing("ask the same");
});

test("a twin that arrives during the tap is not included", async () => {
  const { phone } = ann;
  const [first, second, third] = agents[0];
  const hooks = [await first.block(bash("make twin")), await second.block(bash("make twin"))];
  const button = phone.button("Allow all 2");
  await button.hover();
  await until("it takes taps", () => button.isEnabled());
  await phone.page.mouse.down();
  await third.block(bash("make twin"));
  await phone.page.getByRole("heading", { name: /Needs you 3/ }).waitFor();
  await phone.page.mouse.up();
  for (const hook of hooks) assert.equal((await decisionOf(hook)).behavior, "allow");
  await phone.stopsShowing("ask the same");
  await phone.tap("Deny", phone.card("make twin"));
  await phone.shows("Denied by this device");
  for (const person of [ann, bob, cy]) assert.deepEqual(person.phone.errors, []);
});
