// A fleet behind bad links, and the things that go wrong with it.
import { Clock } from "../harness/clock.ts";
import { Device } from "../harness/device.ts";
import { FILLABLE, fillDisk } from "../harness/disk.ts";
import { Host } from "../harness/host.ts";
import { via } from "../harness/network.ts";
import { startPostgres } from "../harness/postgres.ts";
import { PushService } from "../harness/push.ts";
import { Relay } from "../harness/relay.ts";
import { Dice } from "./dice.ts";
import { BadLink } from "./link.ts";

export async function startFleet(scope, { postgres, seed }) {
  const push = await PushService.start(scope);
  push.expectsWrongClock = true;
  const database = postgres ? await startPostgres(scope) : undefined;
  const clock = new Clock(scope);
  const relay = await Relay.start(scope, { push, database, enter: [...FILLABLE, ...clock.enter] });
  const link = (name) => BadLink.start(scope, relay, new Dice(`${seed} ${name}`));
  const links = { host: await link("host"), phones: await link("phones"), deaf: await link("deaf") };
  const host = new Host(scope, { enter: FILLABLE });
  await host.init(via(links.host.url, await relay.initLink()));
  const pair = async ({ url }) => Device.pair(scope, push, via(url, await host.invite("device")));
  const phones = [await pair(links.phones), await pair(links.phones)];
  await phones[0].subscribe();
  return { clock, database, relay, links, host, phones, deaf: await pair(links.deaf) };
}

/**
 * `prepare` comes before its round. `strike` may give a function that ends the fault once its round is over. Only a fault that `endsHooks`
 * may leave a request to the terminal.
 */
export function faultsOf({ clock, database, relay, links, host, deaf }) {
  const killRelay = async () => {
    await relay.kill();
    await relay.resume();
  };
  const goDeaf = async () => {
    await deaf.isLive();
    links.deaf.stopReading();
  };
  const killHooks = ({ hooks }) => Promise.all(hooks.map((hook) => hook.end("SIGKILL"))).then(() => {});
  let jumps = 0;
  const jump = async () => {
    clock.set(jumps++ % 2 ? "-3y" : "+100d");
    await killRelay();
    return () => clock.set("+0");
  };
  const failover = {
    name: "PostgreSQL failed over to a lagging copy",
    async prepare() {
      failover.strike = await database.laggingCopy();
    },
  };
  return [
    { name: "daemon killed", strike: ({ daemon }) => void process.kill(daemon, "SIGKILL") },
    { name: "daemon stopped", strike: () => host.ok(["daemon", "stop"]).then(() => {}) },
    { name: "hooks killed", endsHooks: true, strike: killHooks },
    { name: "relay killed", strike: killRelay },
    { name: "host's link cut", strike: () => links.host.cut() },
    { name: "phones' link cut", strike: () => links.phones.cut() },
    { name: "phone stops reading", strike: goDeaf },
    { name: "host's disk full", strike: ({ daemon }) => fillDisk(daemon) },
    { name: "relay's clock jumps", strike: jump },
    ...(database
      ? [{ name: "PostgreSQL restarted", strike: () => database.restart() }, failover]
      : [{ name: "relay's disk full", strike: () => fillDisk(relay.process.pid) }]),
  ];
}
