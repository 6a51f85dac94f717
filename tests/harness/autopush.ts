// A stand-in for Mozilla's push service. It holds no key: each push goes to Firefox as the relay encrypted it.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { type WebSocket, WebSocketServer } from "ws";

export async function startAutopush(scope) {
  const service = { url: "", acks: [] };
  let browser: WebSocket;
  const server = createServer(async (request, response) => {
    const [, channelID] = request.url.match(/^\/push\/([\w-]+)$/) ?? [];
    if (!channelID || !browser) return response.writeHead(404).end();
    const data = (await buffer(request)).toString("base64url");
    const headers = { encoding: request.headers["content-encoding"] };
    browser.send(
      JSON.stringify({ messageType: "notification", channelID, version: randomUUID(), data, headers }),
    );
    response.writeHead(201).end();
  });
  const sockets = new WebSocketServer({ server }).on("connection", (socket) => {
    browser = socket
      .on("error", () => {})
      .on("message", (text) => {
        const { messageType, uaid, channelID, updates } = JSON.parse(text);
        const reply = (fields) => socket.send(JSON.stringify({ messageType, status: 200, ...fields }));
        if (messageType === "hello")
          reply({ uaid: uaid || randomUUID().replaceAll("-", ""), use_webpush: true });
        if (messageType === "register")
          reply({ channelID, pushEndpoint: `${service.url}/push/${channelID}` });
        if (messageType === "unregister") reply({ channelID });
        if (messageType === "ack") service.acks.push(...updates);
      });
  });
  service.url = await scope.listen(server);
  scope.defer(() => {
    for (const socket of sockets.clients) socket.terminate();
  });
  return service;
}
