// A push gateway such as ntfy: it keeps what is posted to it, and can be made to fail.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { until } from "./wait.ts";

export class Webhook {
  /** What it answers with. */
  status = 200;
  /** Every request, taken or not. */
  requests = [];

  static async start(scope) {
    const webhook = new Webhook();
    const server = createServer(async (request, response) => {
      const { url, headers } = request;
      webhook.requests.push({ url, headers, body: await text(request), status: webhook.status });
      response.writeHead(webhook.status).end();
    });
    webhook.url = `${await scope.listen(server)}/a-secret-topic`;
    return webhook;
  }

  /** The pages that it took. */
  get pages() {
    return this.requests.filter(({ status }) => status === 200).map(({ body }) => body);
  }

  gets(page) {
    return until(`the webhook gets "${page}"`, () => this.pages.some((taken) => taken.includes(page)), {
      seen: () => JSON.stringify(this.requests),
    });
  }
}
