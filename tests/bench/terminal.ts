// The whole process of `agent-bridge fleet runs --json`, its passphrase included, with no runs and with 1,000.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { pairDesk } from "../harness/desk.ts";
import { BRIDGE } from "../harness/host.ts";
import { until } from "../harness/wait.ts";
import { World } from "../harness/world.ts";
import { report } from "./report.ts";

const HOSTS = 10;
const RUNS = 1000;
const ROUNDS = 9;
const MOST_MS = 1000;

const endings = [];
try {
  const world = await World.start({ after: (end) => endings.unshift(end) });
  const desk = await pairDesk(world, []);
  const list = () =>
    JSON.parse(execFileSync(BRIDGE, ["fleet", "runs", "--json"], { env: desk.env, maxBuffer: 1 << 26 })).runs;
  const measure = (count) => {
    const times = Array.from({ length: ROUNDS }, () => {
      const start = performance.now();
      assert.equal(list().length, count);
      return performance.now() - start;
    });
    return report(`${count} runs`, times);
  };
  console.log("\nterminal: fleet runs, on loopback");
  measure(0);
  for (let number = 0; number < HOSTS; number++) {
    const { env, project } = await world.addHost();
    for (let run = 0; run < RUNS / HOSTS; run++)
      execFileSync(BRIDGE, ["run", "--", "echo", `run ${run}`], { env, cwd: project });
  }
  await until("all runs are listed", () => list().length === RUNS);
  const isMet = measure(RUNS) < MOST_MS;
  console.log(`    ${isMet ? "met:" : "MISSED:"} under a second`);
  process.exitCode = isMet ? 0 : 1;
} finally {
  for (const end of endings) await end();
}
