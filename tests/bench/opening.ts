// From opening the installed app to an Allow that can be sent, through a link with 400 ms of round trip.
import { connect, createServer } from "node:net";
import { bash } from "../harness/model.ts";
import { serve } from "../harness/network.ts";
import { Scope } from "../harness/scope.ts";
import { decisionOf } from "../harness/stand-in.ts";
import { World } from "../harness/world.ts";
import { report } from "./report.ts";

const ROUND_TRIP_MS = 400;
const ROUNDS = 9;
const MOST_ROUND_TRIPS = 2.5;

/** Notes when the page first has an Allow that is enabled, which takes the relay's whole state. */
const STOPWATCH = `window.allowAt = new Promise((resolve) => {
  const look = () => [...document.querySelectorAll("button")].some((one) => one.textContent === "Allow" && !one.disabled) && resolve(performance.now());
  new MutationObserver(look).observe(document, { subtree: true, childList: true, attributes: true });
})`;

const endings = [];
const owner = { after: (end) => endings.unshift(end) };
let delay = 0;
let upstream = 0;

/** It delays bytes, and not the opening of a connection. */
const link = createServer({ noDelay: true }, (near) => {
  const far = connect({ port: upstream, host: "127.0.0.1", noDelay: true }).on("error", () => {});
  for (const [from, to] of [
    [near, far],
    [far, near],
  ]) {
    from.on("data", (bytes) => setTimeout(() => to.write(bytes), delay / 2));
    from.on("close", () => setTimeout(() => to.end(), delay / 2));
  }
});

try {
  const port = await serve(new Scope(owner), link);
  const listen = `127.0.0.1:${port}`;
  const world = await World.start(owner, {
    relay: {
      publicUrl: `http://${listen}`,
      onAddress: (address) => (upstream = Number(address.split(":")[1])),
    },
  });
  const phone = await world.phone();
  await phone.page.evaluate("navigator.serviceWorker.ready.then(() => {})");
  await phone.context.addInitScript(STOPWATCH);

  const times = new Map([
    [0, []],
    [ROUND_TRIP_MS, []],
  ]);
  for (const [roundTrip, taken] of times) {
    for (let round = 0; round < ROUNDS; round++) {
      await phone.page.goto("about:blank");
      delay = 0;
      const hook = await (await world.host.standIn("Waiting")).block(bash(`make ${round}`));
      await world.host.seesRun("that is blocked", ({ state }) => state === "blocked");
      delay = roundTrip;
      await phone.page.goto(world.relay.url);
      taken.push(await phone.page.evaluate("window.allowAt"));
      await phone.allow(`make ${round}`);
      await decisionOf(hook);
      await phone.hasNoButton("Allow");
    }
  }
  console.log("\nopening: from opening the installed app to a live Allow");
  report("with no delay", times.get(0));
  const trips = report(`with ${ROUND_TRIP_MS} ms of round trip`, times.get(ROUND_TRIP_MS)) / ROUND_TRIP_MS;
  console.log(
    `    ${trips <= MOST_ROUND_TRIPS ? "met:" : "MISSED:"} ${MOST_ROUND_TRIPS} round trips or fewer (${trips.toFixed(2)})`,
  );
  process.exitCode = trips <= MOST_ROUND_TRIPS ? 0 : 1;
} finally {
  delay = 0;
  for (const end of endings) await end();
}
