// One fleet's day: the ways of stopping in tests/stops/, raised in the real programs with their default settings.
// It plays every sixth row of each table, and with BECKON_DAY=all the whole, which takes ten minutes.
// With BECKON_TIMED=1, which is for an idle machine, a card that is late fails too.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { play, WITHIN_MS } from "./harness/stop.ts";
import { World } from "./harness/world.ts";
import { STOPS as CLAUDE } from "./stops/claude.ts";
import { STOPS as CODEX } from "./stops/codex.ts";
import { STOPS as GEMINI } from "./stops/gemini.ts";
import { STOPS as OPENCODE } from "./stops/opencode.ts";
import { STOPS as WORKERS } from "./stops/workers.ts";

const TABLE = {
  "Claude Code": CLAUDE,
  Codex: CODEX,
  OpenCode: OPENCODE,
  "Gemini CLI": GEMINI,
  Workers: WORKERS,
};

const STEP = process.env.BECKON_DAY === "all" ? 1 : 6;

const ending = [];
const day = {};

before(async () => {
  day.world = await World.start({ after: (end) => ending.push(end) });
  day.device = await day.world.device();
  await day.device.subscribe();
});
after(() => Promise.all(ending.map((end) => end())));

for (const [program, rows] of Object.entries(TABLE)) {
  for (const row of rows.filter((_, index) => index % STEP === 0)) {
    test(`${program}: ${row.name}`, async (t) => {
      const took = await play(t, day.world, day.device, row);
      t.diagnostic(`${row.state} after ${took} ms, with ${row.pages} page(s)`);
      if (process.env.BECKON_TIMED) assert.ok(took <= (row.within ?? WITHIN_MS), `the card took ${took} ms`);
    });
  }
}
