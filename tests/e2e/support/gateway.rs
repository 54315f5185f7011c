//! An operator's own proxy, on loopback. It answers for every host itself, from a folder of files or
//! as the CLI's service.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::World;
use super::http::{self, Request};
use super::model::Model;

pub const PASSWORD: &str = "gateway-password";
/// The hosts for which it has a certificate.
const NAMES: &str =
    "DNS:packages.test,DNS:other.test,DNS:platform.claude.com,DNS:*.anthropic.com,DNS:pypi.org";

#[derive(Clone)]
pub struct Gateway {
    pub address: SocketAddr,
    files: PathBuf,
    model: Option<Model>,
    tls: Arc<ServerConfig>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Gateway {
    /// Serves the world's folder `served`, and becomes the worker's proxy.
    pub fn start(world: &mut World) -> Self {
        let gateway = Self::listen(world, None);
        let url = format!("http://operator:{PASSWORD}@{}", gateway.address);
        world.set("http_proxy", &url);
        world.set("HTTPS_PROXY", &url);
        gateway
    }

    /// Serves the hosts of the real CLI from `model`, and becomes the worker's proxy for TLS.
    pub fn in_front_of(model: &Model, world: &mut World) {
        let gateway = Self::listen(world, Some(model.clone()));
        world.set("HTTPS_PROXY", &format!("http://{}", gateway.address));
    }

    fn listen(world: &mut World, model: Option<Model>) -> Self {
        let files = world.folder("served");
        world.sh(&format!(
            "mkdir ~/tls; cd ~/tls; new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
            $new -subj /CN=authority -keyout authority.key -out authority.pem
            $new -subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
                -addext basicConstraints=CA:FALSE -addext subjectAltName={NAMES}"
        ));
        let certificate = CertificateDer::from_pem_file(world.path("tls/server.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(world.path("tls/server.key")).unwrap();
        let tls = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let gateway = Self {
            address: listener.local_addr().unwrap(),
            files,
            model,
            tls: Arc::new(tls.unwrap()),
            requests: Arc::default(),
        };

        let authority = world.path("tls/authority.pem").display().to_string();
        for name in [
            "CARGO_HTTP_CAINFO",
            "CURL_CA_BUNDLE",
            "NODE_EXTRA_CA_CERTS",
            "PIP_CERT",
        ] {
            world.set(name, &authority);
        }
        let serving = gateway.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let gateway = serving.clone();
                std::thread::spawn(move || gateway.serve(stream));
            }
        });
        gateway
    }

    /// Those that were made of the proxy itself, and not through a tunnel.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    fn serve(&self, mut stream: TcpStream) -> Option<()> {
        let request = http::read(&mut stream)?;
        self.requests.lock().unwrap().push(request.clone());
        if request.method != "CONNECT" {
            return self.answer(url::Url::parse(&request.path).ok()?.path(), &mut stream);
        }
        stream.write_all(b"HTTP/1.1 200 -\r\n\r\n").ok()?;
        let mut tunnel = StreamOwned::new(ServerConnection::new(self.tls.clone()).ok()?, stream);
        let is_of_the_cli = request.path.contains(".com:");
        let request = http::read(&mut tunnel)?;
        match self.model.as_ref().filter(|_| is_of_the_cli) {
            Some(model) => model.answer(request)?.write_to(&mut tunnel),
            None => self.answer(&request.path, &mut tunnel)?,
        }
        tunnel.conn.send_close_notify();
        tunnel.flush().ok()
    }

    fn answer(&self, path: &str, stream: &mut (impl Read + Write)) -> Option<()> {
        let mut file = self.files.join(path.trim_start_matches('/'));
        let mut kind = "application/json";
        if file.is_dir() {
            file.push("index.html");
            kind = "text/html";
        }
        let (status, body) = std::fs::read(file).map_or((404, Vec::new()), |body| (200, body));
        let head = format!(
            "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-type: {kind}\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all(&[head.as_bytes(), &body].concat()).ok()
    }
}
