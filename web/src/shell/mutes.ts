// Muting a project. Fleet groups runs by their project's name, which the relay cannot read: it mutes by a tag, and each
// host has its own tag for a name. So a mute is all of a name's tags, and takes in new ones as this device sees them.
import { computed, effect } from "@preact/signals";
import { digestOf } from "../client/bytes.ts";
import type { Device } from "../client/device.ts";
import type { Paging } from "../wire/index.ts";
import { changePreferences, device as current, preferences, wishes } from "./state.ts";
import { live, wish } from "./wishes.ts";

/** The digest of its project's name, for each tag. */
type Projects = Record<string, string>;

/** A tag keeps the name that it was muted under, so that no host can widen a mute by changing its words. */
async function knownProjects(device: Device): Promise<Projects> {
  const names = new Map<string, string>();
  for (const { envelope, card, readable } of device.fleet.runs.values()) {
    if (readable) names.set(envelope.project, card.project);
  }
  const listed = await Promise.all([...names].map(async ([tag, name]) => [tag, await digestOf(name)]));
  return { ...Object.fromEntries(listed), ...preferences.peek().mutedProjects };
}

const tagsLike = (tag: string, projects: Projects): string[] => [
  tag,
  ...Object.keys(projects).filter((other) => projects[other] === projects[tag]),
];

/**
 * Notes the project of each of these tags, and drops the others that are not muted any more. It comes before the tags
 * are muted, since the relay may store a change whose confirmation is lost.
 */
function remember(tags: string[], projects: Projects): Promise<void> {
  return changePreferences(({ mutedProjects }) => {
    const all = [
      ...Object.entries(projects).filter(([tag]) => tags.includes(tag)),
      ...Object.entries(mutedProjects),
    ];
    const muted = new Set([...tags, ...(wishes.peek()?.muted_projects ?? [])]);
    return { mutedProjects: Object.fromEntries(all.filter(([tag]) => muted.has(tag))) };
  });
}

/** Mutes or unmutes the project that has this tag, on every host. */
export async function muteProject(device: Device, tag: string, on: boolean): Promise<void> {
  const projects = await knownProjects(device);
  const tags = tagsLike(tag, projects);
  if (on) await remember(tags, projects);
  await wish(device, ({ muted_projects: muted }) => ({
    muted_projects: on ? [...new Set([...muted, ...tags])] : muted.filter((other) => !tags.includes(other)),
  }));
  if (!on) await remember([], projects);
}

export function keepMutes(device: Device): void {
  const mutes = computed(() => {
    const muted = live.value && wishes.value?.muted_projects.join();
    return (
      muted &&
      [muted, ...new Set([...current().fleet.runs.values()].map((run) => run.envelope.project))].join()
    );
  });
  effect(() => {
    if (mutes.value) spreadMutes(device).catch(console.warn);
  });
}

/** Mutes a muted project on the hosts where it has appeared since. */
async function spreadMutes(device: Device): Promise<void> {
  const projects = await knownProjects(device);
  const spread = ({ muted_projects: muted }: Paging) => {
    const own = muted.filter((tag) => tag in preferences.peek().mutedProjects);
    return [...new Set([...muted, ...own.flatMap((tag) => tagsLike(tag, projects))])];
  };
  const before = wishes.peek();
  const added = before ? spread(before).filter((tag) => !before.muted_projects.includes(tag)) : [];
  if (added.length === 0) return;
  await remember(added, projects);
  await wish(device, (kept) => ({ muted_projects: spread(kept) }));
}
