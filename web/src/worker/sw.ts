// The service worker: the app from cache, and pages as notifications.
import { onPush, onSubscriptionChange } from "./pages.ts";
import { onClick } from "./taps.ts";

declare const self: ServiceWorkerGlobalScope;
/** Filled in by the build. */
declare const BUILD: { version: string; files: string[] };

const { scope } = self.registration;
const PREFIX = `beckon:${scope}:`;

async function install(): Promise<void> {
  const cache = await caches.open(PREFIX + BUILD.version);
  await cache.addAll(
    BUILD.files.map(
      (file) => new Request(file, { cache: file.startsWith("assets/") ? "default" : "reload" }),
    ),
  );
  await self.skipWaiting();
}

/** The version before this one stays, since a window that is still open may yet ask for its parts. */
async function activate(): Promise<void> {
  const older = (await caches.keys()).filter(
    (name) => name.startsWith(PREFIX) && name !== PREFIX + BUILD.version,
  );
  await Promise.all(older.slice(0, -1).map((name) => caches.delete(name)));
  await self.clients.claim();
}

async function cached(file: string, request: Request): Promise<Response> {
  const current = await caches.match(file, { cacheName: PREFIX + BUILD.version, ignoreVary: true });
  return current ?? (await caches.match(file, { ignoreVary: true })) ?? fetch(request);
}

self.addEventListener("install", (event) => event.waitUntil(install()));
self.addEventListener("activate", (event) => event.waitUntil(activate()));
self.addEventListener("fetch", (event) => {
  const { request } = event;
  if (request.method !== "GET" || !request.url.startsWith(scope)) return;
  const file = request.url
    .slice(scope.length)
    .replace(/[?#].*/, "")
    .replace(/^(index\.html)?$/, "./");
  if (BUILD.files.includes(file) || file.startsWith("assets/")) event.respondWith(cached(file, request));
});
self.addEventListener("push", (event) => event.waitUntil(onPush(event)));
self.addEventListener("notificationclick", (event) =>
  event.waitUntil(onClick(event.notification, event.action)),
);
self.addEventListener("pushsubscriptionchange", (event) => event.waitUntil(onSubscriptionChange()));
