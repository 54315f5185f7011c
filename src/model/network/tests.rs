use super::*;

fn listing(entries: &[&str]) -> Network {
    Network {
        hosts: Some(entries.iter().map(|entry| entry.parse().unwrap()).collect()),
        ..Network::default()
    }
}

fn at(host: &str, port: u16) -> Destination {
    Destination::new(host, port).unwrap()
}

fn lets_through(network: &Network, host: &str, address: &str) -> bool {
    let destination = at(host, 443);
    network.judge_name(&destination).is_ok()
        && network
            .judge_address(&destination, address.parse().unwrap(), false)
            .is_ok()
}

#[test]
fn by_default_a_name_passes_only_with_a_public_address() {
    let public = "1.1.1.1 100.63.255.255 100.128.0.0 172.15.0.1 172.32.0.1 192.169.0.1 223.255.255.255 \
        2606:4700::1 ::ffff:1.1.1.1 64:ff9b::101:101 2002:101:101::";
    for address in public.split_whitespace() {
        assert!(
            lets_through(&Network::default(), "example.com", address),
            "{address}"
        );
    }
    let others = "0.0.0.0 0.1.2.3 127.0.0.1 127.8.8.8 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 \
        169.254.169.254 168.63.129.16 100.64.0.1 100.100.100.200 192.0.0.192 198.18.0.1 224.0.0.1 \
        255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 fe80::1 fec0::1 fd00:ec2::254 \
        ff02::1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2002:c0a8:101:: 2001:0:1::1";
    for address in others.split_whitespace() {
        assert!(
            !lets_through(&Network::default(), "example.com", address),
            "{address}"
        );
    }
}

#[test]
fn each_spelling_of_this_machine_needs_its_port_listed() {
    let spellings =
        "localhost LOCALHOST. 127.0.0.1 127.1 0x7f.1 2130706433 0177.0.0.1 [::1] [::ffff:7f00:1]";
    for host in spellings.split(' ') {
        assert_eq!(
            Network::default().judge_name(&at(host, 5432)),
            Err(HostDenial::NotListed),
            "{host}"
        );
        let network = listing(&["*", "localhost:5432"]);
        assert_eq!(network.judge_name(&at(host, 5432)), Ok(()), "{host}");
        assert_eq!(
            network.judge_name(&at(host, 5433)),
            Err(HostDenial::NotListed)
        );
        assert_eq!(at(host, 5432).as_entry(), "localhost:5432");
    }
}

#[test]
fn a_list_narrows_by_whole_labels_and_ports() {
    let network = listing(&[
        "Example.com",
        "*.example.org",
        "one.test:8443",
        "bücher.test",
    ]);
    let passes = |host, port| network.judge_name(&at(host, port)).is_ok();
    assert!(passes("EXAMPLE.com.", 80) && passes("a.b.example.org", 443));
    assert!(passes("one.test", 8443) && passes("xn--bcher-kva.test", 443));
    for host in [
        "www.example.com",
        "example.org",
        "badexample.org",
        "example.com.evil.test",
        "one.test",
        "1.1.1.1",
    ] {
        assert!(!passes(host, 443), "{host}");
    }
    assert!(listing(&[]).judge_name(&at("example.com", 443)).is_err());
}

#[test]
fn a_listed_name_opens_no_private_address_unless_that_is_listed_too() {
    assert!(!lets_through(
        &listing(&["registry.test"]),
        "registry.test",
        "10.0.0.5"
    ));
    let network = listing(&["registry.test", "10.0.0.5", "localhost:5432"]);
    assert!(lets_through(&network, "registry.test", "10.0.0.5"));
    assert!(!lets_through(&network, "registry.test", "10.0.0.6"));
    let loopback = Ipv4Addr::LOCALHOST.into();
    let judged = network.judge_address(&at("registry.test", 5432), loopback, true);
    assert_eq!(judged, Err(HostDenial::Never(loopback)));
}

#[test]
fn a_public_address_of_this_machine_counts_as_private() {
    let (own, destination) = ("1.2.3.4".parse().unwrap(), at("example.com", 443));
    let judged = Network::default().judge_address(&destination, own, true);
    assert_eq!(judged, Err(HostDenial::Private(own)));
    assert_eq!(
        listing(&["1.2.3.4"]).judge_address(&destination, own, true),
        Ok(())
    );
}

#[test]
fn the_service_passes_any_list_and_may_be_private() {
    let network = Network {
        service: vec![HostRule::exactly(at("gateway.test", 443))],
        ..listing(&[])
    };
    assert!(lets_through(&network, "gateway.test", "10.0.0.5"));
    assert!(!lets_through(&network, "gateway.test", "169.254.169.254"));
    assert!(!lets_through(&network, "other.test", "1.1.1.1"));
}

#[test]
fn an_entry_is_stored_as_it_is_written_or_refused() {
    for entry in [
        "*",
        "*.example.org",
        "example.com",
        "10.0.0.5:8443",
        "[fd00::1]",
        "localhost:5432",
    ] {
        assert_eq!(String::from(entry.parse::<HostRule>().unwrap()), entry);
    }
    let bad = "https://example.com example.com/path *example.com a.*.com *.1.2.3.4 localhost localhost:80 \
        example.com:http example.com:70000 169.254.169.254 127.0.0.2:5432 10.0.0.0/8 :80";
    for entry in bad.split_whitespace().chain(["", "a b"]) {
        assert!(entry.parse::<HostRule>().is_err(), "{entry}");
    }
}
