//! Secrets that their place gives away: a key block, a URL, a header or one program's option.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::Pattern;
use crate::values::{is_key, is_literal, is_random, is_wordy};

pub const PATTERNS: &[Pattern] = &[
    Pattern {
        name: "private key",
        needles: &["PRIVATE KEY"],
        regex: r"(-----BEGIN[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:[^-]|-{1,4}[^-])*?-{0,1}-----END[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----)",
        confirm: has_key_body,
        example: "«-----BEGIN {B3} PRIVATE KEY-----\n{b64}\n{b10}==\n-----END {B3} PRIVATE KEY-----»",
        near_miss: "-----BEGIN {B3} PRIVATE KEY-----\n...\n-----END {B3} PRIVATE KEY-----",
    },
    Pattern {
        name: "private key without its end",
        needles: &["PRIVATE KEY"],
        regex: r"(-----BEGIN[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:<BREAK>*(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]*|[A-Za-z0-9+/=]{16,}))+(?:<BREAK>+[A-Za-z0-9+/=]+\z)?)",
        confirm: has_key_body,
        example: "«-----BEGIN {B3} PRIVATE KEY-----\n{b64}\n{b30}»\nand so on",
        near_miss: "grep -l -e '-----BEGIN {B3} PRIVATE KEY-----' keys",
    },
    Pattern {
        name: "private key without its start",
        needles: &["PRIVATE KEY"],
        regex: r"((?:[A-Za-z0-9+/=]{32,}<BREAK>+)+(?:[A-Za-z0-9+/=]+<BREAK>+)?-----END[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----)",
        confirm: has_key_body,
        example: "$ tail key\n«{b64}\n{b8}\n-----END {B3} PRIVATE KEY-----»",
        near_miss: "it ends with\n-----END {B3} PRIVATE KEY-----",
    },
    Pattern {
        name: "PuTTY private key",
        needles: &["Private-Lines:"],
        regex: r"Private-Lines: \d+\s+((?:[A-Za-z0-9+/=]+\r?\n)*[A-Za-z0-9+/=]+)\r?(?:\n|\z)",
        confirm: has_key_body,
        example: "Private-Lines: 2\n«{b64}\n{b20}»\n",
        near_miss: "Private-Lines: 2\nfollow\n",
    },
    Pattern {
        name: "password in a URL",
        needles: &["://", ":\\/\\/"],
        regex: r#"(?::\\?/\\?/)[^\s/:"'<>?#]*:([^\s/"<>`]+)@[\w\[$%{<-]"#,
        confirm: is_url_password,
        example: "amqp://app:«{a8}@{a8}»@queue:5672/",
        near_miss: "https://example.com:8443/@scope/name",
    },
    Pattern {
        name: "password with a slash in a URL",
        needles: &["://"],
        regex: r"://[\w.-]*:(\d*[A-Za-z+][\w+=-]*/[\w+/=-]*)@\w",
        confirm: is_random,
        example: "postgres://app:«x{a8}/{a12}»@db/shop",
        near_miss: "docker://node:alpine/app@sha256",
    },
    Pattern {
        name: "token as a URL's user",
        needles: &["://"],
        regex: r"://([\w-]{20,})(?::(?:x-oauth-basic)?)?@",
        confirm: is_random,
        example: "https://«{h40}»@git.example.com/a.git",
        near_miss: "ssh://continuous-integration-user@host",
    },
    Pattern {
        name: "password in a Go DSN",
        needles: &["@tcp(", "@unix("],
        regex: r#"\w:([^\s:"']+)@(?:tcp|unix)\("#,
        confirm: is_literal,
        example: "app:«{a12}»@tcp(db:3306)/shop",
        near_miss: "%s:%s@tcp(%s)/shop",
    },
    Pattern {
        name: "Authorization header",
        needles: &["authorization"],
        regex: r#"(?i)authorization[\\"'\]]*[ \t]*(?:=>|[:=,])?[ \t]*[\\"'`]*(?:bearer|basic|token|bot|api-?key|key|ssws|negotiate|ntlm|oauth)[ \t]+([\w.~+/=:|-]{4,})"#,
        confirm: is_credential,
        example: "Authorization: Token «{h40}»",
        near_miss: "Authorization: Bearer YOUR_TOKEN",
    },
    Pattern {
        name: "bearer credential",
        needles: &["bearer"],
        regex: r"(?i)<EDGE>bearer(?:[ \t]+|%20)([\w.~+/=|-]{10,})",
        confirm: is_random,
        example: "sent Bearer «{a30}» upstream",
        near_miss: "the bearer authentication/authorization scheme",
    },
    Pattern {
        name: "basic credential",
        needles: &["basic "],
        regex: r"(?i)<EDGE>basic +([a-z0-9+/]{8,}={0,2})",
        confirm: is_basic,
        example: "sent Basic «{L}» upstream",
        near_miss: "a basic implementation",
    },
    Pattern {
        name: "cookie",
        needles: &["cookie"],
        regex: r#"(?i)<EDGE>cookies?[\\"']*(?::|[ =])[ \t]*[\\"']*[\w.-]+=([^\s"'\\;]+(?:; ?[\w.-]+=[^\s"'\\;]+)*)"#,
        confirm: has_random,
        example: "Cookie: sid=«{a26}; theme=dark»",
        near_miss: "Cookie: theme=dark; lang=en",
    },
    Pattern {
        name: "curl's cookie",
        needles: &["curl"],
        regex: r#"<EDGE>curl<ARGS>-b[ \t]*["']?[\w.-]+=([^\s"'\\;]+(?:; ?[\w.-]+=[^\s"'\\;]+)*)"#,
        confirm: has_random,
        example: "curl -b 'sid=«{a26}»' localhost",
        near_miss: "curl -b cookies.txt localhost",
    },
    Pattern {
        name: "user:password option",
        needles: &["curl", "http ", "https ", "xh "],
        regex: r#"<EDGE>(?:curl<ARGS>|(?:https?|xh) (?:[^\n|;&]*? )?)(?:-[sSLkfiv]*[uU][ \t]*|-a |--(?:user|proxy-user|auth)[ =])(?:'[^\s:']*:([^'\n]+)'|\\?"[^\s:"]*:([^"\n\\]+)|[^\s:'"]*:["']?([^\s'"/;|\\][^\s'";|\\]*))"#,
        confirm: is_literal,
        example: "curl -sSu 'robin:«{a6} {a6}»' localhost",
        near_miss: "curl -u robin:$PASSWORD localhost",
    },
    Pattern {
        name: "key as curl's user",
        needles: &["curl"],
        regex: r#"<EDGE>curl<ARGS>(?:-u|--user)[ =]["']?([\w-]{16,}):["']?(?:\s|\z)"#,
        confirm: is_random,
        example: "curl -u «{a30}»: localhost",
        near_miss: "curl -u continuous-integration: localhost",
    },
    Pattern {
        name: "MySQL's -p",
        needles: &["mysql", "mariadb"],
        regex: r"<EDGE>(?:mysql|mariadb)\w*<ARGS>-p<WORD>",
        confirm: is_password_option,
        example: "mysqldump -u root -p«{a12}» shop",
        near_miss: "mysql -u root -p shop",
    },
    Pattern {
        name: "-p of a login",
        needles: &["login", "twine", "sshpass", "mongo"],
        regex: r"<EDGE>(?:(?:docker|podman|buildah|skopeo|oras|registry|az|oc|cf) login<ARGS>|twine<ARGS>|mongo(?:sh|dump|restore|export|import)?<ARGS>|sshpass +)-p[ =]?<WORD>",
        confirm: is_password_option,
        example: "docker login -u robin -p «{a12}» registry",
        near_miss: "docker run --name mongo -p 27017:27017 mongo",
    },
    Pattern {
        name: "-a of Redis",
        needles: &["redis-cli", "valkey-cli"],
        regex: r"<EDGE>(?:redis|valkey)-cli<ARGS>(?:-a|AUTH|auth) +<WORD>",
        confirm: is_literal,
        example: "redis-cli -h cache -a «{a12}» ping",
        near_miss: "redis-cli -a $REDIS_PASSWORD ping",
    },
    Pattern {
        name: "other programs' password options",
        needles: &["sqlcmd", "ldap", "mosquitto_", "zip", "htpasswd"],
        regex: r"<EDGE>(?:(?:sqlcmd|mosquitto_[ps]ub|zip|unzip)<ARGS>-P +|ldap[a-z]+<ARGS>-w +|htpasswd +-[a-zA-Z]*b[a-zA-Z]* +[^\s-]\S* +\S+ +)<WORD>",
        confirm: is_literal,
        example: "sqlcmd -S db -U sa -P '«{a12}»'",
        near_miss: "ldapsearch -x -W -b dc=example",
    },
    Pattern {
        name: "key tools' password options",
        needles: &["ssh-keygen", "openssl", "nuget", "-keychain", "doctl", "7z"],
        regex: r"<EDGE>(?:ssh-keygen<ARGS>-[NP] +|(?:openssl|nuget push)<ARGS>-k +|security [a-z]+-keychain<ARGS>-p +|doctl<ARGS>-t +|7z[az]?<ARGS>-p)<WORD>",
        confirm: is_literal,
        example: "ssh-keygen -t ed25519 -N '«{a12}»' -f deploy",
        near_miss: "ssh-keygen -t ed25519 -N '' -f 'deploy'",
    },
    Pattern {
        name: "Samba's user%password",
        needles: &["smbclient", "rpcclient"],
        regex: r#"<EDGE>(?:smb|rpc)client<ARGS>(?:-U *|--user[ =])[^\s%]+%([^\s"']+)"#,
        confirm: is_literal,
        example: "smbclient -U robin%«{a12}» //files/share",
        near_miss: "smbclient -U robin //files/100%full",
    },
    Pattern {
        name: "Oracle's user/password",
        needles: &["sqlplus", "sqlldr", "expdp", "impdp"],
        regex: r#"<EDGE>(?:sqlplus|sqlldr|expdp|impdp) +(?:-\w+ +)*(?:userid=)?["']?\w+/\\?"?([^\s@"'/;|\\]+)"#,
        confirm: is_literal,
        example: "sqlplus -S robin/«{a12}»@db:1521/shop",
        near_miss: "sqlplus / as sysdba @setup/tables.sql",
    },
    Pattern {
        name: "lftp's user,password",
        needles: &["lftp"],
        regex: r#"<EDGE>lftp<ARGS>-u +["']?[^\s,]+,["']?([^\s"';|]+)"#,
        confirm: is_literal,
        example: "lftp -u robin,«{a12}» files.example.com",
        near_miss: "lftp -u robin,$PASSWORD files.example.com",
    },
    Pattern {
        name: "secret as an operand",
        needles: &[
            "vault login",
            "cargo login",
            "wandb login",
            "add_user",
            "alias set",
            "put-parameter",
        ],
        regex: r"<EDGE>(?:(?:vault|cargo|wandb) login|rabbitmqctl add_user +\S+|mc alias set(?: +\S+){3}|put-parameter<ARGS>--value) +<WORD>",
        confirm: is_random,
        example: "vault login «s.{a24}»",
        near_miss: "vault login -method=oidc",
    },
    Pattern {
        name: "password as an operand",
        needles: &["mysqladmin", "http-basic.", "-token.", "bundle config"],
        regex: r"<EDGE>(?:mysqladmin<ARGS>password +|config<ARGS>(?:http-basic\.\S+ +\S+|(?:pypi|gitlab)-token\.\S+) +|bundle config<ARGS>\S+\.\S+ +[\w.@-]+:)<WORD>",
        confirm: is_literal,
        example: "poetry config http-basic.shop robin «{l9}»",
        near_miss: "poetry config http-basic.shop robin $PASSWORD",
    },
    Pattern {
        name: "secret's header as an option",
        needles: &["-h ", "--header"],
        regex: r#"(?i)(?:-H +|--header[ =])["'][\w-]*(?:api-?key|token|secret|password): *([^\s"'\\]+)["']"#,
        confirm: is_literal,
        example: "curl -H 'X-Api-Key: «{l9}»' localhost",
        near_miss: "curl -H \"X-Api-Key: $KEY\" localhost",
    },
    Pattern {
        name: "password typed by a browser's test",
        needles: &[".fill(", ".type("],
        regex: r#"(?i)\.(?:fill|type)\((?:'[^'\n]*password[^'\n]*'|"[^"\n]*password[^"\n]*"), *["']([^"'\n]+)["']"#,
        confirm: is_literal,
        example: "page.fill('#password', '«{l9}»')",
        near_miss: "page.fill('#password', password)",
    },
    Pattern {
        name: "data of a Kubernetes Secret",
        needles: &["kind: Secret"],
        regex: r"kind: Secret\r?\n(?:[^-\n][^\n]*\n){0,20}?stringData:\r?\n +[\w.-]+: +([^\r\n]+(?:\r?\n +[^\r\n]+)*)",
        confirm: is_literal,
        example: "kind: Secret\nmetadata:\n  name: shop\nstringData:\n  db: «{l9}\n  mail: {l9}»\n",
        near_miss: "kind: Secret\nstringData:\n  db: {{ .Values.db }}\n",
    },
    Pattern {
        name: "user and password in code",
        needles: &[
            "auth(",
            "auth=(",
            "auth = (",
            "credential(",
            "credentials(",
            "login(",
        ],
        regex: r#"(?i)(?:auth ?= ?|(?:basic|digest)_?auth|credentials?|\blogin)\(["'][^"'\n]*["'], *["']([^"'\n]+)["']\)"#,
        confirm: is_literal,
        example: "get(url, auth=('robin', '«{a12}»'))",
        near_miss: "get(url, auth=('robin', password))",
    },
    Pattern {
        name: "text for a password's field",
        needles: &["\"element\"", "\"selector\""],
        regex: r#"(?i)"(?:element|selector)": ?"[^"\n]*pass(?:word|phrase|code)[^"\n]*",(?:\s*"\w+": ?"[^"\n]*",)*?\s*"(?:text|value)": ?"((?:[^"\\\n]|\\.)+)""#,
        confirm: is_literal,
        example: r#"{"element":"Password box","ref":"e7","text":"«{l9}»"}"#,
        near_miss: r#"{"element":"Password box"},{"element":"User","text":"robin"}"#,
    },
    Pattern {
        name: "signing secret in code",
        needles: &["jwt.", "createHmac("],
        regex: r#"(?:jwt\.(?:sign|verify|encode|decode)|createHmac)\((?:\{[^{}\n]*\}|[^,(){}\n]+), *["']([^"'\n]+)["']"#,
        confirm: is_literal,
        example: "jwt.sign({ id, role }, '«{a12}»')",
        near_miss: "jwt.sign(payload, secret, 'HS256')",
    },
    Pattern {
        name: "OpenSSL's pass:",
        needles: &["pass:"],
        regex: r#"-pass(?:in|out|word)? +["']?pass:([^\s"']+)"#,
        confirm: is_literal,
        example: "openssl rsa -passin pass:«{a12}»",
        near_miss: "openssl rsa -passin env:PASSWORD",
    },
    Pattern {
        name: "password piped to a program",
        needles: &[
            "-stdin",
            "sudo -S",
            "chpasswd",
            "--with-token",
            " secret ",
            " env add",
        ],
        regex: r#"<EDGE>(?:echo|printf)(?: +-n| +["']%s["'])? +<WORD> *\| *(?:sudo -S|(?:sudo )?chpasswd|[^|\n;&]*<TAKER>)"#,
        confirm: is_literal,
        example: "echo '«{a12}»' | docker login --password-stdin",
        near_miss: "echo \"$TOKEN\" | docker login --password-stdin",
    },
    Pattern {
        name: "password in a here-string",
        needles: &["<<<"],
        regex: r"(?:sudo -S|chpasswd|<TAKER>)[^|\n;&<]*<<< *<WORD>",
        confirm: is_literal,
        example: "gh secret set DEPLOY <<< '«{a12}»'",
        near_miss: "grep secret <<< 'some text'",
    },
    Pattern {
        name: "secret set by a CLI",
        needles: &["secret set", "--secret-string"],
        regex: r"(?:\bsecret set<ARGS>(?:--(?:body|value)[ =]|-b[ =]?)|--secret-string[ =])<WORD>",
        confirm: is_literal,
        example: "gh secret set DEPLOY --body «{a20}»",
        near_miss: "gh secret set DEPLOY < value.txt",
    },
    Pattern {
        name: "SQL password",
        needles: &["identified ", "password '"],
        regex: r"(?i)(?:\bidentified (?:with \w+ )?by|\b(?:with|login|encrypted|(?:user|role) \w+) password) +'([^'\n]+)'",
        confirm: is_literal,
        example: "CREATE USER app IDENTIFIED BY '«{a12}»';",
        near_miss: "ALTER USER app WITH PASSWORD '${PASSWORD}';",
    },
    Pattern {
        name: "netrc",
        needles: &["machine "],
        regex: r"<EDGE>machine +\S+\s+login +\S+\s+password +(\S+)",
        confirm: is_literal,
        example: "machine example.com login robin password «{l9}»",
        near_miss: "machine example.com login robin password $TOKEN",
    },
    Pattern {
        name: "line of .pgpass",
        needles: &[":*:", ":543", ":643", ":654", ":1543", ":2506", ":2625"],
        regex: r#"(?m)(?:^|[\s"']|\\n)[\w.*/+-]+:(?:\d{4,5}|\*):(?:\*|[A-Za-z_][\w.-]*):(?:\*|[\w.@-]*[g-zG-Z_][\w.@-]*):((?:[^\s"'\\]|\\[:\\])+)"#,
        confirm: is_literal,
        example: "db.example.com:5432:shop:app:«{a12}»",
        near_miss: "src/main.rs:5432:9:warning:unused",
    },
    Pattern {
        name: "topic of ntfy, check of Healthchecks",
        needles: &["ntfy.sh/", "hc-ping.com/"],
        regex: r#"(?:^|[/\s"'=])(?:ntfy\.sh|hc-ping\.com)/([\w-]{6,})"#,
        confirm: is_literal,
        example: "curl -d done ntfy.sh/«robins-pages»",
        near_miss: "https://docs.ntfy.sh/publish/",
    },
    Pattern {
        name: "webhook URL",
        needles: &[
            "hooks.slack.com",
            "/api/webhooks/",
            "/IncomingWebhook/",
            "hooks.zapier.com",
        ],
        regex: r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks|/IncomingWebhook|hooks\.zapier\.com/hooks/catch)/([\w/-]{12,})",
        confirm: is_key,
        example: "https://hooks.slack.com/services/«T{B8}/B{B8}/{a24}»",
        near_miss: "https://hooks.slack.com/services/YOUR/WEBHOOK/URL",
    },
];

fn has_key_body(block: &[u8]) -> bool {
    block
        .split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte))
        .any(|run| run.len() >= 16 && !is_wordy(run))
}

fn has_random(cookies: &[u8]) -> bool {
    cookies
        .split(|byte| b"=; ".contains(byte))
        .any(|part| is_literal(part) && is_random(part))
}

/// After `Authorization: Bearer`, only prose about the header is not a credential.
fn is_credential(value: &[u8]) -> bool {
    let word = value
        .strip_suffix(b".")
        .unwrap_or(value)
        .to_ascii_lowercase();
    let prose = [
        "token",
        "tokens",
        "header",
        "headers",
        "auth",
        "authentication",
        "scheme",
        "credentials",
        "with",
        "realm=",
    ];
    is_literal(value) && !prose.iter().any(|prose| prose.as_bytes() == word)
}

fn is_basic(value: &[u8]) -> bool {
    let unpadded = value.split(|&byte| byte == b'=').next().unwrap_or(value);
    STANDARD_NO_PAD.decode(unpadded).is_ok_and(|pair| {
        pair.contains(&b':') && pair.iter().all(|byte| (b' '..=b'~').contains(byte))
    })
}

/// In `host:3000?to=a@b` it is a port and a query.
fn is_url_password(value: &[u8]) -> bool {
    let digits = value
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let port =
        digits > 0 && matches!(value[digits..], [b'?' | b'#' | b',', ..]) && value.contains(&b'=');
    !port && is_literal(value)
}

/// `-p` also publishes a port of a container that is named after the database.
fn is_password_option(value: &[u8]) -> bool {
    let ports = value.contains(&b':') && value.iter().all(|byte| b"0123456789.:".contains(byte));
    !ports && is_literal(value)
}
