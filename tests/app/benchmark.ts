// How the app fares with 1,000 runs and a CPU four times slower:
//   node --import tsx tests/app/benchmark.ts [SLOWDOWN]
import { setTimeout as sleep } from "node:timers/promises";
import { stage } from "./stage.ts";

const RUNS = 1000;
const UPDATES_PER_SECOND = 20;
const SECONDS = 5;

/** Scrolls for a while, and gives the time between frames. */
const SCROLL = `new Promise((resolve) => {
  const [frames, began] = [[], performance.now()];
  let last = began;
  const frame = (now) => {
    frames.push(now - last);
    last = now;
    scrollBy(0, 24);
    now - began < ${SECONDS * 1000} ? requestAnimationFrame(frame) : resolve(frames.slice(1));
  };
  requestAnimationFrame(frame);
})`;

const { world, admin, host, phone } = await stage({ after() {} });
try {
  admin.client.stop();
  const { page } = phone;
  const runs = [];
  for (let at = 0; at < RUNS; at++) runs.push(await host.run(`Run ${at}`, { project: `project-${at % 25}` }));
  const hasAll = () => page.locator(".pulse", { hasText: `${RUNS} working` }).waitFor();
  await hasAll();

  const cdp = await phone.context.newCDPSession(page);
  await cdp.send("Emulation.setCPUThrottlingRate", { rate: Number(process.argv[2] ?? 4) });
  // Time on the page's own thread, to which other programs on a busy machine add little.
  await cdp.send("Performance.enable", { timeDomain: "threadTicks" });
  const spent = async () => {
    const { metrics } = await cdp.send("Performance.getMetrics");
    return ["Script", "Layout", "RecalcStyle", "Task"].map(
      (part) => metrics.find(({ name }) => name === `${part}Duration`).value * 1000,
    );
  };
  const began = Date.now();
  await page.reload();
  await hasAll();
  console.log(`opened and live in ${Date.now() - began} ms`);

  for (const rate of [0, UPDATES_PER_SECOND]) {
    await sleep(2000);
    const before = await spent();
    const scrolling = page.evaluate(SCROLL);
    for (let at = 0; at < rate * SECONDS; at++) {
      const live = { tool: { name: "Bash", detail: `step ${at}`, since: Date.now() } };
      await Promise.all([
        host.change(runs[(at * 37) % RUNS], { state: "working", live }),
        sleep(1000 / rate),
      ]);
    }
    const frames = (await scrolling).sort((a, b) => a - b);
    console.log(
      "thread ms in script, layout, style and in all:",
      (await spent()).map((ms, at) => Math.round(ms - before[at])),
    );
    const [median, slow] = [0.5, 0.95].map((share) => frames[Math.floor(frames.length * share)].toFixed(0));
    console.log(
      `${rate} updates a second: ${frames.length} frames, median ${median} ms, 95th percentile ${slow} ms`,
    );
  }
} finally {
  await world.scope.close();
}
