// What a card shows and offers, as pure rules.
import assert from "node:assert/strict";
import { test } from "node:test";
import { alertsNotice } from "../src/model/notice.ts";
import { renderMarkdown } from "../src/request/markdown.tsx";
import { offerOf } from "../src/request/offer.ts";
import { secretsIn } from "../src/request/secrets.ts";
import { spacingMatters } from "../src/request/spacing.ts";

function textOf(node) {
  if (Array.isArray(node)) return node.map(textOf).join("");
  if (typeof node === "string") return node;
  if (!node?.props) return "";
  return JSON.parse(node.props.style?.listStyleType ?? '""') + textOf(node.props.children);
}
const rendered = (markdown) => textOf(renderMarkdown(markdown));

const EXPRESSIONS = [
  ...[
    "build/*.js and dist/*.map",
    "*.js and *.ts",
    "*test*",
    "src/**/a and test/**/b",
    "**/a/**",
    "**a**/b",
    "*_test_*",
  ],
  ...["2*3*4", "2**3**4", "a * b * c", "(a*b)*(c*d)", "f(*args, **kwargs)", "char **a, **b", "***x***y"],
  ...["__init__.py", "__init__", "_private_", "a_b_c", "~/x ~/y", "~a~", "~~a~~", "Vec<T>", "<T>", "a<b>c"],
  ...["C:\\Users\\_me\\*.txt", "\\\\server\\share", "\\d+\\.\\d+", "&amp; &lt; &#35; &copy", "a && b"],
  ...[
    "handlers[name](event)",
    "![a](b)",
    "a[0][1]",
    "[a]: b",
    "<https://a.test/a_b_>",
    "www.a.test/*a*",
    "$a_1$",
  ],
];

test("no character of a path or an expression is lost in Markdown, wherever it stands", () => {
  for (const text of EXPRESSIONS) {
    const places = [
      text,
      `Use ${text} here.`,
      `# See ${text}`,
      `- ${text}`,
      `> ${text}`,
      `| a |\n| - |\n| ${text} |`,
    ];
    for (const markdown of places)
      assert.ok(rendered(markdown).includes(text), `${markdown} → ${rendered(markdown)}`);
  }
});

test("nor is one that Markdown would take for the mark of a block", () => {
  for (const text of [">= 5", ">>log", "make \\\nall", "- old", "+ new", "* 3", "404. Not found"])
    assert.equal(rendered(text), text);
  assert.match(rendered("1. a\n7. b"), /7\. b/);
  assert.match(rendered("## Count with #"), /with #/);
  for (const cell of ["`grep 'a\\|b'`", "`a | b`", "a | *"])
    assert.ok(rendered(`| a |\n| - |\n| ${cell} |`).includes(cell), cell);
});

test("bold words and code lose only their marks", () => {
  assert.equal(rendered("**Note:** run `a*b`, (**all** of it) **now**."), "Note: run a*b, (all of it) now.");
});

test("a line's white space is drawn where nothing else tells it from another", () => {
  const drawn = (...lines) => spacingMatters(lines.map((line) => ({ sign: line[0], text: line.slice(1) })));
  assert.deepEqual(drawn("−\ta", "+  a", " \ta"), [true, true, false]);
  assert.deepEqual(drawn("−rm -r /tmp/x", "+rm -r / tmp/x"), [true, true]);
  assert.deepEqual(drawn("−a", "+b ", "+  "), [false, true, true]);
  assert.deepEqual(drawn("−  a", "+  b", "+  a"), [false, false, false]);
});

test("each secret is found in the revealed text, with its line", () => {
  const found = (masked, exact) => secretsIn({ input: [masked] }, { input: [exact] });
  assert.deepEqual(found("a\nK=[redacted] [redacted];\n", "a\nK=one two;\n"), [
    { before: "K=", text: "one", after: " two;", line: 2 },
    { before: "K=one ", text: "two", after: ";", line: 2 },
  ]);
  const texts = (masked, exact) => found(masked, exact).map(({ text }) => text);
  assert.deepEqual(texts("[redacted] and [redacted]", "[redacted] and x"), ["x"]);
  assert.deepEqual(texts("hidden some other way", "a\nb"), ["a\nb"]);
  assert.deepEqual(texts("same", "same"), []);
});

test("no choice is offered with words that the agent would not get", () => {
  const answering = {
    consent: (_ask, _draft, hasReason) => ({ consent: hasReason ? "Not with words" : "Yes" }),
  };
  const offer = (ignores, reason) => offerOf(answering, {}, { ignores }, { reason, replies: [] });
  assert.equal(offer([], "and test it").consent, "Not with words");
  assert.equal(offer(["reason"], "typed earlier").consent, "Yes");
  assert.deepEqual(offer([], "no").endTurn, { type: "deny", reason: "no", end_turn: true });
  assert.equal(offer(["end_turn"], "").endTurn, undefined);
  assert.match(offer(["reason_at_end_turn"], "no").endTurn, /Clear what you typed/);
  assert.equal(offer(["reason"], "typed earlier").deny.reason, "");
});

test("a notification's buttons stand only beside a command that is its whole first line", () => {
  const notice = (input) => {
    const ask = JSON.stringify({ type: "permission", tool: "Bash", input, rules: [] });
    const gist = { name: "A long name ".repeat(9), project: "shop", text: "Bash: …", ask };
    return alertsNotice([{ reason: "blocked", gist }], 1, { buttons: true });
  };
  const fits = notice({ type: "command", command: "x".repeat(32), description: "Harmless" });
  assert.ok(fits.data.ask && fits.body.startsWith(`${"x".repeat(32)}\n`));
  for (const command of [
    "x".repeat(80),
    "echo 日本語",
    "ls\trm",
    "ls\r",
    "ls\u2028rm",
    "ls\n",
    "A".repeat(22),
    "",
  ])
    assert.equal(notice({ type: "command", command }).data.ask, undefined, command);
  assert.equal(notice({ type: "write", path: "a", content: "" }).data.ask, undefined);
});
