//! The ways in which a tracker's stand-in fails.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::http::{self, Request, Response};

/// How long a write takes to show in a query, and how late a late one is applied.
pub const LAG: Duration = Duration::from_millis(100);
/// The keys of an org whose worker is to allow for both.
pub const QUICK_API: &str = "api_lag_seconds: 0.4, api_requests_per_minute: 600000";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// A proxy's page, not JSON.
    NotApplied,
    AppliedWithNoReply,
    AppliedLate,
    /// The connection is lost at once, and the service works on for so many seconds.
    AppliedAfter(u64),
    /// Applied, and answered only when the client has given up.
    Hangs,
    Throttled(u64),
    Refused(u16),
}

pub const WRITE_FAULTS: [Fault; 3] = [
    Fault::NotApplied,
    Fault::AppliedWithNoReply,
    Fault::AppliedLate,
];

pub trait Service: Send + 'static {
    /// A write counts as made `at`.
    fn answer(&mut self, request: &Request, at: Instant) -> Response;
    fn error(&self, status: u16, message: &str) -> Response;
}

pub struct Server<S> {
    pub service: S,
    pub requests: Vec<(Instant, Request)>,
    /// Each is used up by the first request whose `METHOD path body` holds its text.
    pub planned: Vec<(String, Fault)>,
    pub always: Option<(String, Fault)>,
    /// The share of requests that fail in some way.
    pub chaos: Option<(f64, fastrand::Rng)>,
    late: VecDeque<(Instant, Request)>,
}

impl<S: Service> Server<S> {
    pub fn start(service: S) -> (String, Arc<Mutex<Self>>) {
        let server = Self {
            service,
            requests: vec![],
            planned: vec![],
            always: None,
            chaos: None,
            late: VecDeque::new(),
        };
        let server = Arc::new(Mutex::new(server));
        let shared = server.clone();
        let url = http::serve(move |request| {
            let (response, fault) = shared.lock().unwrap().handle(request);
            if fault == Some(Fault::Hangs) {
                std::thread::sleep(Duration::from_secs(600));
            }
            response
        });
        (url, server)
    }

    fn handle(&mut self, request: Request) -> (Option<Response>, Option<Fault>) {
        let now = Instant::now();
        while let Some((at, request)) = self.late.pop_front_if(|(at, _)| *at <= now) {
            self.service.answer(&request, at);
        }
        self.requests.push((now, request.clone()));
        let fault = self.fault_for(&format!(
            "{} {} {}",
            request.method, request.path, request.body
        ));
        let response = match fault {
            None => Some(self.service.answer(&request, now)),
            Some(Fault::NotApplied) => Some(Response {
                status: 502,
                headers: vec![],
                body: "<html>Bad gateway".into(),
            }),
            Some(Fault::AppliedWithNoReply | Fault::Hangs) => {
                self.service.answer(&request, now);
                None
            }
            Some(Fault::AppliedLate) => {
                self.late.push_back((now + LAG, request));
                Some(self.service.error(504, "The request timed out."))
            }
            Some(Fault::AppliedAfter(seconds)) => {
                self.late
                    .push_back((now + Duration::from_secs(seconds), request));
                None
            }
            Some(Fault::Throttled(seconds)) => {
                let mut response = self.service.error(429, "Slow down.");
                response
                    .headers
                    .push(("retry-after".into(), seconds.to_string()));
                Some(response)
            }
            Some(Fault::Refused(status)) => {
                Some(self.service.error(status, "That is not allowed."))
            }
        };
        (response, fault)
    }

    fn fault_for(&mut self, line: &str) -> Option<Fault> {
        if let Some(index) = self
            .planned
            .iter()
            .position(|(text, _)| line.contains(text))
        {
            return Some(self.planned.remove(index).1);
        }
        let by_chance = self.chaos.as_mut().and_then(|(share, random)| {
            random
                .choice([WRITE_FAULTS.as_slice(), &[Fault::Throttled(0)]].concat())
                .filter(|_| random.f64() < *share)
        });
        self.always
            .as_ref()
            .filter(|(text, _)| line.contains(text))
            .map(|(_, fault)| *fault)
            .or(by_chance)
    }

    /// `METHOD path` of each request since the last call.
    pub fn take_requests(&mut self) -> Vec<String> {
        self.requests
            .drain(..)
            .map(|(_, request)| format!("{} {}", request.method, request.path))
            .collect()
    }
}
