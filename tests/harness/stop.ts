// Plays one row of the table in tests/stops/: a way in which a run stops, and what a person must then see.
//
// | field | meaning |
// | --- | --- |
// | `name` | the way of stopping |
// | `raise(host, device)` | drives the real program until it shows the stop; what it gives goes to `resume` |
// | `state`, `says` | the card's state, and a text or pattern on it |
// | `pages` | how many pages the whole row is worth |
// | `within` | milliseconds from `raise` to the right card, where the agent's first sign comes late |
// | `resume(raised, host, device)` | optional: what the person does at the keyboard, after which the block must clear |
// | `host` | optional: the options of the row's own host |
import assert from "node:assert/strict";
import { headerOf } from "../../web/src/client/signed.ts";
import { has, until } from "./wait.ts";

export const WITHIN_MS = 2000;
/** A row's `host`, on which a stall takes a second and a half. */
export const QUICK_TICKS = { config: { tick_seconds: 0.5 } };
/** A `wrap` under which the terminal outlives the agent, as at a shell's prompt. */
export const AT_A_SHELL = ["bash", "-c", 'trap : INT; "$@"; read', "shell"];

/** Waits until the watchdog has found nothing new in more ticks than make a stall. */
export function outlastsTheWatchdog(host) {
  const isQuiet = ({ ticks }) => ticks.length > 5 && ticks.slice(-6).every(({ delta }) => delta === 0);
  return host.seesRun("after six quiet ticks", isQuiet);
}

/** All that a card says of why its run has stopped. */
function wordsOf({ card }) {
  const requests = card.requests.flatMap(({ title, ask }) => [title, ask]);
  return [...requests, card.trouble, card.last_message].filter(Boolean).join("\n");
}

/** One for each alert in each push about this host, so a repeat counts twice. */
function pagesFor(device, hostId) {
  const news = device.subscription.pushes.map(({ text }) => JSON.parse(text).notification.data.news);
  const alerts = news.flatMap(({ items = [] }) => items.map(({ summary }) => headerOf(summary).kid));
  return [...alerts, ...news.flatMap(({ hosts = [] }) => hosts)].filter((id) => id === hostId).length;
}

/** Returns once the relay has all that the host has to say, and has sent or dropped every page for it. */
async function settle(host, device, hostId) {
  // A later run on the same path. Stopping the daemon would not do, since a late hook starts another.
  await host.ok(["run", "--id", "afterwards", "--", "true"]);
  const isIt = ({ host, state, card }) => host === hostId && state === "done" && card.name === "afterwards";
  await until("a later run has finished", () => device.runs.some(isIt));
  const isDue = ({ cause, fate }) => cause.host === hostId && fate.type === "held";
  await until("no page is due", async () => !(await device.client.api.call("GET", "pages")).some(isDue));
}

/** Gives how many milliseconds the card took to be right. */
export async function play(t, world, device, row) {
  const known = new Set(device.client.fleet.hosts.keys());
  const host = await world.addHost(t, row.host);
  await host.startDaemon();
  const isNew = ({ id, view }) => !known.has(id) && view.online;
  const { id } = await until("the host is online", () => [...device.client.fleet.hosts.values()].find(isNew));
  const runs = () => device.runs.filter((run) => run.host === id);
  const seen = () => JSON.stringify(runs().map(({ envelope, card }) => ({ ...envelope, ...card })));

  const raised = await row.raise(host, device);
  const began = performance.now();
  const isRight = (run) => run.state === row.state && has(wordsOf(run), row.says ?? "");
  await until(`the card is ${row.state}, and says ${row.says}`, () => runs().some(isRight), { seen });
  const took = Math.round(performance.now() - began);

  await until(`${row.pages} pages have come`, () => pagesFor(device, id) >= row.pages, { seen });
  if (row.resume) {
    await row.resume(raised, host, device);
    await until("nothing is blocked", () => runs().every(({ state }) => state !== "blocked"), { seen });
  }
  await settle(host, device, id);
  assert.equal(pagesFor(device, id), row.pages, `pages\n${seen()}`);
  return took;
}
