// The app's pure rules.
import assert from "node:assert/strict";
import { test } from "node:test";
import { parseAsk } from "../src/client/ask.ts";
import { isExpiring } from "../src/model/expiry.ts";
import { alertsNotice } from "../src/model/notice.ts";
import { advance, IN_PLACE_MS, LATE_IN_PLACE_MS, LATELY_MS } from "../src/model/queue.ts";
import { csvCell, dayStart, report, toCsv } from "../src/model/report.ts";
import { backgroundWords, headline, isFinished, tally } from "../src/model/runs.ts";
import { alertsTag, isRepeatedBy, isSettled, pageTag } from "../src/model/tag.ts";
import { visible } from "../src/model/visible.ts";
import { preview } from "../src/model/words.ts";

const command = (command, more = {}) =>
  JSON.stringify({
    type: "permission",
    tool: "Bash",
    input: { type: "command", command },
    rules: [],
    ...more,
  });

test("whatever draws nothing or turns the text around is spelled out", () => {
  for (const code of [
    0, 8, 0xd, 0x1b, 0x85, 0xa0, 0xad, 0x34f, 0x61c, 0x115f, 0x200b, 0x202e, 0x2028, 0x2066, 0x2800, 0x3164,
    0xfe0f, 0xfeff, 0xd800, 0xe0041,
  ]) {
    assert.equal(
      visible(`a${String.fromCodePoint(code)}b`),
      `a‹U+${code.toString(16).toUpperCase().padStart(4, "0")}›b`,
    );
  }
  const plain = "naïve 日本語\tשלום\n⚠️ 👩‍💻";
  assert.equal(visible(plain), plain);
  assert.equal(visible("⚠\ufe0f", true), "⚠‹U+FE0F›");
  assert.equal(visible("⚠\ufe0f\ufe0f"), "⚠‹U+FE0F›‹U+FE0F›");
});

test("marks that would pile up over other lines are spelled out, and a language's own are not", () => {
  assert.equal(visible(`a${"\u0301".repeat(5)}b`), `a${"\u0301".repeat(4)}‹U+0301›b`);
  const words = `${"Việt".normalize("NFD")} हिंदी ที่นี่ بِسْمِ`;
  assert.equal(visible(words), words);
});

test("an ask with a field that would not be shown is not parsed", () => {
  assert.equal(parseAsk(command("ls")).input.command, "ls");
  for (const text of [command("ls", { environment: "X=1" }), "{", "null", '{"type":"new"}'])
    assert.equal(parseAsk(text), undefined);
});

test("a notification has buttons only for one short, plain, whole command", () => {
  const told = (ask) => ({
    host: "h",
    run: "r",
    alert: "a",
    hostName: "laptop",
    reason: "blocked",
    gist: { name: "Run", project: "shop", text: "Bash: …", ask },
  });
  const notice = (ask, total = 1, buttons = true) => alertsNotice([told(ask)], total, { buttons });
  assert.equal(notice(command("ls -l")).body, "ls -l\nshop · laptop");
  assert.equal(notice(command("ls -l")).data.ask, command("ls -l"));
  const without = [
    null,
    command("x".repeat(33)),
    command("W".repeat(17)),
    command("ls\nrm x"),
    command("ls\u200b"),
    command("ls", { extra: "{}" }),
  ];
  for (const ask of without) assert.equal(notice(ask).data.ask, undefined);
  assert.equal(notice(command("ls"), 1, false).data.ask, undefined);
  assert.equal(notice(command("ls"), 3).data.ask, undefined);
  assert.equal(notice(command("ls"), 3).body, "Run: Bash: …\nand 2 more");
});

test("a notification is settled or repeated by what its tag names", () => {
  const open = (id, quiet = false) => [{ envelope: { alerts: [{ id, quiet }] } }];
  const [both, more] = [alertsTag(["a", "b"], 2, "p"), alertsTag(["a"], 3, "p")];
  assert.deepEqual([isSettled(both, open("b")), isSettled(both, open("c"))], [false, true]);
  assert.deepEqual([isSettled(more, open("c")), isSettled(more, open("c", true))], [false, true]);
  assert.equal(isSettled(pageTag("p"), []), false);
  assert.deepEqual(
    [isRepeatedBy("a", both), isRepeatedBy(both, "a"), isRepeatedBy(more, both)],
    [true, false, false],
  );
});

test("a reusable host link is expiring in its last week, if it was used or made to last", () => {
  const DAY = 24 * 60 * 60 * 1000;
  const link = { grant: { type: "hosts" }, state: "open", made: 0, expires: 90 * DAY };
  assert.deepEqual(
    [82, 84, 91, 98].map((day) => isExpiring(link, false, day * DAY)),
    [false, true, true, false],
  );
  const brief = { ...link, expires: 3 * DAY };
  assert.deepEqual([isExpiring(brief, false, 0), isExpiring(brief, true, 0)], [false, true]);
  assert.equal(isExpiring({ ...brief, state: "revoked" }, true, 0), false);
});

test("the queue is oldest first, and nothing comes, goes or moves while a hand is near", () => {
  const runs = (...ages) =>
    new Map([["run", { key: "run", card: { requests: ages.map((since) => ({ id: `r${since}`, since })) } }]]);
  const ids = (places) => places.map(({ request }) => request.id);
  let queue = advance({ cards: [], lately: [] }, runs(3, 2), 0, false);
  assert.deepEqual(ids(queue.cards), ["r2", "r3"]);
  queue = advance(advance(queue, runs(1, 3), 0, true), runs(1, 3), IN_PLACE_MS, true);
  assert.deepEqual(ids(queue.cards), ["r2", "r3"]);
  assert.equal(queue.cards[0].closed, 0);
  const ifLate = (now) => ids(advance(queue, runs(3), now, false, () => true).cards);
  assert.deepEqual([ifLate(IN_PLACE_MS), ifLate(LATE_IN_PLACE_MS)], [["r2", "r3"], ["r3"]]);
  queue = advance(queue, runs(1, 3), IN_PLACE_MS, false);
  assert.deepEqual([ids(queue.cards), ids(queue.lately)], [["r1", "r3"], ["r2"]]);
  assert.deepEqual(advance(queue, runs(1, 3), LATELY_MS, false).lately, []);
});

const run = (state, { busy = false, exit = null, all = 0, unverified = 0, note } = {}) => ({
  ...{ envelope: { state, busy }, card: { exit, requests: [] }, note },
  live: { background_count: all, unverified_count: unverified },
});

test("idle with verified background work counts as working, and unverified work is never finished", () => {
  const [verified, unverified] = [
    run("idle", { busy: true, all: 2, unverified: 1 }),
    run("idle", { all: 1, unverified: 1 }),
  ];
  assert.equal(headline(tally([verified, unverified, run("working")], () => true)), "● 2 working");
  assert.equal(headline(tally([verified, run("blocked")], () => true)), "▲ 1 waiting");
  assert.equal(backgroundWords(unverified), "1 in background, unverified");
  assert.equal(backgroundWords(verified), "2 in background, 1 unverified");
  const spared = [
    verified,
    unverified,
    run("blocked"),
    run("stalled"),
    run("working"),
    run("idle", { note: { locked: true } }),
    { ...run("idle"), live: undefined },
  ];
  for (const exit of [{ type: "code", code: 1 }, { type: "signal", signal: 9 }, { type: "gone" }])
    spared.push(run("done", { exit }));
  assert.deepEqual(spared.filter(isFinished), []);
  assert.ok(
    [
      run("idle"),
      run("done", { exit: { type: "code", code: 0 } }),
      run("done", { exit: { type: "closed" } }),
    ].every(isFinished),
  );
});

test("no cell of a CSV starts a formula", () => {
  for (const text of ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "＝1"])
    assert.equal(csvCell(text), `"'${text}"`);
  assert.equal(csvCell("\t=1"), `"\t'=1"`);
  assert.equal(csvCell("a;=1\n=2"), `"a;'=1\n'=2"`);
  assert.equal(csvCell("\r=1"), '"‹U+000D›=1"');
  assert.equal(csvCell('say "a", b -c'), '"say ""a"", b -c"');
});

test("the report counts overlapping waits once, splits them at midnight, and leaves out auto-approval", () => {
  const midnight = dayStart(Date.now(), 0);
  const record = (from, to, type = "terminal") => ({
    ...{ host: "h", run: "r", at: midnight + to },
    audit: { since: midnight + from, project: "shop", title: "ls", outcome: { type } },
  });
  const made = report(
    [record(-100, 200), record(100, 300), record(400, 900, "auto_approved")],
    midnight + 1000,
  );
  assert.deepEqual(
    made.days.slice(-2).map(({ ms }) => ms),
    [100, 300],
  );
  assert.deepEqual([made.projects, made.prompts, made.medianMs], [[["shop", 400]], [["ls", 2]], 250]);
});

test("a row's preview drops Markdown's marks, and keeps what only looks like them", () => {
  assert.equal(preview("## Done\n**Fixed `a.ts`** and `**/*.md`"), "Done\nFixed a.ts and **/*.md");
  for (const text of ["Closes #12", "src/**/a and test/**/b", "2**8 and 2**16", "a lone ` mark"])
    assert.equal(preview(text), text);
});

test("an export says what was consented to, in the card's words", () => {
  const lastCells = (ask, choice) => {
    const audit = { ask, since: 0, outcome: { type: "answered", device: "d", choice } };
    const lines = toCsv([{ at: 0, audit, proof: "disputed" }], () => "Phone")
      .join("")
      .trim()
      .split("\r\n");
    assert.match(
      lines[0],
      /"signatures","answer","rule","mode","agent_then","went_ahead","agent_mode","person","host_person","approval_id"$/,
    );
    return lines[1].slice(
      lines[1].indexOf("bear this out") + 'bear this out",'.length,
      -',"Unknown","","","","",""'.length,
    );
  };
  const rules = [{ text: "Bash(ls:*)", saved_in: "this project", changes_mode: false }];
  const plan = JSON.stringify({
    type: "plan",
    markdown: "Do it",
    modes: [{ id: "acceptEdits", label: "Accept edits" }],
  });
  assert.equal(
    lastCells(command("ls", { rules }), { type: "allow", rule: 0 }),
    '"","Bash(ls:*) (this project)",""',
  );
  assert.equal(lastCells(command("ls", { rules }), { type: "allow", rule: null }), '"","",""');
  assert.equal(lastCells(plan, { type: "approve", mode: "acceptEdits" }), '"","","Accept edits"');
  assert.equal(lastCells("{}", { type: "reply", answers: [["A", "B"], ["C"]] }), '"A, B; C","",""');
});
