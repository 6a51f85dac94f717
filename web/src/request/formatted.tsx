// Markdown that an agent wrote. Its source shows until the renderer has loaded, and if it cannot.
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { useModule } from "../parts/hooks.ts";
import { spelled } from "../parts/text.tsx";

const loadMarkdown = () => import("./markdown.tsx");

export function Formatted({ text }: { text: string }): JSX.Element {
  const renderer = useModule(loadMarkdown);
  const rendered = useMemo(() => renderer?.renderMarkdown(text), [renderer, text]);
  return <div class="markdown">{rendered ?? <p>{spelled(text)}</p>}</div>;
}
