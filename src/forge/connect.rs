//! Which forge a remote is on, and with which token it is reached.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use super::Forge;
use super::gitea::Gitea;
use super::github::Github;
use super::repo::Repo;
use crate::api::github::{Api, GITEA, GITHUB_PULLS};
use crate::api::http::budget;
use crate::config::pull_requests::{ForgeKind, PullRequests};
use crate::config::secrets::{self, GITHUB_TOKENS};
use crate::config::service::{Service, is_repo};
use crate::config::{Org, TrackerKind};
use crate::process::child::{ExitStatus, Spec};
use crate::process::environment::Environment;
use crate::process::helper::Helper;
use crate::process::parent::WaitContext;
use crate::store::Store;

const GITHUB_API: &str = "https://api.github.com";
const TIME_LIMIT: Duration = Duration::from_secs(20);

/// The clients of one command or one pass. A forge that is down is so asked only once.
pub struct Forges<'a> {
    store: &'a Store,
    parent: WaitContext,
    /// By the API's URL and the token's variable. `None` if there is no token.
    clients: RefCell<HashMap<String, Option<Rc<Api>>>>,
}

impl<'a> Forges<'a> {
    pub fn new(store: &'a Store, parent: &WaitContext) -> Self {
        Self {
            store,
            parent: parent.clone(),
            clients: RefCell::default(),
        }
    }

    /// The repository `repo` on `host`. The error says why no forge can be asked about it.
    pub async fn open(
        &self,
        org: &Org,
        settings: &PullRequests,
        host: &str,
        repo: &str,
    ) -> Result<Box<dyn Forge>, String> {
        let Some((kind, service)) = service(org, settings, host).filter(|_| is_repo(repo)) else {
            return Err("its remote is on no forge that `pull_requests` names".to_owned());
        };
        let key = budget(&service);
        let known = self.clients.borrow().get(&key).cloned();
        let api = match known {
            Some(api) => api,
            None => self.client(kind, &service, settings).await.map(Rc::new),
        };
        self.clients.borrow_mut().insert(key, api.clone());
        let api = api.ok_or_else(|| {
            format!(
                "there is no token for GitHub; run `gh auth login`, or set {}",
                service.token_env
            )
        })?;
        let name = repo.to_owned();
        Ok(match kind {
            ForgeKind::Github => Box::new(Github(Repo {
                api,
                name,
                largest_page: "per_page=100",
            })),
            ForgeKind::Gitea => Box::new(Gitea(Repo {
                api,
                name,
                largest_page: "limit=50",
            })),
        })
    }

    async fn client(
        &self,
        kind: ForgeKind,
        service: &Service,
        settings: &PullRequests,
    ) -> Option<Api> {
        let dialect = match kind {
            ForgeKind::Github => &GITHUB_PULLS,
            ForgeKind::Gitea => &GITEA,
        };
        let mut api = Api::new(dialect, service, self.store);
        if settings.token_name().is_none() && secrets::read(&service.token_env).is_none() {
            api.http.given_token = Some(self.token_of_gh(&host_of_api(&service.url)).await?);
        }
        Some(api)
    }

    async fn token_of_gh(&self, host: &str) -> Option<String> {
        let environment = Environment::inherited();
        let Some(gh) = environment.find(Path::new("gh"), Path::new("/")) else {
            return secrets::read(GITHUB_TOKENS[1]);
        };
        let argv = [&gh.to_string_lossy(), "auth", "token", "--hostname", host].map(str::to_owned);
        let helper = Helper {
            spec: Spec::new(argv.into(), Path::new("/"), TIME_LIMIT),
            environment: &environment,
            input: &[],
            merges_streams: false,
            kept_output_bytes: 4096,
        };
        let mut output = Vec::new();
        let ended = helper.run(&self.parent, &mut output).await.ok()?;
        let token = String::from_utf8(output).ok()?.trim().to_owned();
        (ended.status == ExitStatus::Code(0) && !token.is_empty()).then_some(token)
    }
}

/// The host that people know a forge by, such as `github.com` for `https://api.github.com`.
fn host_of_api(url: &str) -> String {
    let url = url::Url::parse(url).ok();
    let host = url
        .as_ref()
        .and_then(url::Url::host_str)
        .unwrap_or_default();
    host.trim_start_matches("api.").to_owned()
}

/// A token goes only to an address that the config names, or to github.com: never to one that is made from a remote's.
fn service(org: &Org, settings: &PullRequests, host: &str) -> Option<(ForgeKind, Service)> {
    let of_tracker = Some(&org.service).filter(|_| org.tracker == TrackerKind::Github);
    let url = match &settings.api_url {
        Some(url) => url,
        None if of_tracker.is_some_and(|service| host_of_api(&service.url) == host) => {
            &org.service.url
        }
        None if matches!(host, "github.com" | "ssh.github.com") => GITHUB_API,
        None => settings
            .forge
            .map(|_| of_tracker.map_or(GITHUB_API, |service| &service.url))?,
    };
    let mut service = match of_tracker.filter(|service| service.url == url) {
        Some(service) => service.clone(),
        None => Service {
            token_env: GITHUB_TOKENS[0].to_owned(),
            share_token: false,
            url: url.to_owned(),
            timeout: TIME_LIMIT,
            lag: Duration::ZERO,
            longest_write: Duration::ZERO,
            requests_per_minute: 600,
        },
    };
    if let Some(name) = settings.token_name() {
        name.clone_into(&mut service.token_env);
    }
    Some((settings.forge.unwrap_or(ForgeKind::Github), service))
}
