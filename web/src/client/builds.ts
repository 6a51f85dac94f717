// The bridge binaries that owners have signed for. `protocol/src/roster/builds.rs` holds the same rules.
import type { Build } from "../wire/index.ts";
import { INSTALL_SCRIPT, PLATFORMS } from "../wire/install.ts";
import { ENTRY, SEEN } from "../wire/kinds.ts";
import type { Host } from "./fleet.ts";
import type { Roster } from "./roster.ts";
import { headerOf, unverified } from "./signed.ts";

const known = new WeakMap<Roster, Build[]>();

/** The latest for each platform. A build counts only while its signer is an owner. */
export function latestBuilds(roster: Roster): Build[] {
  let builds = known.get(roster);
  if (!builds) {
    const all = roster.entries.flatMap((entry) => {
      const { action } = unverified(ENTRY, entry);
      return action.type === "publish" && roster.isOwner(headerOf(entry).kid) ? action.build : [];
    });
    builds = PLATFORMS.flatMap((name) => all.findLast(({ platform }) => platform === name) ?? []);
    known.set(roster, builds);
  }
  return builds;
}

const nameOf = ({ platform, sha256 }: Build): string => `${platform}=${sha256}`;

/** Undefined until a build is published. */
export function installLine(roster: Roster, relay: string, link: string): string | undefined {
  const builds = latestBuilds(roster);
  if (builds.length === 0) return undefined;
  const words = [`${relay}/v1/fleets/${roster.fleet}/builds`, link, ...builds.map(nameOf)];
  const quoted = words.map((word) => `'${word.replaceAll("'", "%27").replaceAll("\\", "%5C")}'`);
  return `sh -c '${INSTALL_SCRIPT}' sh ${quoted.join(" ")}`;
}

/** Whether a host last said that it runs another build than the one for its platform. Nothing is trusted on that word. */
export function isBehind({ view }: Host, roster: Roster): boolean {
  const own = view.seen ? unverified(SEEN, view.seen).bridge : undefined;
  return latestBuilds(roster).some((build) => own?.startsWith(`${build.platform}=`) && own !== nameOf(build));
}
