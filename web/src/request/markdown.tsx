// Markdown as DOM nodes, with nothing hidden: markup, addresses and images are shown as text. Loaded on demand.
import { Marked, type MarkedToken, type Token, type Tokens } from "marked";
import { type ComponentChild, isValidElement } from "preact";
import { visible } from "../model/visible.ts";
import { spelled } from "../parts/text.tsx";

/** The lexer is quadratic on some inputs. No plan that a person would read is this long. */
const MAX_RENDERED_CHARS = 32_000;
/** Lists and quotes any deeper, or a table any wider, would push their text off the card. */
const MAX_DEPTH = 5;
const MAX_COLUMNS = 8;
/** On a phone a wider table is a list of rows, with its column's name, which must be short, before each cell. */
const MAX_NARROW_COLUMNS = 3;
const MAX_LABEL_CHARS = 40;

// A link definition would be swallowed; without that rule it stays a paragraph.
const lexer = new Marked({ tokenizer: { def: () => undefined } });

export function renderMarkdown(text: string): ComponentChild {
  try {
    if (text.length <= MAX_RENDERED_CHARS)
      return lexer.lexer(text).map((token) => (depth(token) > MAX_DEPTH ? source(token.raw) : whole(token)));
  } catch {
    // Nested too deeply.
  }
  return source(text);
}

const source = (text: string): ComponentChild => <pre class="exact">{spelled(text, true)}</pre>;

function depth(any: Token): number {
  const token = any as MarkedToken;
  if (token.type !== "list" && token.type !== "blockquote") return 0;
  const inner = token.type === "list" ? token.items.flatMap((item) => item.tokens) : token.tokens;
  return 1 + Math.max(0, ...inner.map(depth));
}

/** A block is shown as its source where rendering it would lose a word, as a table's surplus cells do. */
function whole(token: Token): ComponentChild {
  const rendered = render(token);
  const kept = token.type === "list" ? /\p{L}/gu : /[\p{L}\p{N}]/gu;
  const size = (text: string) => text.match(kept)?.length ?? 0;
  return size(textOf(rendered)) < size(token.raw) ? source(token.raw) : rendered;
}

/** Only the source's own text: a letter that rendering adds would cover for one that it loses. */
function textOf(node: unknown): string {
  if (Array.isArray(node)) return node.map(textOf).join("");
  if (isValidElement(node) && node.type !== "mark")
    return textOf((node.props as { children?: unknown }).children);
  return typeof node === "string" ? node : "";
}

const all = (tokens: Token[] = []): ComponentChild[] => tokens.map(render);

function render(any: Token): ComponentChild {
  const token = any as MarkedToken;
  switch (token.type) {
    case "space":
      return null;
    case "heading":
      return <h4 class={`level-${token.depth}`}>{all(token.tokens)}</h4>;
    case "paragraph":
      return <p>{all(token.tokens)}</p>;
    case "blockquote":
      return <blockquote>{token.tokens.map(whole)}</blockquote>;
    case "list": {
      const items = token.items.map((item) => <li>{item.tokens.map(whole)}</li>);
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "code":
      return (
        <>
          {token.lang && <p class="caption">{spelled(token.lang)}</p>}
          {source(token.text)}
        </>
      );
    case "table":
      return table(token);
    case "hr":
      return <hr />;
    case "br":
      return <br />;
    case "strong":
      return <strong>{all(token.tokens)}</strong>;
    case "em":
      return <em>{all(token.tokens)}</em>;
    case "codespan":
      return <code>{spelled(token.text, true)}</code>;
    case "escape":
      return token.text;
    case "link":
      if (!token.raw.startsWith("[")) return spelled(token.raw);
      return [
        all(token.tokens),
        <span class="faint"> ({spelled([token.href, token.title].filter(Boolean).join(" "))})</span>,
      ];
    case "text":
      return token.tokens ? all(token.tokens) : spelled(token.raw);
    default:
      return spelled(token.raw);
  }
}

function table({ header, rows, raw }: Tokens.Table): ComponentChild {
  const labels = header.map((cell) => visible(cell.text));
  const stacks = labels.length > MAX_NARROW_COLUMNS;
  const labelled = rows.length > 0 && labels.every((label) => label.length <= MAX_LABEL_CHARS);
  if (labels.length > MAX_COLUMNS || (stacks && !labelled)) return source(raw);
  return (
    <table class={stacks ? "stacks" : undefined}>
      <thead>
        <tr>
          {header.map((cell) => (
            <th>{all(cell.tokens)}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr>
            {row.map((cell, at) => (
              <td data-label={stacks ? labels[at] : undefined}>{all(cell.tokens)}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
