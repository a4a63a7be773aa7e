//! Prometheus metrics. Labels are kinds, policies and fixed words, and never names of objects.

use k8s_openapi::jiff::Timestamp;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::Operator;
use crate::{
    api::{Kind, Span},
    cluster::Error,
};

type Label = [(&'static str, String); 1];

pub(super) struct Metrics {
    pub protect_seconds: Histogram,
    pub release_seconds: Histogram,
    confirmations: Family<Label, Counter>,
    api_errors: Family<Label, Counter>,
    fights: Family<Label, Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        let latency = || Histogram::new(exponential_buckets(0.001, 2.0, 16));
        Self {
            protect_seconds: latency(),
            release_seconds: latency(),
            confirmations: Family::default(),
            api_errors: Family::default(),
            fights: Family::default(),
        }
    }

    pub fn count_confirmation(&self, method: &str) {
        self.confirmations.get_or_create(&[("method", method.to_owned())]).inc();
    }

    pub fn count_fight(&self, kind: Kind) {
        self.fights.get_or_create(&[("kind", kind.to_string())]).inc();
    }

    pub fn error_counter(&self) -> impl Fn(&Error) + use<> {
        let errors = self.api_errors.clone();
        move |error| {
            let code = error.code().map_or_else(|| "none".to_owned(), |code| code.to_string());
            errors.get_or_create(&[("code", code)]).inc();
        }
    }

    /// Gauges are read from the operator's state each time, so none outlives what it describes.
    pub fn render(&self, operator: &Operator) -> String {
        let mut registry = Registry::with_prefix("refguard");
        let histograms = [
            (
                "protect_seconds",
                "From seeing a reference to having written the finalizer",
                &self.protect_seconds,
            ),
            (
                "release_seconds",
                "From seeing the last reference go to having removed the finalizer",
                &self.release_seconds,
            ),
        ];
        for (name, help, histogram) in histograms {
            registry.register(name, help, histogram.clone());
        }
        let counters = [
            ("confirmations", "Consistent reads of one referrer kind before a release", &self.confirmations),
            ("api_errors", "Failed calls to the API server, by HTTP status", &self.api_errors),
            ("finalizer_fights", "Times that a finalizer was stripped again and again", &self.fights),
        ];
        for (name, help, counter) in counters {
            registry.register(name, help, counter.clone());
        }
        let leader: Gauge = Gauge::default();
        leader.set(operator.scene().authority.leads.into());
        registry.register("leader", "Whether this replica releases and writes status", leader);
        register_gauges(&mut registry, operator);

        let mut text = String::new();
        encode(&mut text, &registry).ok();
        text
    }
}

fn register_gauges(registry: &mut Registry, operator: &Operator) {
    let mut gauge = |name: &str, label: &'static str, help: &str| {
        let family = Family::<Label, Gauge>::default();
        registry.register(name, help, family.clone());
        move |subject: &dyn ToString, value: i64| {
            family.get_or_create(&[(label, subject.to_string())]).set(value)
        }
    };
    let protected = gauge("protected", "kind", "Targets that carry the finalizer");
    let held = gauge("held", "kind", "Protected targets that are Terminating");
    let oldest = gauge("oldest_hold_seconds", "kind", "How long ago the longest-held target was deleted");
    let staleness =
        gauge("watch_staleness_seconds", "kind", "Since the watch was last heard from; 35 at most if well");
    let dangling = gauge("dangling", "policy", "References to targets that do not exist");
    let ready = gauge("policy_ready", "policy", "Whether the policy's Ready condition is True");
    let paused = gauge(
        "policy_paused",
        "policy",
        "Whether the policy is keeping its target kinds from being released",
    );
    let depth = gauge("queue_depth", "queue", "Targets that wait for their turn");

    let (index, now) = (&operator.shared.index, Timestamp::now().as_second());
    for feed in index.feeds() {
        let resource = feed.reader.resource;
        staleness(&resource.kind, operator.shared.feeds.silence(resource).as_secs().cast_signed());
        if index.is_target_feed(resource) {
            let (mut marked, mut waiting, mut longest) = (0, 0, 0);
            for (_, record) in feed.within(&Span::Cluster).filter(|(_, record)| record.marks().any()) {
                marked += 1;
                waiting += i64::from(record.is_terminating());
                longest = longest.max(record.deletion.map_or(0, |deletion| now - deletion.at.as_second()));
            }
            protected(&resource.kind, marked);
            held(&resource.kind, waiting);
            oldest(&resource.kind, longest);
        }
    }
    for policy in index.policies() {
        let (is_ready, counts) = operator.policies.summary(&policy.name);
        let is_blind = index.feeds_of(policy).any(|feed| !feed.is_synced());
        ready(&policy.name, is_ready.into());
        dangling(&policy.name, counts.dangling.into());
        paused(&policy.name, ((policy.paused || is_blind) && !policy.guarded.is_empty()).into());
    }
    for (queue, waiting) in operator.targets.depths() {
        depth(&queue, waiting.try_into().unwrap_or(i64::MAX));
    }
}
