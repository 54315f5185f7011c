//! The rules for where a sandboxed child may connect. This module only decides, and makes no connections.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Host;

/// A forwarded port needs a listener inside the sandbox, where no process may bind a lower port.
const LOWEST_FORWARDED_PORT: u16 = 1024;
const MAX_WATCHED_PORTS: usize = 50;
const MAX_NAME_BYTES: usize = 253;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
}

impl Destination {
    /// Parses `host` as a browser does, so `0x7f.1` is an IP address and not a name.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        let host = parse_host(host)?;
        Some(Self { host, port })
    }

    pub fn of_url(url: &url::Url) -> Option<Self> {
        Self::new(url.host_str()?, url.port_or_known_default()?)
    }

    pub fn local(port: u16) -> Self {
        let host = Host::Domain("localhost".to_owned());
        Self { host, port }
    }

    pub fn is_local(&self) -> bool {
        is_local(&self.host)
    }

    /// The IP address, if the host is given as one rather than as a name.
    pub fn address(&self) -> Option<IpAddr> {
        address_of(&self.host)
    }

    /// The destination written as an entry of `sandbox.hosts`.
    pub fn as_entry(&self) -> String {
        match self.port {
            port if self.is_local() => format!("localhost:{port}"),
            80 | 443 => self.host.to_string(),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn parse_host(text: &str) -> Option<Host> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    match Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
        Host::Domain(name) if name.len() > MAX_NAME_BYTES || !name.chars().all(is_plain) => None,
        host => Some(host),
    }
}

fn address_of(host: &Host) -> Option<IpAddr> {
    match host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some((*address).into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
    }
}

fn is_local(host: &Host) -> bool {
    let own = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    match host {
        Host::Domain(name) => name == "localhost",
        _ => address_of(host).is_some_and(|address| own.contains(&address)),
    }
}

/// An entry of `sandbox.hosts`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum HostRule {
    /// `*`
    AnyPublic,
    /// `*.example.org`, which does not match `example.org` itself.
    Below(String),
    /// A name or an address, on one port or on any port.
    Named(Host, Option<u16>),
    /// `localhost:5432`
    Forwarded(u16),
}

impl HostRule {
    pub fn exactly(destination: Destination) -> Self {
        if destination.is_local() {
            Self::Forwarded(destination.port)
        } else {
            Self::Named(destination.host, Some(destination.port))
        }
    }

    fn covers(&self, destination: &Destination) -> bool {
        match self {
            Self::Forwarded(port) => destination.is_local() && *port == destination.port,
            _ if destination.is_local() => false,
            Self::AnyPublic => true,
            Self::Below(domain) => match &destination.host {
                Host::Domain(name) => name.ends_with(&format!(".{domain}")),
                Host::Ipv4(_) | Host::Ipv6(_) => false,
            },
            Self::Named(host, port) => {
                *host == destination.host && port.is_none_or(|port| port == destination.port)
            }
        }
    }

    fn names_address(&self, address: IpAddr, at: u16) -> bool {
        let Self::Named(host, port) = self else {
            return false;
        };
        address_of(host) == Some(address.to_canonical()) && port.is_none_or(|port| port == at)
    }
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || {
            "this is no host; write one such as `example.com`, `\"*.example.org\"`, `10.0.0.5:8443` \
             or `localhost:5432`, with no scheme and no path"
                .to_owned()
        };
        if text == "*" {
            return Ok(Self::AnyPublic);
        }
        if let Some(domain) = text.strip_prefix("*.") {
            return match parse_host(domain) {
                Some(Host::Domain(domain)) => Ok(Self::Below(domain)),
                _ => Err(malformed()),
            };
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| malformed())?)),
            None => (text, None),
        };
        let host = parse_host(host).ok_or_else(malformed)?;
        match (port, address_of(&host).map(AddressClass::of)) {
            (Some(port @ LOWEST_FORWARDED_PORT..), _) if is_local(&host) => {
                Ok(Self::Forwarded(port))
            }
            _ if is_local(&host) => Err(format!(
                "this machine is reached by one port at a time, from {LOWEST_FORWARDED_PORT} up, \
                 as in `localhost:5432`"
            )),
            (_, Some(AddressClass::Never)) => {
                Err("a loopback, link-local or reserved address is never let through".to_owned())
            }
            _ => Ok(Self::Named(host, port)),
        }
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        match rule {
            HostRule::AnyPublic => "*".to_owned(),
            HostRule::Below(domain) => format!("*.{domain}"),
            HostRule::Named(host, None) => host.to_string(),
            HostRule::Named(host, Some(port)) => format!("{host}:{port}"),
            HostRule::Forwarded(port) => format!("localhost:{port}"),
        }
    }
}

/// Classifies an IP address by what is required to allow it.
#[derive(Debug, Clone, Copy, PartialEq)]
enum AddressClass {
    Public,
    /// Allowed only if the address itself is listed.
    Private,
    /// Loopback, link-local (which includes cloud metadata services), multicast and reserved addresses.
    Never,
}

impl AddressClass {
    fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    fn of_v4(address: Ipv4Addr) -> Self {
        match address.octets() {
            [0 | 127 | 224.., ..] | [169, 254, ..] => Self::Never,
            // Azure's platform service, which each of its virtual machines can reach.
            [168, 63, 129, 16] => Self::Never,
            [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => Self::Private,
            // Carriers and overlay networks; protocol assignments; benchmarking.
            [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] => Self::Private,
            _ => Self::Public,
        }
    }

    fn of_v6(address: Ipv6Addr) -> Self {
        let within = |high: u16, low: u16| {
            Self::of_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
        };
        match address.segments() {
            // NAT64 and 6to4 addresses route to the IPv4 address embedded in them.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => within(high, low),
            // Teredo embeds an IPv4 address too, but obfuscates it.
            [0x2001, 0, ..] => Self::Never,
            [0x2000..=0x3fff, ..] => Self::Public,
            [0xfc00..=0xfdff, ..] => Self::Private,
            _ => Self::Never,
        }
    }
}

/// Why a destination was refused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostDenial {
    NotListed,
    /// The destination has this address, which is private or belongs to this machine.
    Private(IpAddr),
    Never(IpAddr),
    /// The destination is a registry listed in [`Registries::locked`].
    Locked,
    /// A registry was refused just before, and a tool might be using this host as a fallback for it.
    AfterARegistry,
}

impl HostDenial {
    /// Describes the refusal of `entry`, and how to allow it if that is possible.
    pub fn explain(&self, entry: &str) -> String {
        match self {
            Self::NotListed => format!("{entry} (to allow it, add it to `sandbox.hosts`)"),
            Self::Private(address) => format!(
                "{entry} (to allow it, add its private address {address} to `sandbox.hosts`)"
            ),
            Self::Never(address) => format!("{entry} (no key allows its address {address})"),
            Self::Locked => format!(
                "{entry} (its password is withheld; add the file that has it to `sandbox.read`, or the variable to `env`)"
            ),
            Self::AfterARegistry => {
                format!("{entry} (so that it does not stand in for your registry)")
            }
        }
    }
}

/// The package registries that the owner's tools are configured to use, each written as a `sandbox.hosts` entry.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Registries {
    pub all: BTreeSet<String>,
    /// The extra indexes whose passwords are withheld from the sandbox. pip skips an index that rejects it.
    pub locked: BTreeSet<String>,
    pub local_ports: BTreeSet<u16>,
}

impl Registries {
    pub fn add(&mut self, destination: &Destination, is_locked: bool) {
        self.all.insert(destination.as_entry());
        self.locked
            .extend(is_locked.then(|| destination.as_entry()));
        self.local_ports
            .extend(destination.is_local().then_some(destination.port));
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    /// `None` allows any public host.
    pub hosts: Option<Vec<HostRule>>,
    /// The API endpoint that the CLI talks to. The operator chose it, so it may have a private address.
    pub service: Vec<HostRule>,
    pub registries: Registries,
    /// Local ports that are not forwarded, but where a connection attempt is recorded as refused.
    pub watched_ports: BTreeSet<u16>,
}

impl Network {
    pub fn new(
        hosts: Option<Vec<HostRule>>,
        registries: Registries,
        watched_ports: &[u16],
    ) -> Self {
        let mut network = Self {
            hosts,
            ..Self::default()
        };
        network.add_registries(registries);
        network.watch(watched_ports.iter().copied());
        network
    }

    pub fn add_registries(&mut self, registries: Registries) {
        self.registries.all.extend(registries.all);
        self.registries.locked.extend(registries.locked);
        self.watch(registries.local_ports.into_iter());
    }

    fn watch(&mut self, ports: impl Iterator<Item = u16>) {
        let room = MAX_WATCHED_PORTS.saturating_sub(self.watched_ports.len());
        let open_to_all = ports.filter(|port| *port >= LOWEST_FORWARDED_PORT);
        self.watched_ports.extend(open_to_all.take(room));
    }

    pub fn is_the_service(&self, destination: &Destination) -> bool {
        self.service.iter().any(|rule| rule.covers(destination))
    }

    fn rules(&self) -> impl Iterator<Item = &HostRule> {
        let listed = self.hosts.as_deref().unwrap_or(&[HostRule::AnyPublic]);
        listed.iter().chain(&self.service)
    }

    pub fn forwarded_ports(&self) -> BTreeSet<u16> {
        let port = |rule: &HostRule| match rule {
            HostRule::Forwarded(port) => Some(*port),
            _ => None,
        };
        self.rules().filter_map(port).collect()
    }

    /// Checks a destination by name. This comes before any DNS lookup, since a lookup sends the name off the machine.
    pub fn judge_name(&self, destination: &Destination) -> Result<(), HostDenial> {
        if self.registries.locked.contains(&destination.as_entry()) {
            Err(HostDenial::Locked)
        } else if self.rules().any(|rule| rule.covers(destination)) {
            Ok(())
        } else {
            Err(HostDenial::NotListed)
        }
    }

    /// Checks an address of a destination that passed `judge_name`. `is_own` means that the address is this machine's.
    pub fn judge_address(
        &self,
        destination: &Destination,
        address: IpAddr,
        is_own: bool,
    ) -> Result<(), HostDenial> {
        if destination.is_local() && address.is_loopback() {
            return self.judge_name(destination);
        }
        let is_named = self
            .rules()
            .any(|rule| rule.names_address(address, destination.port));
        match AddressClass::of(address) {
            AddressClass::Never => Err(HostDenial::Never(address)),
            AddressClass::Public if !is_own => Ok(()),
            _ if is_named || self.is_the_service(destination) => Ok(()),
            _ => Err(HostDenial::Private(address)),
        }
    }
}

#[cfg(test)]
mod tests;
