// Waiting with a limit: a worker has only seconds to live.
import type { Device } from "../client/device.ts";

const CONNECT_MS = 12_000;

export function within<T>(ms: number, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(reject, ms, new Error("the relay did not answer in time"));
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

export async function connected<T>(device: Device, work: () => Promise<T>): Promise<T> {
  const live = new Promise<void>((resolve, reject) =>
    device.subscribe(() => {
      if (device.status === "live") resolve();
      else if (device.status !== "connecting") reject(device.trouble ?? new Error("cannot reach the relay"));
    }),
  );
  device.start();
  try {
    await within(CONNECT_MS, live);
    return await work();
  } finally {
    device.stop();
  }
}
