// People in a fleet, set up as an owner's app would.
import { invite, savePerson } from "../../web/src/client/enrol.ts";
import { Device } from "./device.ts";
import { Host } from "./host.ts";

export const APPROVER = { type: "device", role: "approver", steer: true };

/** Names a person, and gives the ways to add what is theirs. */
export async function addPerson(world, owner, name, profile = {}) {
  const form = { name, owns: [], reaches_all: false, reaches: [], patience: 300_000, ...profile };
  const id = await savePerson(owner.client, undefined, form);
  const link = async (grant) => (await invite(owner.client, grant, name, 600_000, id)).url;
  return {
    id,
    link,
    device: async () => Device.pair(world.scope, world.push, await link(APPROVER), "Phone"),
    async host(hostName, options = {}) {
      const host = new Host(world.scope, options);
      await host.join(await link({ type: "host" }), "--name", hostName);
      await host.install();
      return host;
    },
  };
}
