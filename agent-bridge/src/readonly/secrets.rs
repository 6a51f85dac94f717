//! Which files are secret, going by their paths.

use crate::shell::flags::listed;

/// Everything below a folder of this name.
const FOLDERS: &str = ".ssh .gnupg .aws .azure .kube .docker .gcloud .password-store .secrets secrets \
    .beckon .terraform .env .envs";
/// Below a folder of this name, everything but source code and prose.
const DATA_FOLDERS: &str = "secret .secret credentials .credentials creds";
const NAMES: &str = ".netrc _netrc .npmrc .yarnrc.yml .pypirc .pgpass .my.cnf .htpasswd htpasswd \
    .git-credentials .dockercfg .s3cfg .boto .vault-token .vault_pass .vault-password .dev.vars .flaskenv \
    .terraformrc terraform.rc .authinfo .mcp.json .claude.json settings.local.json local.settings.json \
    auth.json kubeconfig shadow wp-config.php local_settings.py secrets.py key.json keys.json \
    key.properties keystore.properties wallet.dat rclone.conf .sentryclirc .dockerconfigjson";
const EXTENSIONS: &str = "env pem key p8 p12 pfx pkcs12 jks keystore ppk kdbx gpg pgp asc age ovpn keytab \
    tfstate tfvars secret secrets token kubeconfig jwk jwt";
/// One of these among a name's words makes it secret, unless the file is source code or prose.
const WORDS: &str = "secret secrets credential credentials creds password passwords passwd token tokens \
    apikey apikeys privatekey privkey serviceaccount adminsdk";
const PHRASES: &str = "api_key private_key service_account access_key deploy_key master_key signing_key";
const SOURCE: &str = "ts tsx js jsx mjs cjs rs go py rb java kt swift c h cc cpp hpp cs php ex exs scala \
    vue svelte css scss html md mdx rst snap";
const TEMPLATES: &str = "example sample template dist tmpl";
const KEY_FILES: [&str; 5] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "ssh_host_"];

/// `path` is relative to the project, with `/` between its names.
pub fn is_secret(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let is_data = !listed(SOURCE, name.rsplit('.').next().unwrap_or(name));
    let in_secret_folder = |folder| listed(FOLDERS, folder) || is_data && listed(DATA_FOLDERS, folder);
    folders.split('/').any(in_secret_folder) || is_secret_name(name) || is_copy_of_git_s(&path)
}

/// git keeps the text of files here, and not under their own names.
fn is_copy_of_git_s(path: &str) -> bool {
    let is_copy = |name: &str| {
        listed("objects lfs rr-cache lost-found rebase-apply patch", name)
            || name.contains(".patch")
            || name.contains(".diff")
    };
    path.split('/').skip_while(|name| *name != ".git").any(is_copy)
}

fn is_secret_name(name: &str) -> bool {
    // Copies that editors and people leave: `.env~`, `#.env#`, `server.key.bak`, `.env.swp`.
    let name = name.trim_matches(['~', '#']);
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    if listed(TEMPLATES, extension) || extension == "pub" {
        return false;
    }
    if name.starts_with(".env")
        || listed(NAMES, name)
        || listed(NAMES, stem)
        || KEY_FILES.iter().any(|key| name.contains(key))
    {
        return true;
    }
    if listed(SOURCE, extension) {
        return false;
    }
    let words = name.replace(['-', '.', ' '], "_");
    name.split('.').skip(1).any(|extension| listed(EXTENSIONS, extension))
        || name.starts_with("env.")
        || name.ends_with("_history")
        || words.split('_').any(|word| listed(WORDS, word))
        || PHRASES.split(' ').any(|phrase| words.contains(phrase))
        || ["_rsa", "_ed25519", "_ecdsa"].iter().any(|end| name.ends_with(end))
}

/// Whether git settings hold a password or token: in a URL, a header or a key of their own.
pub fn in_git_settings(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let has_user =
        |url: &str| url.split(['/', '\n']).next().is_some_and(|host| host.contains('@') && !host.starts_with("git@"));
    let is_secret_key = |line: &str| {
        let key = line.split_once('=').map_or("", |(key, _)| key);
        ["extraheader", "token", "pass", "secret", "apikey", "api-key"].iter().any(|word| key.contains(word))
    };
    text.split("://").skip(1).any(has_user) || text.lines().any(is_secret_key) || text.contains("password=")
}
