// Shows that the simulation finds bugs in the real tracker, pager, roster and order code. All are planted in
// one copy of the tree, each behind a switch, so that one build serves.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** For each bug, at most. */
const SCHEDULES = 5000;
const TRACKER = "crates/tracker/src/run";
const PAGER = "relay/src/pager";

/** By the promise that it breaks: what the bug is, its file, an expression there, and what takes its place. */
const BUGS = {
  AllowedUnasked: [
    ["any digest will do", `${TRACKER}/answers.rs`, "Digest::of(text.as_bytes()) == *digest", "true"],
    [
      "a masked input is allowed unseen",
      `${TRACKER}/answers.rs`,
      "choice.consents() && !saw(open.exact())",
      "false",
    ],
    ["an answer goes to any request", `${TRACKER}/answers.rs`, "open.shown.id == *id", "true"],
    ["a rule that was not offered is saved", `${TRACKER}/answers.rs`, "choice.suits(&ask)", "true"],
    [
      "a request is answered before its hook is back",
      `${TRACKER}/requests.rs`,
      "open.orphaned = Some(now)",
      "()",
    ],
    ["a viewer may answer", "protocol/src/order.rs", "grant.may_answer()", "true"],
    ["another host's order is obeyed", "protocol/src/order.rs", "order.host == *host.id()", "true"],
    [
      "a roster's head is not checked",
      "protocol/src/order.rs",
      "roster.standing(&self.order.head)",
      "Standing::Level",
    ],
    ["a viewer can change roles", "protocol/src/roster.rs", "self.is_own_business(signer, action)", "true"],
    ["scope is not enforced", "protocol/src/order.rs", "matches!(act, Act::TurnOff { .. })", "true"],
    ["a removal is forgotten", "protocol/src/roster.rs", "self.removed.insert(id)", "true"],
  ],
  BlockNotPaged: [
    ["an unreported dialog is never shown", `${TRACKER}/notices.rs`, "now < due", "true"],
    ["a block raises no alert", `${TRACKER}/view.rs`, "!self.awaits_its_time(open)", "false"],
    [
      "stored alerts are not reopened",
      `${PAGER}.rs`,
      "!alert.quiet || (is_news && queue.wishes.asks_for(run, alert.reason))",
      "!alert.quiet && is_news",
    ],
    [
      "a failed push is never retried",
      `${PAGER}/queue.rs`,
      "after.map_or(doubled, |after| after.clamp(BACK_OFF.0, MAX_RETRY_AFTER))",
      "1 << 40",
    ],
    ["a lost claim is never made again", `${PAGER}/queue.rs`, "scene.now + CLAIM_AGAIN", "Millis::MAX"],
    [
      "a new subscription is not used",
      `${PAGER}/queue.rs`,
      "self.subscribed = subscribed",
      "self.subscribed = subscribed && (self.subscribed || self.slots.is_empty())",
    ],
  ],
  PageRepeated: [
    [
      "a known page is made anew",
      `${PAGER}/queue.rs`,
      "self.slots.get(&id).map(|slot| slot.page.clone())",
      "None",
    ],
    ["the stored fate of a page loses", `${PAGER}/queue.rs`, "order(&known.page) >= order(&page)", "true"],
    [
      "a page's id depends on the time",
      `${PAGER}/page.rs`,
      'id(device, &["alert", host.as_str(), run.as_str(), alert.as_str()])',
      "PageId::random()",
    ],
  ],
  DevicesDisagree: [
    [
      "a dialog that closed unseen stays",
      `${TRACKER}/notices.rs`,
      "at > open.visible && now >= at + STEADY",
      "false",
    ],
    [
      "a clock that goes back is not followed",
      `${TRACKER}/stamps.rs`,
      "now >= latest || self.is_done()",
      "true",
    ],
    [
      "a status is believed to predate a restart",
      `${TRACKER}/stamps.rs`,
      "stamp.max(self.restored)",
      "stamp",
    ],
    [
      "a changed run is not published",
      "crates/tracker/src/tracker.rs",
      "self.effects.push(Effect::Changed(id))",
      "if self.runs.get(&id).is_some_and(|run| !run.requests().is_empty()) { self.effects.push(Effect::Changed(id)) }",
    ],
  ],
};

const root = resolve(dirname(fileURLToPath(import.meta.url)), "../..");
// A build folder of its own, so that no planted bug can reach the real one.
const copy = join(resolve(root, process.env.CARGO_TARGET_DIR ?? "target"), "planted");
const bugs = Object.entries(BUGS).flatMap(([promise, rows]) =>
  rows.map(([name, file, right, wrong]) => ({ promise, name, file, right, wrong })),
);

function plant(source, { name, file, right, wrong }) {
  // rustfmt may have broken the expression over lines.
  const tokens = right.match(/\w+|\S/g).map((token) => token.replace(/\W/, "\\$&"));
  const parts = source.split(new RegExp(tokens.join("[\\s,]*")));
  assert.equal(parts.length, 2, `"${name}" needs exactly one \`${right}\` in ${file}; bring it up to date`);
  const isOn = `std::env::var("BECKON_PLANTED").is_ok_and(|bug| bug == ${JSON.stringify(name)})`;
  return `#![allow(unused_parens)]\n${parts.join(`(if ${isOn} { ${wrong} } else { ${right} })`)}`;
}

function copyTree() {
  const listed = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: root,
  });
  for (const file of listed.toString().split("\0")) {
    if (!file || !existsSync(join(root, file))) continue;
    const [from, path] = [join(root, file), join(copy, file)];
    mkdirSync(dirname(path), { recursive: true });
    if (lstatSync(from).isSymbolicLink()) {
      if (!lstatSync(path, { throwIfNoEntry: false })) symlinkSync(readlinkSync(from), path);
      continue;
    }
    const own = bugs.filter((bug) => bug.file === file);
    const content =
      own.length > 0 ? Buffer.from(own.reduce(plant, readFileSync(from, "utf8"))) : readFileSync(from);
    // What has not changed is not built again.
    if (!existsSync(path) || !content.equals(readFileSync(path))) writeFileSync(path, content);
  }
}

function build() {
  const args = [
    "test",
    "--workspace",
    "--locked",
    "--test",
    "simulation",
    "--no-run",
    "--message-format=json-render-diagnostics",
  ];
  const env = { ...process.env, CARGO_TARGET_DIR: join(copy, "target") };
  const output = execFileSync("cargo", args, {
    cwd: copy,
    env,
    stdio: ["ignore", "pipe", "inherit"],
    maxBuffer: 1 << 28,
  });
  const messages = output
    .toString()
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  return messages.find(({ target, executable }) => target?.name === "simulation" && executable).executable;
}

function play(program, bug, seeds) {
  const env = { ...process.env, BECKON_PLANTED: bug, BECKON_SEEDS: seeds };
  return spawnSync(program, ["no_schedule"], { env, encoding: "utf8" });
}

/** A seed that breaks the bug's promise. One that breaks only another does not count. */
function find(program, { name, promise }, from = 0) {
  const { stdout } = play(program, name, `${from}..${SCHEDULES}`);
  const failures = [...stdout.matchAll(/seed (\d+) breaks (.*)/g)];
  const found = failures.find(([, , broken]) => broken.includes(promise));
  if (found || failures.length === 0) return found?.[1];
  return find(program, { name, promise }, Math.max(...failures.map(([, seed]) => Number(seed))) + 1);
}

copyTree();
const program = build();
assert.equal(play(program, "", "300").status, 0, "the simulation fails with no bug switched on");
let found = 0;
for (const bug of bugs) {
  const seed = find(program, bug);
  console.log(`${seed ? `seed ${seed}` : "MISSED"}\t${bug.promise}\t${bug.name}`);
  if (seed) found += 1;
}
console.log(`${found} of ${bugs.length} planted bugs were found`);
process.exitCode = found === bugs.length ? 0 : 1;
