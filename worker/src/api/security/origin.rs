//! Where a request was really sent, and by whom, when proxies stand between.

use std::net::{IpAddr, SocketAddr};

use axum::http::{HeaderMap, HeaderValue, Uri, header, uri::Authority};
use ipnet::IpNet;

/// Whose `X-Forwarded-` headers are believed.
#[derive(Debug, Clone)]
pub enum Proxies {
    /// Nobody's.
    None,
    /// Everybody's; the value nearest to the client counts.
    All,
    /// Those of these peers, or of loopback if none is listed; the peer's own value counts.
    Known(Vec<IpNet>),
}

/// The request as the client made it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    /// Whether the client used HTTPS.
    pub is_secure: bool,
    /// The host and port that it asked for.
    pub authority: Authority,
    /// What a proxy took off the path: nothing, or a `/` and more.
    pub prefix: String,
    /// Its address.
    pub client: IpAddr,
}

impl Origin {
    /// Reads it from a request that `peer` made. A value that is malformed is passed over.
    pub fn of(headers: &HeaderMap, peer: IpAddr, is_secure: bool, proxies: &Proxies) -> Self {
        let peer = peer.to_canonical();
        let forwarded = |name: &str| {
            let lines = headers.get_all(name).iter().filter_map(|line| line.to_str().ok());
            let mut values = lines.flat_map(|line| line.split(',')).map(str::trim);
            match proxies {
                Proxies::All => values.next(),
                Proxies::Known(known)
                    if known.iter().any(|it| it.contains(&peer)) || (known.is_empty() && peer.is_loopback()) =>
                {
                    values.next_back()
                }
                _ => None,
            }
        };
        let hosts = [forwarded("x-forwarded-host"), headers.get(header::HOST).and_then(|host| host.to_str().ok())];
        let mut authorities =
            hosts.into_iter().flatten().filter(|host| !host.contains('@')).filter_map(|host| host.parse().ok());
        let prefix = forwarded("x-forwarded-prefix")
            .filter(|prefix| prefix.starts_with('/'))
            .and_then(|prefix| prefix.parse::<Uri>().ok());
        let address = |text: &str| text.parse().ok().or_else(|| text.parse::<SocketAddr>().ok().map(|it| it.ip()));
        Self {
            is_secure: forwarded("x-forwarded-proto").map_or(is_secure, |scheme| scheme.eq_ignore_ascii_case("https")),
            authority: authorities.next().unwrap_or(Authority::from_static("localhost")),
            prefix: prefix.map(|prefix| prefix.path().trim_end_matches('/').to_owned()).unwrap_or_default(),
            client: forwarded("x-forwarded-for").and_then(address).unwrap_or(peer),
        }
    }

    /// Whether a browser made the request for a page of another origin. Over plain HTTP, browsers send only `Origin`.
    pub(in crate::api) fn is_another_site(&self, headers: &HeaderMap) -> bool {
        let authority_of = |origin: &HeaderValue| Uri::try_from(origin.as_bytes()).ok()?.into_parts().authority;
        match headers.get("sec-fetch-site") {
            Some(site) => site != "same-origin" && site != "none",
            None => headers.get(header::ORIGIN).is_some_and(|it| authority_of(it).as_ref() != Some(&self.authority)),
        }
    }

    /// The URL that paths follow.
    pub fn url(&self) -> String {
        format!("{}://{}{}", if self.is_secure { "https" } else { "http" }, self.authority, self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_peer_is_believed_and_a_known_one_only_for_its_own_hop() {
        let headers = [
            ("host", "pod:1"),
            ("x-forwarded-host", "outer, inner"),
            ("x-forwarded-proto", "HTTPS"),
            ("x-forwarded-prefix", "/audit/"),
            ("x-forwarded-for", "192.0.2.1, 192.0.2.2:80"),
        ];
        let headers =
            headers.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let known = |network: &str| Proxies::Known(vec![network.parse().unwrap()]);
        for (proxies, expected) in [
            (Proxies::All, "https://outer/audit 192.0.2.1"),
            (known("10.0.0.0/8"), "https://inner/audit 192.0.2.2"),
            (known("172.16.0.0/12"), "http://pod:1 10.0.0.1"),
            (Proxies::Known(Vec::new()), "http://pod:1 10.0.0.1"),
            (Proxies::None, "http://pod:1 10.0.0.1"),
        ] {
            let origin = Origin::of(&headers, "::ffff:10.0.0.1".parse().unwrap(), false, &proxies);
            assert_eq!(format!("{} {}", origin.url(), origin.client), expected);
        }
    }
}
