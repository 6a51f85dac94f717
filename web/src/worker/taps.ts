// Acting on a tap on a notification, or on one of its buttons.
import { digestOf } from "../client/bytes.ts";
import { Device } from "../client/device.ts";
import { explain } from "../client/trouble.ts";
import type { NoticeData } from "../model/notice.ts";
import { outcomeWords } from "../model/outcome.ts";
import { visible } from "../model/visible.ts";
import { platform } from "../shell/browser.ts";
import type { Choice } from "../wire/index.ts";
import { show } from "./show.ts";
import { connected } from "./waits.ts";

declare const self: ServiceWorkerGlobalScope;

export async function onClick(notification: Notification, action: string): Promise<void> {
  const data: NoticeData = { route: "", ...notification.data };
  notification.close();
  if (action !== "allow" && action !== "deny") return open(data.route);
  const choice: Choice =
    action === "allow" ? { type: "allow", rule: null } : { type: "deny", reason: "", end_turn: false };
  const problem = await answer(data, choice).catch((error) => ({
    title: "Your answer is unconfirmed",
    body: explain(error),
  }));
  if (problem) {
    const body = `${visible(problem.body)}\n${notification.body}`;
    await show({
      title: problem.title,
      body,
      tag: notification.tag,
      data: { route: data.route, subjects: data.subjects },
    });
  }
}

/** Gives what to tell the person, unless the host took the answer. */
async function answer({ subjects: [subject] = [], ask }: NoticeData, choice: Choice) {
  const device = await Device.load(platform);
  if (!device || !subject || !ask) throw new Error("open the app to answer");
  const act = { type: "answer", request: subject.alert, digest: await digestOf(ask), choice } as const;
  const verdict = await connected(device, () => device.order({ host: subject.host, id: subject.run }, act));
  if (verdict.type === "done") return undefined;
  if (verdict.type === "late") {
    return {
      title: "Your answer came too late",
      body: outcomeWords(verdict, (id) => device.fleet.nameOf(id)),
    };
  }
  return { title: "Your answer was refused", body: verdict.type === "refused" ? verdict.reason : "" };
}

async function open(route: string): Promise<void> {
  const { scope } = self.registration;
  const windows = await self.clients.matchAll({ type: "window", includeUncontrolled: true });
  const window = windows.find(({ url }) => new URL(".", url).href === scope);
  if (!window) return void (await self.clients.openWindow(`${scope}#/${route}`));
  window.postMessage({ route });
  await window.focus();
}
