//! The worker and psql, given the same URL and environment.

use crate::support::postgres::program;
use crate::support::*;

const CERTIFICATES: &str = r"
key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
new() { openssl req -x509 $key -subj /CN=$1 -keyout $1.key -out $1.crt ${@:2}; }
old() { openssl req -new $key -subj /CN=localhost -keyout $1.key | openssl x509 -req -signkey $1.key -out $1.crt ${@:2}; }
new ca; new other; new middle -CA ca.crt -CAkey ca.key
leaf='-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE'
new signed -CA ca.crt -CAkey ca.key $leaf
new deep -CA middle.crt -CAkey middle.key $leaf
cat middle.crt ca.crt >both.crt
new own -addext subjectAltName=DNS:localhost
old first; old expired -days -1";

/// What follows the database's name, and a variable or a file in `~/.postgresql`. `ROOT` is tried
/// as each file of certificates.
const SET_UPS: [(&str, &str); 19] = [
    ("", ""),
    ("sslmode=disable", ""),
    ("sslmode=require", ""),
    ("sslmode=verify-ca", ""),
    ("sslmode=verify-full", ""),
    ("sslmode=require&sslmode=disable", ""),
    ("sslmode=disable&sslmode=verify-full", ""),
    ("ssl=true", ""),
    ("", "PGSSLMODE=require"),
    ("", "PGSSLMODE=verify-full"),
    ("", "PGREQUIRESSL=1"),
    ("sslmode=disable", "PGSSLMODE=verify-full"),
    ("sslmode=disable", "PGCHANNELBINDING=require"),
    ("gssencmode=disable", ""),
    ("sslmode=require&sslrootcert=ROOT", ""),
    ("sslmode=verify-ca&sslrootcert=ROOT", ""),
    ("sslmode=verify-full&sslrootcert=ROOT", ""),
    ("sslmode=require", "PGSSLROOTCERT=ROOT"),
    ("sslmode=require", "root.crt=ROOT"),
];

struct Scene {
    world: World,
    url: String,
    _server: postgres::Postgres,
}

impl Scene {
    fn new(certificate: Option<&str>, settings: &str) -> Self {
        let world = World::new();
        run(world.other_command("bash").args(["-ec", CERTIFICATES])).ok();
        let file = |name: String| world.path(name).display().to_string().replace('\'', "''");
        let tls = certificate.map(|name| {
            let [certificate, key] = ["crt", "key"].map(|kind| file(format!("{name}.{kind}")));
            format!("ssl = on\nssl_cert_file = '{certificate}'\nssl_key_file = '{key}'")
        });
        let server = own_server(&format!("{}\n{settings}", tls.unwrap_or_default()));
        let mut world = world;
        let url = server.new_database();
        world.set(STORE, &url);
        world.configure("");
        Self {
            world,
            url,
            _server: server,
        }
    }

    /// Whether psql connects, and what the worker does.
    fn try_both(&self, url: &str, setting: &str) -> (bool, Ran) {
        let world = &self.world;
        let mut psql = world.other_command(program("psql"));
        psql.args(["-XqAtw", "-c", "SELECT 1", url]);
        let mut worker = world.command(&["task", "list"]);
        worker.env(STORE, url);
        let folder = world.folder(".postgresql");
        match setting.split_once('=') {
            Some((name, value)) if !name.starts_with("root.") => {
                psql.env(name, value);
                worker.env(name, value);
            }
            Some((name, source)) => {
                _ = std::fs::copy(world.path(source), folder.join(name)).unwrap()
            }
            None => {}
        }
        let results = (run(&mut psql).code == Some(0), run(&mut worker));
        std::fs::remove_dir_all(folder).unwrap();
        results
    }
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn the_worker_connects_where_psql_does_and_nowhere_else() {
    let (mut differences, mut refusals, mut tries) = (Vec::new(), 0, 0);
    for (certificate, roots) in [
        (None, &["ca"][..]),
        (Some("signed"), &["ca", "other", "signed", "missing"]),
        (Some("deep"), &["ca", "middle", "both"]),
        (Some("own"), &["own", "other"]),
        (Some("first"), &["first"]),
        (Some("expired"), &["expired"]),
    ] {
        let scene = Scene::new(certificate, "");
        for (query, setting) in SET_UPS {
            let has_a_root = query.contains("ROOT") || setting.ends_with("ROOT");
            let roots = roots.iter().take(if has_a_root { roots.len() } else { 1 });
            for root in roots.filter(|root| **root != "missing" || !setting.starts_with("root")) {
                for host in ["127.0.0.1", "localhost"] {
                    let [query, setting] =
                        [query, setting].map(|text| text.replace("=ROOT", &format!("={root}.crt")));
                    let url = format!("{}?{query}", scene.url.replace("127.0.0.1", host));
                    let (psql_connects, worker) = scene.try_both(&url, &setting);
                    tries += 1;
                    refusals += usize::from(!psql_connects);
                    if psql_connects != (worker.code == Some(0)) {
                        differences.push(format!(
                            "{certificate:?} {host} {query} {setting}: {}",
                            worker.stderr
                        ));
                    }
                }
            }
        }
    }
    assert_eq!(differences, [""; 0]);
    assert!(
        refusals > tries / 4 && refusals < tries * 3 / 4,
        "{refusals} of {tries}"
    );
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn the_url_of_the_first_release_still_verifies_by_the_systems_certificates() {
    let scene = Scene::new(Some("signed"), "");
    let worker = |host: &str, trusted: &str| {
        let url = scene.url.replace("127.0.0.1", host) + "?sslmode=verify-full";
        scene.try_both(&url, &format!("SSL_CERT_FILE={trusted}")).1
    };
    worker("127.0.0.1", "ca.crt").ok();
    assert_has(&worker("127.0.0.1", "other.crt").stderr, "`sslrootcert`");
    assert_has(&worker("localhost", "ca.crt").stderr, "NotValidForName");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn a_file_of_certificates_with_no_root_is_told_what_it_lacks() {
    let scene = Scene::new(Some("deep"), "");
    for file in ["deep.crt", "middle.crt"] {
        let url = format!("{}?sslmode=verify-full&sslrootcert={file}", scene.url);
        let (psql_connects, worker) = scene.try_both(&url, "");
        assert!(!psql_connects);
        assert_has(&worker.exits(2).stderr, "add the self-signed certificate");
    }
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn on_a_socket_sslmode_counts_for_nothing() {
    let scene = Scene::new(None, "unix_socket_directories = '/run'");
    let url = format!(
        "{}?sslmode=verify-full",
        scene.url.replace("127.0.0.1", "%2Frun")
    );
    let (psql_connects, worker) = scene.try_both(&url, "");
    assert!(psql_connects);
    worker.ok();
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn a_safeguard_that_the_worker_lacks_is_named_and_never_ignored() {
    let scene = Scene::new(Some("signed"), "ssl_max_protocol_version = 'TLSv1.2'");
    for (query, setting, named) in [
        ("sslcert=signed.crt&sslkey=signed.key", "", "`sslcert`"),
        ("gssencmode=require", "", "`gssencmode`"),
        ("", "PGGSSENCMODE=require", "PGGSSENCMODE"),
        ("", "PGREQUIREAUTH=md5", "PGREQUIREAUTH"),
        ("", "PGSERVICE=strict", "PGSERVICE"),
        (
            "sslmode=verify-ca&sslrootcert=ca.crt",
            "root.crl=ca.crt",
            "root.crl",
        ),
        ("sslmode=require", "PGSSLMINPROTOCOLVERSION=TLSv1.3", "TLS"),
        ("sslmode=verify-ca", "", "sslrootcert=system"),
        ("sslmode=require&sslrootcert=system", "", "verify-full"),
        ("sslrootcert=system", "", "certificate"),
    ] {
        let (_, worker) = scene.try_both(&format!("{}?{query}", scene.url), setting);
        assert_ne!(worker.code, Some(0), "{query} {setting}");
        assert_has(&worker.stderr, named);
    }
    let with_mark = scene.url.replace(postgres::PASSWORD, "made?up") + "?sslmode=verify-ca";
    assert_has(
        &scene.try_both(&with_mark, "").1.stderr,
        "sslrootcert=system",
    );
    let _daemon = scene.world.daemon();
    let is_encrypted = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'agent-worker' LIMIT 1";
    assert_eq!(scene.world.sql(is_encrypted), "t");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test.sh"]
fn a_certificate_of_the_first_version_does_with_tls_1_2_too() {
    let scene = Scene::new(Some("first"), "ssl_max_protocol_version = 'TLSv1.2'");
    let (psql_connects, worker) = scene.try_both(&format!("{}?sslmode=require", scene.url), "");
    assert!(psql_connects);
    worker.ok();
}
