// From a push to a notification's words. The relay wrote the push, so only what verifies is repeated.
import type { Device } from "../client/device.ts";
import { GIST, SUMMARY } from "../client/kinds.ts";
import { mayAnswer } from "../client/roster.ts";
import { headerOf, verify } from "../client/signed.ts";
import { alertsNotice, GENERIC, type Notice, type Told } from "../model/notice.ts";
import { visible } from "../model/visible.ts";
import { count } from "../model/words.ts";
import type { Item, News } from "../wire/index.ts";

export async function readNews(device: Device, news: News, platformHasButtons: boolean): Promise<Notice> {
  const { fleet } = device;
  switch (news.type) {
    case "alerts": {
      const told = await Promise.all(news.items.map((item) => readItem(device, item).catch(() => undefined)));
      const buttons = platformHasButtons && mayAnswer(device.grant);
      const total = Math.max(Number(news.count) || 1, told.length);
      return alertsNotice(
        told.filter((one) => one !== undefined),
        total,
        { reminder: news.reminder, buttons },
      );
    }
    case "silent": {
      const names = news.hosts.map((id) => fleet.names.get(id)).filter(Boolean);
      const who = names.length === news.count ? visible(names.join(", ")) : count(Number(news.count), "host");
      return {
        title: `${who} went silent`,
        body: "Work was in progress, and Beckon can no longer see it.",
        data: { route: "" },
      };
    }
    case "new_device": {
      const name = visible(fleet.names.get(news.device) || "A device");
      return {
        title: "A new device joined",
        body: `${name} can now read this fleet. If you did not expect it, remove it.`,
        data: { route: "members" },
      };
    }
    case "test":
      return { title: "Test page", body: "Beckon can reach this device.", data: { route: "settings" } };
    default:
      return GENERIC;
  }
}

async function readItem({ fleet }: Device, { summary, pass }: Item): Promise<Told> {
  const host = headerOf(summary).kid;
  const { keys, name } = await fleet.identify(host, pass);
  const { run, alert, reason, gist } = await verify(SUMMARY, summary, keys, fleet.roster.fleet);
  return { host, hostName: name, run, alert, reason, gist: await fleet.reader.open(GIST, gist, host) };
}
