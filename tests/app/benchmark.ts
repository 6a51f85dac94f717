// How the app fares with 1,000 runs and a CPU four times slower:
//   node --import tsx tests/app/benchmark.ts [SLOWDOWN]
// Besides the clock's time it gives the page's own thread's, to which other programs on the machine add little.
import { setTimeout as sleep } from "node:timers/promises";
import { command } from "./scripted-host.ts";
import { stage } from "./stage.ts";

const RUNS = 1000;
const UPDATES_PER_SECOND = 20;
const SECONDS = 5;
const FRAME_MS = 1000 / 60;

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

/** Notes in the page when each stage of opening is first drawn: polling from outside would slow it. */
const OPENING = `globalThis.opened = new Promise((resolve) => {
  const stages = {};
  new MutationObserver((_, observer) => {
    const now = Math.round(performance.now());
    if (document.querySelector("article")) stages["the blocked run shows"] ??= now;
    if (!document.querySelector(".pulse")?.textContent.includes("${RUNS - 1} working")) return;
    observer.disconnect();
    resolve({ ...stages, "all are verified": now });
  }).observe(document, { childList: true, characterData: true, subtree: true });
})`;

/** Starts a trace, and gives a way to end it with the thread time of each of the page's tasks, longest first. */
async function traceTasks(cdp) {
  const events = [];
  const collect = ({ value }) => events.push(...value);
  cdp.on("Tracing.dataCollected", collect);
  await cdp.send("Tracing.start", { categories: "-*,disabled-by-default-devtools.timeline" });
  return async () => {
    await Promise.all([
      new Promise((done) => cdp.once("Tracing.tracingComplete", done)),
      cdp.send("Tracing.end"),
    ]);
    cdp.off("Tracing.dataCollected", collect);
    const threads = events.filter(({ args }) => args?.name === "CrRendererMain");
    return events
      .filter(
        ({ name, pid, tid }) =>
          name === "RunTask" && threads.some((own) => own.pid === pid && own.tid === tid),
      )
      .map(({ tdur = 0 }) => tdur / 1000)
      .sort((a, b) => b - a);
  };
}

const { world, admin, host, phone } = await stage({ after() {} }, { statically: true });
try {
  admin.client.stop();
  const { page } = phone;
  const address = page.url();
  await page.goto("about:blank");
  const runs = [];
  for (let at = 0; at < RUNS; at++) runs.push(await host.run(`Run ${at}`, { project: `project-${at % 25}` }));
  await host.ask(runs.pop(), command("git push"));
  await page.addInitScript(OPENING);
  await page.goto(address);
  await page.evaluate("opened");
  // Leaving the page saves what it has verified.
  await page.evaluate(`Object.defineProperty(document, "hidden", { value: true });
    document.dispatchEvent(new Event("visibilitychange"))`);
  await sleep(2000);

  const cdp = await phone.context.newCDPSession(page);
  await cdp.send("Emulation.setCPUThrottlingRate", { rate: Number(process.argv[2] ?? 4) });
  await cdp.send("Performance.enable", { timeDomain: "threadTicks" });
  const spent = async () => {
    const { metrics } = await cdp.send("Performance.getMetrics");
    return ["Script", "Layout", "RecalcStyle", "Task"].map(
      (part) => metrics.find(({ name }) => name === `${part}Duration`).value * 1000,
    );
  };
  const spentSince = async (before) => {
    const [script, layout, style, all] = (await spent()).map((ms, at) => Math.round(ms - (before[at] ?? 0)));
    return `  the page's thread: ${all} ms, of which script ${script}, layout ${layout}, style ${style}`;
  };
  await page.reload();
  console.log("opening, in ms:", await page.evaluate("opened"));
  console.log(await spentSince([]));

  for (const rate of [0, UPDATES_PER_SECOND]) {
    await sleep(3000);
    const endTrace = await traceTasks(cdp);
    const before = await spent();
    const scrolling = page.evaluate(SCROLL);
    for (let at = 0; at < rate * SECONDS; at++) {
      const live = { tool: { name: "Bash", detail: `step ${at}`, since: Date.now() } };
      await Promise.all([
        host.change(runs[(at * 37) % runs.length], { state: "working", live }),
        sleep(1000 / rate),
      ]);
    }
    const frames = (await scrolling).sort((a, b) => a - b);
    const [median, slow] = [0.5, 0.95].map((share) => frames[Math.floor(frames.length * share)].toFixed(0));
    console.log(
      `${rate} updates a second: ${frames.length} of ${Math.round((SECONDS * 1000) / FRAME_MS)} frames,`,
      `median ${median} ms, 95th percentile ${slow} ms`,
    );
    console.log(await spentSince(before));
    const longest = (await endTrace()).slice(0, 5).map((ms) => ms.toFixed(1));
    console.log(`  its longest tasks: ${longest.join(", ")} ms`);
  }
} finally {
  await world.scope.close();
}
