// A push gateway such as ntfy, or a chat service's webhook: it keeps what is posted to it, and can be made to fail.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { until } from "./wait.ts";

/** What a reader would see as markup: Markdown is not read inside a block of code. */
const outsideCode = (markdown: string) => markdown.replace(/```.*?```/gs, "");
const MARKDOWN_LINK = /\[[^\]]*\]\([^)]*\)/g;
const found = (words: string, pattern: RegExp): string[] => words.match(pattern) ?? [];

/**
 * Each service's address, and how it reads a JSON body by its documented rules: the text that it shows, the most
 * characters that it takes, and the mentions and disguised links that would take effect.
 */
export const SERVICES = {
  slack: {
    path: "/services/T0000/B0000/a-secret-topic",
    read: ({ text }) => ({
      shown: text?.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&"),
      most: 4000,
      effects: found(text ?? "", /<[^>]+>|@(channel|here|everyone)/g),
    }),
  },
  discord: {
    path: "/api/webhooks/1234/a-secret-topic",
    read: ({ content = "", allowed_mentions }) => ({
      shown: content,
      most: 2000,
      effects: [
        ...(allowed_mentions?.parse?.length === 0 ? [] : found(content, /@everyone|@here|<@&?\d+>/g)),
        ...found(outsideCode(content), MARKDOWN_LINK),
      ],
    }),
  },
  mattermost: {
    path: "/hooks/abcdefghijklmnopqrstuvwxyz",
    read: ({ text = "" }) => ({
      shown: text,
      most: 16_383,
      effects: [...found(text, /<!\w+>|<https?:[^>]+>/g), ...found(outsideCode(text), /@\w+|\]\(/g)],
    }),
  },
  googlechat: {
    path: "/a-secret-topic#googlechat",
    read: ({ text = "" }) => ({ shown: text, most: 4096, effects: found(text, /<(users\/|https?:)[^>]+>/g) }),
  },
  teams: {
    path: "/a-secret-topic#teams",
    read({ type, attachments: [attachment] = [] }) {
      const isCard =
        type === "message" && attachment?.contentType === "application/vnd.microsoft.card.adaptive";
      const [block] = isCard ? attachment.content.body : [];
      const effects = found(block?.text ?? "", MARKDOWN_LINK);
      return { shown: block?.text ?? block?.inlines[0].text, most: 28_000, effects };
    },
  },
};

export class Webhook {
  /** What it answers with, unless it refuses the body. */
  status = 200;
  /** Every request, taken or not. */
  requests = [];

  /** With no `service`, it takes any text. */
  static async start(scope, service: keyof typeof SERVICES = undefined) {
    const webhook = new Webhook();
    const server = createServer(async (request, response) => {
      const { url, headers } = request;
      const body = await text(request);
      const message = service ? read(service, headers["content-type"], body) : { shown: body };
      const status = message ? webhook.status : 400;
      webhook.requests.push({ url, headers, body, status, ...message });
      response.writeHead(status).end();
    });
    webhook.url = (await scope.listen(server)) + (SERVICES[service]?.path ?? "/a-secret-topic");
    return webhook;
  }

  /** The pages that it took. */
  get pages() {
    return this.requests.filter(({ status }) => status === 200).map(({ shown }) => shown);
  }

  gets(page) {
    return until(`the webhook gets "${page}"`, () => this.pages.some((taken) => taken.includes(page)), {
      seen: () => JSON.stringify(this.requests),
    });
  }
}

/** Nothing, where the service would refuse. */
function read(service: keyof typeof SERVICES, type: string, body: string) {
  if (!type?.startsWith("application/json") || !body.startsWith("{")) return undefined;
  const message = SERVICES[service].read(JSON.parse(body));
  return message.shown && message.shown.length <= message.most ? message : undefined;
}
