//! Which proxy a target goes through, read from the environment as curl reads it. No I/O.

use super::{Error, Step, Target};
use base64::{Engine, engine::general_purpose::STANDARD};
use hyper_util::client::proxy::matcher::Matcher;
use percent_encoding::percent_decode_str;
use std::fmt;
use url::Url;

/// curl's, for a proxy that names no port.
const DEFAULT_PORT: u16 = 1080;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Http,
    Https,
    Socks5,
}

#[derive(Clone)]
pub struct Proxy {
    pub kind: Kind,
    pub host: String,
    pub port: u16,
    pub credentials: Option<(String, String)>,
    /// The variable that named it, for telling a person what to change.
    pub variable: &'static str,
}

impl Proxy {
    pub fn choose(
        target: &Target,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, Error> {
        let first = |names: &[&'static str]| {
            names
                .iter()
                .find_map(|&name| Some((name, env(name).filter(|value| !value.trim().is_empty())?)))
        };
        if first(&["no_proxy", "NO_PROXY"]).is_some_and(|(_, list)| exempts(&list, target)) {
            return Ok(None);
        }
        // curl never reads HTTP_PROXY, which a CGI request could set.
        let own: &[_] = if target.tls {
            &["https_proxy", "HTTPS_PROXY"]
        } else {
            &["http_proxy"]
        };
        let chosen = first(own).or_else(|| first(&["all_proxy", "ALL_PROXY"]));
        chosen
            .map(|(variable, value)| Self::parse(variable, value.trim()))
            .transpose()
    }

    fn parse(variable: &'static str, value: &str) -> Result<Self, Error> {
        // The value is never quoted: it may hold a password.
        let bad = || {
            let forms = "http://[USER:PASSWORD@]HOST:PORT, https://… or socks5://…";
            Error::new(
                Step::Proxy,
                format!("{variable} is not a proxy's address; write it as {forms}"),
            )
        };
        let (scheme, rest) = value.split_once("://").unwrap_or(("http", value));
        let (kind, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (Kind::Http, DEFAULT_PORT),
            "https" => (Kind::Https, 443),
            "socks5" | "socks5h" => (Kind::Socks5, DEFAULT_PORT),
            _ => return Err(bad()),
        };
        let (user_info, address) = rest
            .rsplit_once('@')
            .map_or((None, rest), |(user, address)| (Some(user), address));
        // Under a scheme that it knows, the parser would drop a port of 80.
        let url = Url::parse(&format!("proxy://{address}")).map_err(|_| bad())?;
        let host = url
            .host_str()
            .ok_or_else(bad)?
            .trim_matches(['[', ']'])
            .to_owned();
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let credentials = user_info.map(|info| info.split_once(':').unwrap_or((info, "")));
        let credentials = credentials.map(|(user, password)| (decode(user), decode(password)));
        Ok(Self {
            kind,
            host,
            port: url.port().unwrap_or(default_port),
            credentials,
            variable,
        })
    }

    /// The value of `Proxy-Authorization`.
    pub fn authorization(&self) -> Option<String> {
        let (user, password) = self.credentials.as_ref()?;
        Some(format!(
            "Basic {}",
            STANDARD.encode(format!("{user}:{password}"))
        ))
    }

    pub fn wants_credentials(&self) -> Error {
        let cause = if self.credentials.is_some() {
            "refused the user name and password"
        } else {
            "wants a password"
        };
        Error::new(
            Step::Proxy,
            format!("{self} {cause}; put USER:PASSWORD@ before its host, percent-encoded"),
        )
    }

    pub fn forbids(&self, target: &Target, how: &str) -> Error {
        let name = target.authority();
        let fix = "add it to the allowlist (`agent-bridge allowlist` prints the line)";
        Error::new(
            Step::Proxy,
            format!("{self} does not allow {name} ({how}); {fix}"),
        )
    }

    pub fn cannot_reach(&self, target: &Target, how: &str) -> Error {
        let name = target.authority();
        Error::new(
            Step::Proxy,
            format!(
                "{self} cannot reach {name} ({how}); check the address, and that it is running"
            ),
        )
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the proxy {}:{} in {}",
            self.host, self.port, self.variable
        )
    }
}

/// A lone `*`, or a list of names with their subdomains, addresses and CIDR ranges. The relay's client has the same matcher.
fn exempts(list: &str, target: &Target) -> bool {
    // curl also takes a space for a comma, and a name that ends in a dot.
    let entries = list
        .split([',', ' ', '\t'])
        .map(|entry| entry.trim_matches(['[', ']']).trim_end_matches('.'));
    let entries: Vec<_> = entries.filter(|entry| *entry != "*").collect();
    let matcher = Matcher::builder()
        .all("http://proxy")
        .no(entries.join(","))
        .build();
    let uri = format!("http://{}", target.authority()).parse();
    list.trim() == "*" || uri.is_ok_and(|uri| matcher.intercept(&uri).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(url: &str, env: &[(&str, &str)]) -> Result<Option<Proxy>, Error> {
        let read = |name: &str| {
            env.iter()
                .find(|(key, _)| *key == name)
                .map(|(_, value)| value.to_string())
        };
        Proxy::choose(&Target::parse(url).unwrap(), read)
    }

    #[test]
    fn the_variables_rank_as_for_curl() {
        let winner = |url, env: &[_]| choose(url, env).unwrap().map(|proxy| proxy.variable);
        let all =
            ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"].map(|name| (name, "p:1"));
        for from in 0..all.len() {
            assert_eq!(winner("https://r.example", &all[from..]), Some(all[from].0));
        }
        assert_eq!(
            winner(
                "https://r.example",
                &[("https_proxy", ""), ("ALL_PROXY", "p")]
            ),
            Some("ALL_PROXY")
        );
        assert_eq!(
            winner(
                "http://r.example",
                &[("HTTP_PROXY", "p"), ("https_proxy", "p")]
            ),
            None
        );
        assert_eq!(
            winner(
                "http://r.example",
                &[("http_proxy", "p"), ("all_proxy", "p")]
            ),
            Some("http_proxy")
        );
        assert_eq!(
            winner(
                "https://r.example",
                &[all[0], ("no_proxy", "x"), ("NO_PROXY", "*")]
            ),
            Some("https_proxy")
        );
    }

    #[test]
    fn no_proxy_takes_names_subdomains_addresses_and_ranges() {
        for (list, host, expected) in [
            ("*", "r.example", true),
            ("a, R.Example.", "r.example", true),
            (".example", "r.example", true),
            (".r.example", "r.example", true),
            ("ample", "r.example", false),
            ("a,*", "r.example", false),
            ("a,,", "r.example", false),
            ("10.0.0.0/8", "10.2.3.4", true),
            ("10.0.0.0/16", "10.2.3.4", false),
            ("3.4", "10.2.3.4", false),
            ("::1", "[::1]", true),
            ("fd00::/8", "[fd12::1]", true),
        ] {
            assert_eq!(
                exempts(list, &Target::parse(&format!("https://{host}")).unwrap()),
                expected,
                "{list} and {host}"
            );
        }
    }

    #[test]
    fn a_proxy_is_read_in_every_form_that_people_write() {
        for (value, kind, host, port) in [
            ("p.example", Kind::Http, "p.example", 1080),
            ("HTTP://p.example:80/", Kind::Http, "p.example", 80),
            ("https://p.example", Kind::Https, "p.example", 443),
            (" socks5h://[::1]:9050\r\n", Kind::Socks5, "::1", 9050),
        ] {
            let proxy = Proxy::parse("https_proxy", value.trim()).unwrap();
            assert_eq!(
                (proxy.kind, proxy.host.as_str(), proxy.port),
                (kind, host, port)
            );
        }
        let proxy = Proxy::parse("https_proxy", "http://corp%5Cme:p@ss:%23@p:3128").unwrap();
        assert_eq!(
            proxy.credentials,
            Some(("corp\\me".into(), "p@ss:#".into()))
        );
    }

    #[test]
    fn a_bad_proxy_is_named_without_its_password() {
        for value in [
            "ftp://me:hunter2@p",
            "http://me:hunter2@p:port",
            "http://me:hunter2@",
        ] {
            let error = choose("https://r.example", &[("HTTPS_PROXY", value)])
                .err()
                .unwrap()
                .to_string();
            assert!(
                error.starts_with("HTTPS_PROXY is not") && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
