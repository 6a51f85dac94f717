// From a push to a notification's words. The relay wrote the push, so only text that verifies is repeated.
import type { Device } from "../client/device.ts";
import { summaryReader } from "../client/lock-screen.ts";
import { mayAnswer } from "../client/roster.ts";
import { openGist } from "../client/seal.ts";
import { headerOf, unverified, verify } from "../client/signed.ts";
import { alertsNotice, GENERIC, type Notice, type Told } from "../model/notice.ts";
import { alertsTag } from "../model/tag.ts";
import { visible } from "../model/visible.ts";
import { count, moment } from "../model/words.ts";
import { storage } from "../shell/browser.ts";
import type { Item, News, Push } from "../wire/index.ts";
import { GIST } from "../wire/kinds.ts";
import { SUMMARY } from "../wire/records.ts";

type Opener = (item: Item, host: string) => Promise<Pick<Told, "gist" | "hostName">>;

/** What this worker has to read a push with. With neither, it still tells the kind and the count. */
export interface Readers {
  /** The device, where its keys could be read. */
  device?: Device;
  open?: Opener;
}

export interface Reading {
  notice: Notice;
  /** False where a newer roster might tell more. */
  isWhole: boolean;
}

export function withDevice(device: Device): Readers {
  const { fleet } = device;
  const open: Opener = async ({ summary, pass }, host) => {
    const { keys, name } = await fleet.identify(host, pass);
    const { gist } = await verify(SUMMARY, summary, keys, fleet.roster.fleet);
    return { hostName: name, gist: await fleet.reader.open(GIST, gist, host) };
  };
  return { device, open };
}

export async function withSummaryKey(): Promise<Readers> {
  const reader = await summaryReader(storage);
  if (!reader) return {};
  const { roster, pair } = reader;
  const open: Opener = async ({ summary, pass }, host) => {
    const { keys } = await roster.host(host, pass);
    const { gist } = await verify(SUMMARY, summary, keys, roster.fleet);
    return { gist: await openGist(gist, pair, roster.fleet, host) };
  };
  return { open };
}

export async function readPush(
  { id, news }: Push,
  { device, open }: Readers,
  hasButtons: boolean,
): Promise<Reading> {
  if (news.type !== "alerts") return readOther(news, device);
  const items = await Promise.all(news.items.map((item) => readItem(item, open).catch(() => undefined)));
  const told = items.filter((one) => one !== undefined);
  const total = Math.max(Number(news.count) || 1, told.length);
  const buttons = hasButtons && mayAnswer(device?.grant);
  const notice = alertsNotice(told, total, { reminder: news.reminder, buttons });
  const tag = alertsTag(
    told.map(({ alert }) => alert),
    total,
    id,
  );
  return { notice: { ...notice, tag }, isWhole: told.every(({ gist }) => gist) };
}

/** Unverified, a summary still gives its kind and where a tap leads, which the relay could as well withhold. */
async function readItem(item: Item, open?: Opener): Promise<Told> {
  const host = headerOf(item.summary).kid;
  const { run, alert, reason, failed, is_note, until } = unverified(SUMMARY, item.summary);
  return {
    host,
    run,
    alert,
    reason,
    failed,
    is_note,
    until,
    ...(await open?.(item, host).catch(() => undefined)),
  };
}

function readOther(news: News, device?: Device): Reading {
  const reading = (title: string, body: string, route: string, isWhole = true): Reading => ({
    notice: { title, body, data: { route } },
    isWhole,
  });
  const nameOf = (id: string) => visible(device?.fleet.names.get(id) ?? "");
  switch (news.type) {
    case "silent": {
      const names = news.hosts.map(nameOf).filter(Boolean);
      const who = names.length === news.count ? names.join(", ") : count(Number(news.count), "host");
      return reading(`${who} went silent`, "Work was in progress, and Beckon can no longer see it.", "");
    }
    case "new_device": {
      const name = nameOf(news.device);
      const body = `${name || "A device"} can now read this fleet. If you did not expect it, remove it.`;
      return reading("A new device joined", body, "members", name !== "");
    }
    case "link_expiring": {
      const name = nameOf(news.invite);
      const body = `${name || "It"} lets in no sandbox after ${moment(Number(news.expires))}. Make a new link.`;
      return reading("A host link expires soon", body, "members", name !== "");
    }
    case "test":
      return reading("Test page", "Beckon can reach this device.", "settings");
    default:
      return { notice: GENERIC, isWhole: true };
  }
}
