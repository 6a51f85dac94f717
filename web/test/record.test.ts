// The audit record: how it is read, worded and exported.
import assert from "node:assert/strict";
import { test } from "node:test";
import { AuditLog } from "../src/client/audit-log.ts";
import { outcomeWords, sequelWords } from "../src/model/outcome.ts";
import { exactDuration, report, toCsv, toJson } from "../src/model/report.ts";
import { duration } from "../src/model/words.ts";

const by = (choice) => ({ type: "answered", device: "d", choice });
const [ALLOW, DENY] = [by({ type: "allow", rule: null }), by({ type: "deny", reason: "", end_turn: false })];
const AUTO = by({ type: "approve", mode: "auto" });
const keyboard = (allowed) => ({ type: "terminal", allowed });
const went = (went_ahead, mode = null) => ({ went_ahead, mode });
const nameOf = () => "Phone";

const record = (request, { host = "h", run = "r", at = 0, follows = undefined, ...audit } = {}) => ({
  ...{ host, run, request, at, follows, proof: "host", signed: { record: request } },
  audit: { ask: "{}", since: 0, project: "shop", title: "ls", outcome: DENY, ...audit },
});

/** A log over a list that is oldest first, which a test may add to. */
function logOf(stored) {
  return new AuditLog(async (cursor, limit = 100) => {
    const end = cursor === null ? stored.length : Number(cursor);
    const start = Math.max(0, end - limit);
    const page = stored.slice(start, end).reverse();
    const [sequels, records] = [page.filter((one) => one.follows), page.filter((one) => !one.follows)];
    return { records, sequels, rejected: 0, before: start > 0 ? String(start) : null, backTo: start };
  });
}

async function wholeOf(stored) {
  const log = logOf(stored);
  await log.readOlder(() => false);
  return log.records;
}

test("what was answered is kept apart from what the agent did", () => {
  for (const [kind, outcome, sequel, words] of [
    ["permission", ALLOW, went(true), "Allowed by Phone"],
    ["permission", ALLOW, went(false), "Allowed by Phone, but it did not run"],
    ["permission", DENY, went(false), "Denied by Phone"],
    ["permission", DENY, went(true), "Denied by Phone, but it had already been allowed on the host and ran"],
    [
      "permission",
      by({ ...DENY.choice, end_turn: true }),
      went(true),
      "Denied by Phone, but it had already been allowed on the host and ran",
    ],
    ["permission", keyboard(null), undefined, "Settled at the keyboard, outcome unknown"],
    ["permission", keyboard(null), went(false), "Settled at the keyboard, and it did not run"],
    ["permission", keyboard(false), went(true), "Denied at the keyboard, but it ran"],
    ["permission", { type: "elsewhere", allowed: true }, undefined, "Allowed on the host"],
    ["permission", { type: "auto_approved" }, went(false), "Auto-approved as read-only, but it did not run"],
    ["questions", keyboard(true), undefined, "Answered at the keyboard"],
    ["questions", DENY, undefined, "Declined by Phone"],
    ["plan", DENY, went(false), "Sent back by Phone"],
    ["plan", by({ ...DENY.choice, end_turn: true }), undefined, "Sent back and turn ended by Phone"],
    ["plan", keyboard(false), undefined, "Sent back at the keyboard"],
    ["plan", AUTO, went(true, "auto"), "Approved by Phone"],
    [
      undefined,
      AUTO,
      went(true, "default"),
      "Approved by Phone, but the agent went on in default mode, not auto",
    ],
    ["notice", keyboard(true), undefined, "Settled at the keyboard"],
  ]) {
    assert.equal(outcomeWords({ kind, outcome, sequel }, nameOf), words);
  }
  assert.equal(sequelWords({ outcome: ALLOW }), "Unknown");
});

test("a sequel counts only for its own host's record in its own run, on whichever page it is", async () => {
  const ran = { follows: "a", sequel: went(true) };
  const filler = Array.from({ length: 150 }, (_, at) => record(`filler${at}`));
  const sequelOf = async (...stored) =>
    (await wholeOf(stored)).find(({ request }) => request === "a").audit.sequel;
  assert.deepEqual(await sequelOf(record("a"), ...filler, record("s", ran)), went(true));
  assert.deepEqual(await sequelOf(record("s", ran), ...filler, record("a")), went(true));
  assert.equal(await sequelOf(record("a"), record("s", { ...ran, host: "other" })), undefined);
  assert.equal(await sequelOf(record("a"), record("s", { ...ran, run: "other" })), undefined);
  const later = record("t", { follows: "a", at: 9, sequel: went(false) });
  assert.deepEqual(await sequelOf(record("a"), later, record("s", ran)), went(false));
});

test("a sequel corrects what a keyboard answered, and never a device's signed answer", async () => {
  const corrected = async (first, second) =>
    (await wholeOf([record("a", { outcome: first }), record("s", { follows: "a", outcome: second })]))[0]
      .audit.outcome;
  assert.deepEqual(await corrected(keyboard(null), keyboard(false)), keyboard(false));
  assert.deepEqual(await corrected(DENY, keyboard(true)), DENY);
  assert.deepEqual(await corrected(keyboard(null), ALLOW), keyboard(null));
});

test("a log reads all that is new, and an export goes past 50,000 records", async () => {
  const stored = Array.from({ length: 300 }, (_, at) => record(`r${at}`, { at }));
  const log = logOf(stored);
  await log.readOlder(() => log.size > 50);
  assert.deepEqual([log.size, log.reaches(250), log.reaches(150)], [100, true, false]);
  for (let at = 300; at < 50_300; at++) stored.push(record(`r${at}`, { at }));
  await log.readNewer();
  assert.equal(log.size, 50_100);
  await log.readOlder(() => false);
  assert.equal(toCsv(log.records, nameOf).length, 2 + 50_300);
});

test("an export has the screens' words, a whole note, and each signed sequel", async () => {
  const note = "Keep the old table.\n".repeat(20);
  const ask = JSON.stringify({ type: "plan", markdown: "Drop it", modes: [] });
  const sentBack = record("a", { ask, at: 119_400, outcome: by({ ...DENY.choice, reason: note }) });
  const records = await wholeOf([record("b"), sentBack, record("s", { follows: "a", sequel: went(false) })]);
  const file = JSON.parse(toJson(records, nameOf, 2, []).join(""));
  const [first, second] = file.records;
  assert.deepEqual(
    [
      first.outcome,
      first.reason,
      first.agent_then,
      first.went_ahead,
      first.signed_sequels,
      first.waited_seconds,
    ],
    ["Sent back by Phone", note, "The agent did not begin on it", false, [{ record: "s" }], 119],
  );
  assert.deepEqual([second.agent_then, second.went_ahead, file.left_out], ["Unknown", null, 2]);
});

test("screens round to the nearest, as exports do", () => {
  assert.deepEqual([119_400, 59_600, 0, 3_661_000].map(exactDuration), [
    "1 min 59 s",
    "1 min",
    "0 s",
    "1 h 1 min 1 s",
  ]);
  const ages = [59_400, 119_000, 3_599_000, 7_190_000, 5_400_000, 39_500_000, 255_000_000];
  assert.deepEqual(ages.map(duration), ["59 s", "2 min", "1 h", "2 h", "1 h 30 min", "11 h", "3 days"]);
});

test("the report has every project", () => {
  const now = Date.now();
  const all = Array.from({ length: 9 }, (_, at) =>
    record(`r${at}`, { run: `r${at}`, project: `p${at}`, at: now, since: now - 1000 }),
  );
  const { projects, totalMs } = report(all, now);
  assert.deepEqual([projects.length, totalMs], [9, 9000]);
});
