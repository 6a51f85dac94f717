//! The demo's cast and what happens to it. Every host and project says in its name that it is a demo.

use super::run::Step::{Again, Done, Idle, Stalled};
use super::run::{SECRET, Script, Step};
use beckon_protocol::card::PieceKind::{Monitor, Shell, Subagent};
use beckon_protocol::request::{Ask, Edit, Input, Mode, Offer, Question, Rule};

const SHOP: &str = "demo-shop";
const API: &str = "demo-api";
const DOCS: &str = "demo-docs";

const PLAN: &str = "# Move search to an index

Every query scans the **whole** table today.

1. Add a `tsvector` column, and fill it in batches
2. Switch reads over behind a flag
3. Drop the old query after a week
";

const PATCH: &str = "*** Begin Patch
*** Update File: src/search.ts
@@
-  return db.products.filter((product) => product.name.includes(text));
+  return db.products.matching(text);
*** End Patch
";

pub enum Holder {
    Visitor,
    Colleague,
    Team,
}

/// Each host's name, whose it is, and its runs.
pub fn hosts() -> [(&'static str, Holder, Vec<Script>); 4] {
    [
        ("Demo laptop", Holder::Visitor, laptop()),
        ("Demo server", Holder::Visitor, server()),
        ("Demo sandbox", Holder::Team, sandbox()),
        ("Demo desktop", Holder::Colleague, desktop()),
    ]
}

fn desktop() -> Vec<Script> {
    let clean = vec![
        command("rm -rf build", "Start from a clean build", None),
        Idle("The build is clean."),
    ];
    vec![script("Shrink the bundle", SHOP, "shrink", 1, clean)]
}

/// Runs in three worktrees ask the same, and again after a while, which a standing approval spares.
fn twin(name: &'static str, branch: &'static str) -> Script {
    let steps = vec![
        command("npm run lint", "Lint the change", None),
        work("Edit", "src/index.ts", 90),
        Again,
    ];
    script(name, API, branch, 0, steps)
}

fn laptop() -> Vec<Script> {
    let checkout = vec![
        command(
            "npm test -- checkout --repeat 20",
            "Repeat the suite to confirm the fix",
            Some("npm test *"),
        ),
        work("Bash", "npm test -- checkout --repeat 20", 4),
        command("git push origin fix/checkout", "Push the fix", None),
        work("Bash", "git push origin fix/checkout", 2),
        Idle(
            "The test raced the cart's save. It now waits for it, passed 20 times in a row, and is pushed.",
        ),
    ];
    let content = "[queue]\nworkers = 4\nretries = 3\n".to_owned();
    let queue = vec![
        questions(),
        work("Read", "config/app.toml", 3),
        permission(
            "Write",
            "config/queue.toml",
            Input::Write {
                path: "config/queue.toml".into(),
                content,
                overwrites: None,
            },
        ),
        work("Bash", "npm run check", 4),
        Idle("The queue is set up as you chose."),
    ];
    let cart = vec![
        work("Edit", "src/cart/Drawer.tsx", 7),
        work("Bash", "npm run lint", 5),
        Again,
    ];
    vec![
        script(
            "Fix the flaky checkout test",
            SHOP,
            "fix/checkout",
            7,
            checkout,
        ),
        script("Design the job queue", API, "queue", 4, queue),
        Script {
            background: vec![(Shell, "npm run dev")],
            ..script("Redesign the cart drawer", SHOP, "cart", 6, cart)
        },
        script(
            "Write the release notes",
            DOCS,
            "main",
            9,
            vec![Idle("The notes are ready for you to review.")],
        ),
        twin("Rename the orders table", "rename"),
        twin("Paginate the invoices", "paginate"),
        script("Upgrade the bundler", SHOP, "bundler", 48, vec![Done(0)]),
    ]
}

fn server() -> Vec<Script> {
    let edit = Edit {
        old: "app.use(auth);\napp.use(routes);".into(),
        new: "app.use(auth);\napp.use(limit({ perMinute: 600 }));\napp.use(routes);".into(),
        all: false,
    };
    let limits = vec![
        permission(
            "Edit",
            "src/server.ts",
            Input::Edit {
                path: "src/server.ts".into(),
                edits: vec![edit],
            },
        ),
        work("Bash", "npm test", 5),
        issue(),
        work("mcp__tracker__create_issue", "Document the rate limit", 2),
        Idle("Each client now gets 600 requests a minute, and I filed an issue for the docs."),
    ];
    let search = vec![
        plan(),
        work("Read", "src/search.ts", 3),
        permission(
            "apply_patch",
            "src/search.ts",
            Input::Patch {
                patch: PATCH.into(),
            },
        ),
        work("Bash", "npm run bench", 6),
        Idle("Search now uses the index, behind a flag."),
    ];
    let orders = vec![
        work("Bash", "make backfill", 20),
        work("Read", "logs/backfill.log", 4),
        Again,
    ];
    let indexes = vec![
        work("Grep", "CREATE INDEX", 6),
        work("Read", "migrations/0042_orders.sql", 6),
        Again,
    ];
    let background = vec![
        (Shell, "make backfill"),
        (Subagent, "Find callers of Order.total"),
        (Monitor, "Replica lag"),
    ];
    vec![
        script("Add rate limits", API, "rate-limits", 5, limits),
        script("Speed up search", SHOP, "search", 3, search),
        twin("Retry failed webhooks", "webhooks"),
        Script {
            background,
            ..script(
                "Migrate orders to the new schema",
                API,
                "orders-v2",
                12,
                orders,
            )
        },
        Script {
            is_child: true,
            ..script("Check the indexes", API, "orders-v2", 3, indexes)
        },
        script(
            "Nightly benchmark",
            API,
            "main",
            6,
            vec![Stalled("alive, 39 bytes, nothing for 6 min")],
        ),
    ]
}

fn sandbox() -> Vec<Script> {
    let url = "https://example.com/preview";
    let deploy =
        format!("curl -X POST -H 'Authorization: Bearer {SECRET}' https://example.com/deploy");
    let preview = vec![
        command(&deploy, "Deploy the preview", None),
        work("Bash", "curl -X POST https://example.com/deploy", 3),
        permission("WebFetch", url, Input::Url { url: url.into() }),
        work("WebFetch", url, 2),
        Done(0),
    ];
    let text = "This made-up agent has reached its usage limit.".to_owned();
    let limit = Step::Ask {
        title: "Usage limit reached".into(),
        ask: Ask::Notice { text },
    };
    vec![
        script("Deploy the preview", DOCS, "preview", 2, preview),
        script(
            "Translate the guide",
            DOCS,
            "translate",
            1,
            vec![limit.clone()],
        ),
        script("Check the links", DOCS, "links", 1, vec![limit.clone()]),
        script("Index the guide", DOCS, "index", 1, vec![limit]),
        script("Build the image", API, "main", 20, vec![Done(1)]),
    ]
}

fn script(
    name: &'static str,
    project: &'static str,
    branch: &'static str,
    minutes: u64,
    steps: Vec<Step>,
) -> Script {
    Script {
        name,
        project,
        branch,
        minutes,
        is_child: false,
        background: Vec::new(),
        steps,
    }
}

fn work(tool: &'static str, detail: &'static str, seconds: u64) -> Step {
    Step::Work {
        tool,
        detail,
        seconds,
    }
}

fn permission(tool: &str, subject: &str, input: Input) -> Step {
    let ask = Ask::Permission {
        tool: tool.into(),
        input,
        extra: None,
        rules: Vec::new(),
    };
    Step::Ask {
        title: format!("{tool}: {subject}"),
        ask,
    }
}

fn command(command: &str, description: &str, always: Option<&str>) -> Step {
    let input = Input::Command {
        command: command.into(),
        description: Some(description.into()),
    };
    let rule = |pattern| Rule {
        text: format!("Always allow Bash({pattern})"),
        saved_in: "this demo".into(),
        changes_mode: false,
    };
    let rules = always.map(rule).into_iter().collect();
    let ask = Ask::Permission {
        tool: "Bash".into(),
        input,
        extra: None,
        rules,
    };
    Step::Ask {
        title: format!("Bash: {command}"),
        ask,
    }
}

fn issue() -> Step {
    let json = "{\n  \"title\": \"Document the rate limit\",\n  \"label\": \"docs\"\n}".to_owned();
    permission(
        "mcp__tracker__create_issue",
        "Document the rate limit",
        Input::Arguments { json },
    )
}

fn questions() -> Step {
    let question = |header: &str, text: &str, multiple, options: &[(&str, &str)]| {
        let offer = |&(label, why): &(&str, &str)| Offer {
            label: label.into(),
            description: Some(why.into()),
        };
        let options = options.iter().map(offer).collect();
        Question {
            text: text.into(),
            header: Some(header.into()),
            options,
            multiple,
            free_text: true,
        }
    };
    let title = "Where should the queue keep its jobs?";
    let stores = [
        ("PostgreSQL", "Already in production"),
        ("Redis", "Faster, but one more service"),
    ];
    let jobs = [
        ("Mail", "Receipts and resets"),
        ("Exports", "The slow CSV reports"),
    ];
    let questions = vec![
        question("Storage", title, false, &stores),
        question("Jobs", "Which jobs move first?", true, &jobs),
    ];
    Step::Ask {
        title: title.into(),
        ask: Ask::questions(questions),
    }
}

fn plan() -> Step {
    let modes = [
        ("default", "Ask before each edit"),
        ("acceptEdits", "Accept edits"),
    ];
    let modes = modes
        .map(|(id, label)| Mode {
            id: id.into(),
            label: label.into(),
        })
        .into();
    let ask = Ask::Plan {
        markdown: PLAN.into(),
        extra: None,
        modes,
    };
    Step::Ask {
        title: "Plan: Move search to an index".into(),
        ask,
    }
}
