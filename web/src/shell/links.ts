// What an open app does about the fleet's links, by itself.
import { computed, effect } from "@preact/signals";
import type { Device } from "../client/device.ts";
import { isOwner } from "../client/roster.ts";
import { changePreferences, clock, device as current, preferences } from "./state.ts";

export function keepLinks(device: Device): void {
  effect(noteUsedLinks);
  keepKeysTended(device);
}

function noteUsedLinks(): void {
  const used = new Set(preferences.peek().usedLinks);
  for (const { invite } of current().fleet.hosts.values()) if (invite) used.add(invite);
  if (used.size === preferences.peek().usedLinks.length) return;
  changePreferences(({ usedLinks }) => ({ usedLinks: [...new Set([...usedLinks, ...used])] })).catch(
    console.warn,
  );
}

/** An owner's app replaces a reading key that a dead link was given, or that is spoiled, and names the summary key. */
function keepKeysTended(device: Device): void {
  const isDue = computed(() => {
    const { status, grant, fleet } = current();
    if (status !== "live" || !isOwner(grant)) return false;
    // A second late, so that the link is dead by the relay's own clock too.
    const isSound = !fleet.roster.hasDeadLink(clock.value - 1000) && fleet.reader.byEpoch.at(-1);
    if (isSound && fleet.roster.summaryKey) return false;
    // Writing on a relay that was restored from a backup would fork the roster. A host in contact has refilled it.
    return [...fleet.hosts.values()].some(
      ({ view, head }) => view.online && head?.hash === fleet.roster.head.hash,
    );
  });
  effect(() => {
    if (isDue.value)
      import("../client/enrol.ts").then(({ tendKeys }) => tendKeys(device)).catch(console.warn);
  });
}
