// Reads a link's QR code with the camera. Loaded on demand.
import jsQR from "jsqr";
import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Problem } from "../parts/controls.tsx";

const LOOK_EVERY_MS = 200;

export function Scanner({ onLink }: { onLink(link: string): void }): JSX.Element {
  const video = useRef<HTMLVideoElement>(null);
  const [failed, setFailed] = useState(false);
  useEffect(() => {
    const camera = (async () =>
      navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } }))();
    camera.then(
      (stream) => video.current && Object.assign(video.current, { srcObject: stream }),
      () => setFailed(true),
    );
    const canvas = document.createElement("canvas");
    const timer = setInterval(() => {
      const { videoWidth: width = 0, videoHeight: height = 0 } = video.current ?? {};
      const context = Object.assign(canvas, { width, height }).getContext("2d", { willReadFrequently: true });
      if (!video.current || !width || !context) return;
      context.drawImage(video.current, 0, 0);
      const code = jsQR(context.getImageData(0, 0, width, height).data, width, height);
      if (code?.data) onLink(code.data);
    }, LOOK_EVERY_MS);
    return () => {
      clearInterval(timer);
      camera.then(
        (stream) => stream.getTracks().map((track) => track.stop()),
        () => {},
      );
    };
  }, []);
  if (failed)
    return <Problem text="The camera is not available. Allow it for this site, or paste the link." />;
  return <video ref={video} class="scanner" aria-label="Camera" autoplay muted playsInline />;
}
