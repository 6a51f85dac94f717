//! Which files are secret, going by their paths.

use std::path::Path;

use super::names::{PLAIN_KEYS, PLAIN_TOKENS, SECRET_KEYS, SUFFIXES};
use super::spelling::{listed, without_number, words};

/// Everything below a folder of this name.
const FOLDERS: &str = ".ssh .gnupg .aws .azure .kube .docker .gcloud .password-store .secrets .beckon .terraform .env .envs \
    .auth .oci .kaggle .snowsql";
/// Below a folder of this name, everything but source code and prose. The names are [`squashed`].
const DATA_FOLDERS: &str = "secret secrets credentials creds keys apikeys privatekeys passwords";
/// Files that tools keep credentials in.
const NAMES: &str = ".netrc _netrc .npmrc .yarnrc.yml .pypirc .pgpass .pg_service.conf .my.cnf .mylogin.cnf \
    .htpasswd .git-credentials .dockercfg .s3cfg .boto .vault-token .vault_pass .vault-password .dev.vars .flaskenv \
    .terraformrc .authinfo .claude.json settings.local.json local.settings.json auth.json auth.toml kubeconfig \
    talosconfig k3s.yaml shadow wp-config.php local_settings.py secrets.py key.properties wallet.dat rclone.conf \
    .sentryclirc .dockerconfigjson .databrickscfg .msmtprc .fetchmailrc .ftpconfig sftp.json sftp-config.json \
    vault.yml vault.yaml cookies.txt .mcp.json mcp_config.json mcp_settings.json mcp_servers.json \
    cline_mcp_settings.json claude_desktop_config.json admin.conf kaggle.json ngrok.yml pip.conf nuget.config \
    .htdigest cookies.json private.der prod.secret.exs dev.secret.exs";
/// The same, where the name says nothing without its folder.
const IN_FOLDER: &str = ".kube/config .docker/config.json .codex/config.toml .gemini/settings.json gh/hosts.yml \
    .m2/settings.xml .gradle/gradle.properties .bundle/config .dbt/profiles.yml .continue/config.json \
    .continue/config.yaml";
const EXTENSIONS: &str = "env pem key p8 pk8 p12 pfx pkcs12 jks bks keystore ppk kdbx gpg pgp asc age ovpn keytab \
    tfstate tfvars tfbackend jwk jwt psk publishsettings postman_environment har tfplan";
/// One of these anywhere in a name makes it secret, however the name's words are parted.
const PHRASES: &str = "password passwd passphrase credential apikey privatekey privkey serviceaccount adminsdk \
    accesskey deploykey masterkey signingkey secretkey kubeconfig pgpass keystore keyfile seedphrase recoverycodes \
    backupcodes svcaccount firebaseadmin oauthclient keypair kubecfg storagestate";
/// Whose key it is, besides the words that make a variable's key secret.
const KEY_OWNERS: &str = "aws gcp gcs gcloud google azure firebase github gitlab openai anthropic stripe ssh tls ssl \
    sa db root server";
/// Whose password it is, besides those.
const PASSWORD_OWNERS: &str =
    "admin vault user mysql mariadb postgres pg mongo redis smtp mail ftp ldap vpn wifi sudo";
/// Words before "pass" that make it a step or a ticket.
const PLAIN_PASSES: &str =
    "first second third last final single multi render proxy by boarding must should run compile";
/// The words of `mcp.local.json` and its like, which hold MCP servers' keys.
const MCP_WORDS: &str = "config local dev prod servers settings json yaml yml toml";
/// Keys that open nothing, besides those that a variable's name may speak of.
const OTHER_KEYS: &str =
    "translation translations i18n locale message hot shortcut answer sorted unique";
/// Last words that tell one copy of a file from another.
const COPIES: &str = "backup bak copy local final file";
/// Source code, prose and pictures, whose names say what they are about and not what they hold.
const SOURCE: &str = "ts tsx mts cts js jsx mjs cjs map rs go py pyi rb java kt kts swift c h cc cpp cxx hpp cs fs vb \
    php ex exs erl scala clj cljs dart lua m mm zig hs ml elm jl groovy sol proto graphql gql prisma feature vue \
    svelte astro css scss sass less html htm erb haml hbs ejs pug njk twig heex jsp cshtml razor xaml md mdx rst \
    adoc snap svg ico";
/// Endings of the files beside a secret one that are meant to be shared.
const SHARED: &str = "example sample template dist tmpl pub";
const SSH_KEYS: [&str; 5] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "ssh_host_"];

/// Whether a file's text is secret, by its own name or by a folder that it is in.
pub fn is_secret_file(path: &Path) -> bool {
    let path = path.to_string_lossy();
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let is_data = !is_in(SOURCE, extension(name));
    let holds_secrets =
        |folder: &str| is_in(FOLDERS, folder) || is_data && is_in(DATA_FOLDERS, &squashed(folder));
    folders.split('/').any(holds_secrets) || is_named_as_secret(&path)
}

/// Whether the file's own name says so.
pub fn is_named_as_secret(path: &str) -> bool {
    // Copies that editors leave: `.env~`, `#.env#`.
    let name = path
        .rsplit('/')
        .next()
        .unwrap_or(path)
        .trim_matches(['~', '#']);
    if is_in(SHARED, extension(name)) {
        return false;
    }
    let lower = path.to_ascii_lowercase();
    let is_end = |end: &str| {
        lower
            .strip_suffix(end)
            .is_some_and(|start| start.is_empty() || start.ends_with('/'))
    };
    if is_well_known(name) || IN_FOLDER.split(' ').any(is_end) {
        return true;
    }
    if is_in(SOURCE, extension(name)) {
        return false;
    }
    let lower = name.to_ascii_lowercase();
    // Any of its extensions counts, as in `server.key.bak`.
    lower
        .split('.')
        .skip(1)
        .any(|extension| is_in(EXTENSIONS, extension))
        || lower.starts_with("env.")
        || ["_history", "_rsa", "_ed25519", "_ecdsa"]
            .iter()
            .any(|end| lower.ends_with(end))
        || is_wireguards(&lower)
        || is_of_mcp_servers(name)
        || has_secret_words(name)
}

fn is_wireguards(name: &str) -> bool {
    let number = name
        .strip_prefix("wg")
        .and_then(|rest| rest.strip_suffix(".conf"));
    number.is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
}

fn is_of_mcp_servers(name: &str) -> bool {
    let words: Vec<_> = words(name.as_bytes()).collect();
    let [first, _, ..] = words[..] else {
        return false;
    };
    listed("mcp", first) && words[1..].iter().all(|word| listed(MCP_WORDS, word))
}

/// Whether some tool keeps credentials in a file of this name, or of this name with one more extension.
pub fn is_well_known(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let is_source = is_in(SOURCE, extension(name));
    let stem = lower
        .rsplit_once('.')
        .filter(|_| !is_source)
        .map_or("", |(stem, _)| stem);
    let is_listed =
        |known: &str| letters(known).eq(letters(&lower)) || letters(known).eq(letters(stem));
    lower.starts_with(".env")
        || SSH_KEYS.iter().any(|key| lower.contains(key))
        || NAMES.split(' ').any(is_listed)
}

fn has_secret_words(name: &str) -> bool {
    let whole = squashed(name);
    if PHRASES.split(' ').any(|phrase| whole.contains(phrase)) {
        return true;
    }
    let stem = name
        .trim_start_matches('.')
        .split('.')
        .next()
        .unwrap_or(name);
    let numberless = |text| {
        words(str::as_bytes(text))
            .map(without_number)
            .filter(|word| !word.is_empty())
    };
    let mut before: &[u8] = b"-";
    for word in numberless(name) {
        if is_secret_word(before, word) {
            return true;
        }
        before = word;
    }
    let mut own: Vec<&[u8]> = numberless(stem).collect();
    while own
        .pop_if(|word| listed(SUFFIXES, word) || listed(COPIES, word))
        .is_some()
    {}
    match own[..] {
        // With no extension, these are mostly folders of code.
        [only] => listed("key keys pass pwd pat mnemonic", only) && stem.len() < name.len(),
        [.., before, last] if listed("key keys", last) => {
            !listed(PLAIN_KEYS, before) && !listed(OTHER_KEYS, before)
        }
        [.., before, last] if listed("pass", last) => {
            is_owner(before) || !listed(PLAIN_PASSES, before) && is_in("txt", extension(name))
        }
        [.., before, last] if listed("sa", last) => listed(KEY_OWNERS, before),
        [.., last] => listed("pwd pw pat psk mnemonic", last),
        [] => false,
    }
}

fn is_secret_word(before: &[u8], word: &[u8]) -> bool {
    let lower = word.to_ascii_lowercase();
    let singular = lower.strip_suffix(b"s").unwrap_or(&lower);
    let owns_keys = |owner: &[u8]| listed(SECRET_KEYS, owner) || listed(KEY_OWNERS, owner);
    match singular {
        b"token" => !listed(PLAIN_TOKENS, before) || listed("page", before),
        b"key" => owns_keys(before),
        _ if is_owned_secret(&lower) || is_owned_secret(singular) => true,
        _ => {
            singular.ends_with(b"secret")
                || singular.ends_with(b"token")
                || lower.ends_with(b"creds")
        }
    }
}

/// `dbpass` and `gcpsakey`, which have no break to split them at.
fn is_owned_secret(word: &[u8]) -> bool {
    let endings: [&[u8]; 4] = [b"key", b"pass", b"pwd", b"pw"];
    let Some(start) = endings.iter().find_map(|ending| word.strip_suffix(*ending)) else {
        return false;
    };
    is_owner(start) || start.strip_suffix(b"sa").is_some_and(is_owner)
}

fn is_owner(word: &[u8]) -> bool {
    listed(SECRET_KEYS, word) || listed(KEY_OWNERS, word) || listed(PASSWORD_OWNERS, word)
}

fn extension(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(_, extension)| extension)
}

fn is_in(list: &str, word: &str) -> bool {
    listed(list, word.as_bytes())
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes()
        .filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
        .map(|byte| byte.to_ascii_lowercase())
}

/// In lower case, and without what parts its words.
fn squashed(name: &str) -> String {
    letters(name).map(char::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrong(paths: &str, expected: bool) -> Vec<&str> {
        paths
            .split_whitespace()
            .filter(|path| is_secret_file(Path::new(path)) != expected)
            .collect()
    }

    #[test]
    fn a_secret_file_is_known_whatever_its_letter_case_and_word_breaks() {
        let paths = "serviceAccountKey.json SERVICEACCOUNTKEY.JSON service-account.json dbPassword.txt DBPASSWORD \
            db_pass.txt gcp-key.json gcpKey.json gcpkey.json gcp-key-2024.json mailgun_key.prod.txt sa.key.json \
            prod-kubeconfig.yaml kubeConfig.yml kube-config .cursor/mcp.json .vscode/mcp.json .mcp.json pgpass.conf \
            githubToken.txt githubtoken clientSecret.json client_secret_123.apps.json awsCreds.csv apiKeys.yaml \
            .env .ENV.local prod.env #.env# server.key.bak id_rsa deploy_ed25519 keys/prod.json Secrets/db.yaml \
            /home/robin/.aws/config .config/gh/hosts.yml claude_desktop_config.json localSettings.json secrets.py \
            terraform.tfstate.backup recovery-codes.txt key.json keys.json .npmrc npmrc terraform.rc dbpass.txt \
            DBPASS.txt dbpwd.txt gcpsakey.json mysql_pass.txt redis-pass.txt grafana_pass.txt gcp-sa.json \
            svc-account.json deployer-keypair.json admin.conf cluster-kubecfg.yaml wg0.conf wg1.conf mcp.local.json \
            mcp-config.yaml playwright/.auth/user.json storageState.json login.har .oci/config NuGet.Config \
            prod.secret.exs";
        assert_eq!(wrong(paths, true), [""; 0]);
    }

    #[test]
    fn source_code_and_ordinary_data_are_not_secret() {
        let paths = "src/resetPassword.ts AccessToken.dart ChangePassword.cshtml kubeconfig.go shadow.css apiKey.mts \
            internal/secrets/store.go docs/secrets.md icons/key.svg .env.example id_rsa.pub tokenizer.json \
            keybindings.json key-bindings.json hotkeys.json monkey.txt secretary.csv design-tokens.json \
            add_foreign_key.sql translation-keys.json public-key.txt first-pass.txt package.json src/keys src/auth \
            mcp.ts src/mcp/package.json Cargo.toml keyboard.yaml compass.json bypass.txt shadow_pass.glsl \
            mcp-schema.json src/mcp visa.json wget.conf";
        assert_eq!(wrong(paths, false), [""; 0]);
    }
}
