// What the list of runs says and counts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { badges, hasFailed, isFinished, lookOf, stateWord, tally } from "../src/model/runs.ts";
import { matches } from "../src/model/search.ts";

const run = (state, { note = undefined, alerts = [], ...card } = {}) => ({
  envelope: { state, since: 1, alerts },
  card: { name: "Job", agent: "Claude Code", exit: null, requests: [], settled: [], ...card },
  note,
});
const exited = (code, card = {}) => run("done", { exit: { type: "code", code }, ...card });
const asking = (many) => run("blocked", { requests: Array.from({ length: many }, () => ({ title: "ls" })) });
const inContact = () => true;

test("each open request and each stuck run counts as waiting", () => {
  const idleOnDeadWork = run("idle", { alerts: [{ reason: "stalled", quiet: false }] });
  const all = [asking(3), asking(9), asking(0), run("stalled"), idleOnDeadWork, run("working"), exited(1)];
  assert.deepEqual(tally(all, inContact), { waiting: 15, working: 1 });
});

test("a group's badge is its most urgent state, and hides no failure", () => {
  const all = [
    run("stalled"),
    run("working"),
    exited(1),
    run("done", { exit: { type: "gone" } }),
    run("idle"),
    exited(0),
  ];
  assert.deepEqual(
    all.map((_, at) => badges(all.slice(at), inContact).join(" ")),
    ["blocked,1 failed,1", "working,1 failed,1", "failed,1", "gone,1", "idle,1", "done,1"],
  );
  assert.deepEqual(
    badges([run("working"), run("idle")], () => false),
    [["away", 1]],
  );
});

test("a declined ask is no failure, and a killed agent is not done", () => {
  const deny = { type: "answered", device: "d", choice: { type: "deny", reason: "", end_turn: false } };
  const ask = (outcome, agent = "ask") => exited(1, { agent, settled: [{ outcome }] });
  const declined = ask(deny);
  assert.deepEqual(
    [stateWord(declined), lookOf(declined), hasFailed(declined), isFinished(declined)],
    ["Declined", "done", false, true],
  );
  assert.equal(stateWord(ask({ type: "terminal", allowed: false })), "Declined");
  assert.equal(stateWord(ask({ type: "withdrawn" })), "Failed");
  assert.equal(stateWord(ask(deny, "Codex")), "Failed");
  assert.equal(stateWord(run("done", { exit: { type: "signal", signal: 9 } })), "Killed");
  assert.equal(stateWord(run("done", { exit: { type: "gone" } })), "Killed or gone");
});

test("a command that a device stopped is no failure, but an agent's crash long after a stop is", () => {
  const killed = (steered, alerts = []) =>
    run("done", { exit: { type: "signal", signal: 2 }, steered, alerts });
  const stopped = killed({ stop: true, delivered: 1 });
  assert.deepEqual([stateWord(stopped), hasFailed(stopped), isFinished(stopped)], ["Stopped", false, true]);
  for (const other of [
    killed({ stop: true, delivered: -3_600_000 }),
    killed({ stop: true, delivered: null }),
    killed({ stop: false, delivered: 1 }),
    killed({ stop: true, delivered: 1 }, [{ reason: "done", quiet: false }]),
  ])
    assert.deepEqual([stateWord(other), hasFailed(other)], ["Killed", true]);
});

test("search finds the app's own words, and the name that a run had", () => {
  const all = {
    blocked: [asking(1)],
    renamed: [run("working", { name: "Old title", note: { name: "New", locked: true } })],
    cleared: [exited(0, { note: { cleared: 1 } })],
    killed: [run("done", { exit: { type: "signal", signal: 9 } })],
    away: [run("working"), { isAway: true, isMuted: true }],
  };
  const found = (query) =>
    Object.keys(all).filter((key) => matches(all[key][0], { host: "laptop", ...all[key][1] }, query));
  for (const [query, keys] of [
    ["locked", ["renamed"]],
    ["old title", ["renamed"]],
    ["Finished", ["cleared", "killed"]],
    ["cleared", ["cleared"]],
    ["failed", ["killed"]],
    ["out of contact", ["away"]],
    ["muted lapt", ["away"]],
    ["needs you", ["blocked"]],
  ]) {
    assert.deepEqual(found(query), keys, query);
  }
});
