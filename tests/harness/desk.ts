// A terminal that is paired as a device, on a machine of its own unless a host is given.
import { Host } from "./host.ts";
import { Scope } from "./scope.ts";

export const PASSPHRASE = "correct horse battery";

export async function pairDesk(
  world,
  inviteArgs,
  { owner = undefined, machine = undefined, link = undefined } = {},
) {
  const desk = machine ?? new Host(owner ? new Scope(owner) : world.scope);
  const env = { BECKON_DEVICE_PASSPHRASE: PASSPHRASE };
  link ??= await world.host.invite("device", ...inviteArgs);
  const { device } = JSON.parse(await desk.ok(["pair", link, "--name", "Desk", "--json"], { env }));
  return {
    id: device,
    machine: desk,
    env: { ...desk.env, ...env },
    spawn: (...args) => desk.spawn(args, { env }),
    run: (...args) => desk.run(args, { env }),
    ok: (...args) => desk.ok(args, { env }),
    json: async (...args) => JSON.parse(await desk.ok([...args, "--json"], { env })),
  };
}
