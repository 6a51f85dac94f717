// One person's inbox: notices with one cause, standing approvals, what happened meanwhile, and runs in CI.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { command, ScriptedHost } from "./app/scripted-host.ts";
import { follow, shoot } from "./app/stage.ts";
import { bash, say } from "./harness/model.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const owner = await world.device();
const phone = await world.phone({ viewport: { width: 360, height: 740 } });
const { page } = phone;

test("an answerable card comes before older notices, which are one line and can be dismissed", async () => {
  const host = await ScriptedHost.join(world.scope, owner, "runner");
  const until = Date.now() + 3_600_000;
  for (let n = 0; n < 8; n++) {
    const run = await host.run(`Paused ${n}`, {
      limit: { tag: "tag", agent: "agent", until: until + n * 1000 },
    });
    await host.ask(run, { type: "notice", text: `Limit ${n}` }, { terminal_only: "Only the terminal can." });
  }
  await host.ask(await host.run("Late"), command("make late"));
  await phone.shows(/make late.*8 runs paused until \d/s);
  assert.doesNotMatch(await phone.text(), /Mine|Team|Cover me|With you/);
  await shoot(phone, "inbox-notices");
  await phone.tap("Dismiss");
  await page.getByRole("heading", { name: "Needs you 1" }).waitFor();
  await page.reload();
  await phone.tap("Show 8 dismissed notices");
  await page.getByRole("button", { name: /8 runs paused/ }).tap();
  await phone.shows("Limit 7");
  for (const run of host.runs.values())
    await host.change(run, { state: "working", requests: [], limit: undefined });
  await phone.stopsShowing("Limit 7");
});

test("a standing approval spares the real agent its next prompt, is listed with its uses, and is revoked", async () => {
  const claude = await world.host.claude();
  const twice = "echo ran >> count.txt";
  await claude.prompt("Count", bash(twice), bash(twice), say("Counted twice."));
  await phone.tap("Stop asking…", phone.card(twice));
  await phone.shows("runs whatever the project holds");
  await shoot(phone, "inbox-offer");
  await phone.tap("Allow for an hour");
  await owner.seesIdleOn("Count", "Counted twice.");
  assert.equal(world.host.read("count.txt"), "ran\nran\n");

  await follow(phone, "1 standing approval in force");
  await page.getByText("Used 2 times").tap();
  await shoot(phone, "inbox-approvals");
  await phone.tap("Revoke");
  await phone.shows("None is in force");
  await claude.prompt("Once more", bash(twice));
  await follow(phone, "Fleet");
  await phone.deny(twice);
  await follow(phone, "History");
  await page
    .getByRole("button", { name: /Allowed by a standing approval/ })
    .first()
    .tap();
  await phone.shows("Signed by the host and the device");
  await phone.tap("Close");
});

test("the report offers one too, a masked command gets no offer, and what happened meanwhile is summed up", async () => {
  await phone.tap("Report");
  await phone.tap("Stop asking…");
  await phone.tap("Allow for a day");
  await phone.shows("Allowed for a day");
  await follow(phone, "Fleet");
  const agent = await world.host.standIn("Secret");
  await agent.block(bash(`deploy --token ghp_${"a1B2c3D4e5".repeat(4).slice(0, 36)}`));
  await phone.button("Reveal").waitFor();
  assert.equal(await phone.button("Stop asking…").count(), 0);
  await phone.deny("deploy");

  const address = page.url();
  await phone.open("about:blank");
  const left = Date.now();
  assert.equal((await decisionOf(await agent.block(bash("echo ran >> count.txt")))).behavior, "allow");
  await agent.report("Stop", { last_assistant_message: "Done." });
  await world.host.run(["run", "--worker", "--id", "broken", "--", "false"]);
  await owner.seesState("broken", "done");
  // The relay's clock decides how long the app was closed, so its last look is set back instead.
  await page.goto(new URL("healthz", address).href);
  await page.evaluate(`new Promise((resolve) => {
    indexedDB.open("beckon:/").onsuccess = ({ target: { result: database } }) => {
      const [name] = database.objectStoreNames;
      const looks = { last: ${left} - 600000, absence: { from: ${left}, until: ${left} } };
      database.transaction(name, "readwrite").objectStore(name).put(looks, "looks").onsuccess = resolve;
    };
  })`);
  await phone.open(address);
  await phone.shows(/Since you last looked.*1 finished.*1 failed.*1 passed under a standing approval/s);
  await page.getByText("1 passed under").tap();
  await shoot(phone, "inbox-since");
  await phone.tap("Got it");
  await phone.stopsShowing("Since you last looked");
});

test("a run in CI is named by its repository, job and pull request, and links to them", async () => {
  const event = world.host.write("event.json", JSON.stringify({ issue: { number: 7, pull_request: {} } }));
  const github = {
    ...{ GITHUB_ACTIONS: "true", GITHUB_SERVER_URL: "https://github.com", GITHUB_REPOSITORY: "acme/shop" },
    ...{ GITHUB_JOB: "review", GITHUB_RUN_ID: "99", GITHUB_EVENT_PATH: event },
  };
  const gitlab = {
    ...{ GITLAB_CI: "true", CI_PROJECT_PATH: "acme/api", CI_PROJECT_URL: "https://git.example/acme/api" },
    ...{ CI_JOB_NAME: "fix lint", CI_JOB_URL: "javascript:alert(1)", CI_MERGE_REQUEST_IID: "3" },
    CI_MERGE_REQUEST_PROJECT_URL: "https://git.example/acme/api",
  };
  const shop = "https://github.com/acme/shop";
  for (const [env, name, links] of [
    [
      { ...github, GITHUB_REF: "refs/pull/12/merge" },
      "acme/shop · review · #12",
      [shop, `${shop}/actions/runs/99`, `${shop}/pull/12`],
    ],
    [
      { ...github, GITHUB_REF: "refs/heads/main" },
      "acme/shop · review · #7",
      [shop, `${shop}/actions/runs/99`, `${shop}/pull/7`],
    ],
    [
      gitlab,
      "acme/api · fix lint · !3",
      [gitlab.CI_PROJECT_URL, `${gitlab.CI_PROJECT_URL}/-/merge_requests/3`],
    ],
  ]) {
    await world.host.ok(["run", "--", "true"], { env });
    await follow(phone, name);
    const outward = page.locator("a[target=_blank]");
    await until("its links show", () => outward.count());
    assert.deepEqual(await outward.evaluateAll((all) => all.map(({ href }) => href)), links);
    await follow(phone, "Fleet");
  }
  assert.deepEqual(phone.errors, []);
});
