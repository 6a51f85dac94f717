// A fleet as a newcomer has it after the README: a relay, a host with its hooks installed, and a first link.
import { Device } from "./device.ts";
import { RelayDouble } from "./double.ts";
import { Host } from "./host.ts";
import { Phone } from "./phone.ts";
import { startPostgres } from "./postgres.ts";
import { PushService } from "./push.ts";
import { Relay } from "./relay.ts";
import { Scope } from "./scope.ts";

export class World {
  #firstLink;

  /** `owner` is as for `Scope`. With `double`, everyone reaches the relay through a `RelayDouble`. */
  static async start(owner, { postgres = false, double = false, host = {}, relay = {} } = {}) {
    const world = new World();
    const scope = new Scope(owner);
    world.scope = scope;
    world.push = await PushService.start(scope);
    if (postgres) world.database = await startPostgres(scope);
    if (double) world.double = await RelayDouble.start(scope);
    const { push, database } = world;
    world.relay = await Relay.start(scope, { push, database, publicUrl: world.double?.url, ...relay });
    if (double) world.double.upstream = world.relay.address;
    world.host = new Host(scope, host);
    world.#firstLink = await world.host.init(await world.relay.initLink());
    await world.host.install();
    return world;
  }

  /** An unspent link for a device: the one that `init` printed, and after that new ones. */
  deviceLink(...args) {
    if (args.length > 0 || !this.#firstLink) return this.host.invite("device", ...args);
    const link = this.#firstLink;
    this.#firstLink = undefined;
    return link;
  }

  /** A paired phone. */
  async phone(options = {}, ...inviteArgs) {
    const phone = await Phone.start(this.scope, this.push, options);
    await phone.pair(await this.deviceLink(...inviteArgs));
    return phone;
  }

  /** A paired device with no browser: the web app's own client. */
  async device(...inviteArgs) {
    return Device.pair(this.scope, this.push, await this.deviceLink(...inviteArgs));
  }

  /** One more host in this fleet, with its hooks installed. It ends with the test `t`, if one is given. */
  async addHost(t = undefined, options = {}) {
    const host = new Host(t ? new Scope(t) : this.scope, options);
    await host.join(await this.host.invite("host"));
    await host.install();
    return host;
  }
}
