// Markdown as DOM nodes, with nothing hidden: markup, addresses and images are shown as text. Loaded on demand.
import { Marked, type MarkedToken, type Token } from "marked";
import { type ComponentChild, isValidElement } from "preact";
import { Exact, spelled } from "../parts/text.tsx";

/** The lexer is quadratic on some inputs. No plan that a person would read is this long. */
const MAX_RENDERED_CHARS = 32_000;

// A link definition would be swallowed; without that rule it stays a paragraph.
const lexer = new Marked({ tokenizer: { def: () => undefined } });

export function renderMarkdown(source: string): ComponentChild {
  try {
    if (source.length <= MAX_RENDERED_CHARS) return lexer.lexer(source).map(whole);
  } catch {
    // Nested too deeply.
  }
  return <Exact text={source} />;
}

/** A block is shown as its source where rendering it would lose a word, as a table's surplus cells do. */
function whole(token: Token): ComponentChild {
  const rendered = render(token);
  const kept = token.type === "list" ? /\p{L}/gu : /[\p{L}\p{N}]/gu;
  const size = (text: string) => text.match(kept)?.length ?? 0;
  return size(textOf(rendered)) < size(token.raw) ? (
    <pre class="exact">{spelled(token.raw, true)}</pre>
  ) : (
    rendered
  );
}

function textOf(node: unknown): string {
  if (Array.isArray(node)) return node.map(textOf).join("");
  if (isValidElement(node)) return textOf((node.props as { children?: unknown }).children);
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
          <pre class="exact">{spelled(token.text, true)}</pre>
        </>
      );
    case "table":
      return (
        <table>
          <thead>
            <tr>
              {token.header.map((cell) => (
                <th>{all(cell.tokens)}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {token.rows.map((row) => (
              <tr>
                {row.map((cell) => (
                  <td>{all(cell.tokens)}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      );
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
      if (token.text === token.raw) return spelled(token.raw);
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
