// Markdown as DOM nodes, with nothing hidden: markup, addresses and images are shown as text. Loaded on demand.
import { Marked, type MarkedToken, type Token, type Tokens } from "marked";
import { type ComponentChild, isValidElement } from "preact";
import { visible } from "../model/visible.ts";
import { spelled } from "../parts/spelled.tsx";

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

/** `around` is what stands on either side of them. */
const all = (tokens: Token[] = [], around = ""): ComponentChild[] =>
  tokens.map((token, at) => render(token, tokens[at - 1]?.raw ?? around, tokens[at + 1]?.raw ?? around));

/**
 * Stars and underscores are also globs, products and names, as in `*test*`, `2**8` and `__init__`. So they stay,
 * but for a pair of double stars that stands apart around words.
 */
function emphasis(
  { type, raw, text, tokens }: Tokens.Strong | Tokens.Em,
  before: string,
  after: string,
): ComponentChild {
  const marks = raw.slice(0, type === "strong" ? 2 : 1);
  const standsApart = /(^|[\s(“"])$/.test(before) && /^[.,:;!?)”"]*(\s|$)/.test(after);
  if (!standsApart || !/^[\p{L}\p{N}`"“]/u.test(text) || /[/*_]$/.test(text))
    return [marks, all(tokens, marks), marks];
  if (marks === "**") return <strong>{all(tokens)}</strong>;
  const Tag = type;
  return <Tag>{[marks, all(tokens, marks), marks]}</Tag>;
}

function list({ items, ordered }: Tokens.List): ComponentChild {
  const rows = items.map(({ raw, tokens }) => {
    // Each keeps its own mark: `-` and `+` may be a diff's, and a number may be a value.
    const mark = /\S+/.exec(raw)?.[0] ?? "";
    return <li style={{ listStyleType: `"${mark} "` }}>{tokens.map(whole)}</li>;
  });
  return ordered ? <ol>{rows}</ol> : <ul>{rows}</ul>;
}

function render(any: Token, before = "", after = ""): ComponentChild {
  const token = any as MarkedToken;
  switch (token.type) {
    case "space":
      return null;
    case "heading":
      if (/\s#+\s*$/.test(token.raw)) return <p>{spelled(token.raw.trim())}</p>;
      return <h4 class={`level-${token.depth}`}>{all(token.tokens)}</h4>;
    case "paragraph":
      return <p>{all(token.tokens)}</p>;
    case "blockquote":
      // As in `>= 5` or `>>log`.
      if (/^ *>\S/m.test(token.raw)) return source(token.raw);
      return <blockquote>{token.tokens.map(whole)}</blockquote>;
    case "list":
      return list(token);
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
    case "strong":
    case "em":
      return emphasis(token, before, after);
    case "html":
      return token.block ? source(token.raw) : spelled(token.raw);
    case "codespan":
      return <code>{spelled(token.text, true)}</code>;
    case "text":
      return token.tokens ? all(token.tokens) : spelled(token.raw);
    // Among these are links, which `handlers[name](event)` also is, and backslashes, which paths have.
    default:
      return spelled(token.raw);
  }
}

/** A bar inside a cell loses its backslash, or else splits the cell, and a row's surplus cells are dropped. */
function losesSymbols(raw: string, columns: number): boolean {
  const rows = raw.split("\n").map((row) =>
    row
      .trim()
      .replace(/^\||\|$/g, "")
      .split("|"),
  );
  const splitsCode = (cell: string) => cell.split("`").length % 2 === 0;
  return raw.includes("\\|") || rows.some((cells) => cells.length > columns || cells.some(splitsCode));
}

function table({ header, rows, raw }: Tokens.Table): ComponentChild {
  const labels = header.map((cell) => visible(cell.text));
  const stacks = labels.length > MAX_NARROW_COLUMNS;
  const labelled = rows.length > 0 && labels.every((label) => label.length <= MAX_LABEL_CHARS);
  if (losesSymbols(raw, labels.length) || labels.length > MAX_COLUMNS || (stacks && !labelled))
    return source(raw);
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
