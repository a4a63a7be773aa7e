//! Timing by what a watch on the targets reports. It asks nothing of whoever is measured.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use testbed::{
    Event, Key, Kind, Operator, Watch,
    objects::{finalizers, is_terminating},
    proxy::{Fault, On, Proxy},
    within,
};

use crate::{
    fixtures::Pair,
    report::Samples,
    stage::{PATIENCE, Stage},
};

/// What a target does once its last referrer has gone.
#[derive(Clone, Copy)]
pub enum Ending {
    /// It was deleted beforehand, and now goes.
    Gone,
    /// It stays, and loses its finalizers.
    Unmarked,
}

pub struct Probe<'a> {
    stage: &'a Stage,
    watch: Watch,
    /// The one that protects a target.
    finalizer: &'a str,
}

impl<'a> Probe<'a> {
    pub fn new(stage: &'a Stage, targets: Kind, finalizer: &'a str) -> Result<Self> {
        Ok(Self { stage, watch: stage.api.watch(targets, "")?, finalizer })
    }

    /// When each of these first had an event that is `wanted`. Other events are passed over.
    fn sightings(
        &self,
        keys: impl IntoIterator<Item = Key>,
        wanted: impl Fn(&Event) -> bool,
    ) -> Result<HashMap<Key, Instant>> {
        let (mut awaited, mut seen) = (keys.into_iter().collect::<HashSet<_>>(), HashMap::new());
        while !awaited.is_empty() {
            let event = self.watch.next(PATIENCE)?;
            let event =
                event.with_context(|| format!("{} targets never changed as awaited", awaited.len()))?;
            if let Some(key) = wanted(&event).then(|| awaited.take(&Key::of(&event.object))).flatten() {
                seen.insert(key, event.at);
            }
        }
        Ok(seen)
    }

    /// How long after `start` the last of these was `wanted`. None may have been before.
    fn until_all(
        &self,
        start: Instant,
        keys: impl IntoIterator<Item = Key>,
        wanted: impl Fn(&Event) -> bool,
    ) -> Result<Duration> {
        self.sightings(keys, wanted)?.into_iter().try_fold(Duration::ZERO, |longest, (key, at)| {
            let took =
                at.checked_duration_since(start).with_context(|| format!("{key} changed too early"))?;
            Ok(longest.max(took))
        })
    }

    fn is_protected(&self, event: &Event) -> bool {
        finalizers(&event.object).contains(&self.finalizer)
    }

    pub fn all_protected(&self, start: Instant, keys: impl IntoIterator<Item = Key>) -> Result<Duration> {
        self.until_all(start, keys, |event| self.is_protected(event))
    }

    pub fn all_gone(&self, start: Instant, keys: impl IntoIterator<Item = Key>) -> Result<Duration> {
        self.until_all(start, keys, |event| event.change == "DELETED")
    }

    /// Creates each referrer, and returns when that was answered and how much later its target was protected.
    ///
    /// It does not wait for one before it creates the next, so a stall counts as often as users would meet it.
    pub fn timed_protects<'p>(
        &self,
        pairs: impl IntoIterator<Item = &'p Pair>,
    ) -> Result<Vec<(Instant, Duration)>> {
        let mut created = Vec::new();
        for pair in pairs {
            self.stage.api.create(&pair.referrer)?;
            created.push((pair.target_key(), Instant::now()));
            pause(10..30);
        }
        let protected =
            self.sightings(created.iter().map(|(key, _)| key.clone()), |it| self.is_protected(it))?;
        Ok(created.iter().map(|(key, at)| (*at, protected[key].duration_since(*at))).collect())
    }

    pub fn protects<'p>(&self, pairs: impl IntoIterator<Item = &'p Pair>) -> Result<Samples> {
        Samples::new(self.timed_protects(pairs)?.into_iter().map(|(_, took)| took).collect())
    }

    /// One pair at a time, from sending the referrer's DELETE until the target's ending.
    pub fn releases(&self, pairs: &[Pair], ending: Ending) -> Result<Samples> {
        let release = |pair: &Pair| {
            let target = pair.target_key();
            if let Ending::Gone = ending {
                ensure!(is_terminating(&self.stage.api.delete(&target)?), "{target} was not held");
            }
            pause(50..150);
            let start = Instant::now();
            self.stage.api.delete(&Key::of(&pair.referrer))?;
            match ending {
                Ending::Gone => self.all_gone(start, [target]),
                Ending::Unmarked => self.until_all(start, [target], |it| finalizers(&it.object).is_empty()),
            }
        };
        Samples::new(pairs.iter().map(release).collect::<Result<_>>()?)
    }

    /// Deletes the targets, and waits until nothing more is being written about them.
    pub fn hold(&self, pairs: &[Pair]) -> Result<()> {
        self.stage.delete_all(pairs.iter().map(Pair::target_key))?;
        // refguard notes on a target what it waits for once that has lasted for two seconds.
        while let Some(event) = self.watch.next(Duration::from_secs(3))? {
            ensure!(event.change != "DELETED", "{} was not held", Key::of(&event.object));
        }
        self.stage.settle()
    }

    /// Deletes all the referrers of held targets at once, and times until the last target is gone.
    pub fn bulk_release(&self, pairs: &[Pair]) -> Result<Duration> {
        let start = Instant::now();
        self.stage.delete_all(pairs.iter().map(|pair| Key::of(&pair.referrer)))?;
        self.all_gone(start, pairs.iter().map(Pair::target_key))
    }
}

/// The length is random, so that samples do not fall into step with the unrelated writes.
pub fn pause(millis: Range<u64>) {
    thread::sleep(Duration::from_millis(fastrand::u64(millis)));
}

/// Ends these watches with 410 Gone. Returns the time from the first new list of Pods until the operator is synced.
pub fn relist(proxy: &Proxy, operator: &Operator, watches: On) -> Result<Range<Instant>> {
    let began = Instant::now();
    let _gone = proxy.inject(watches.so_far(), Fault::Gone);
    within(PATIENCE, "Pods are listed again", || {
        let lists = proxy.requests(&On::list("pods"));
        let first = lists.iter().find(|list| list.at > began).context("there is no list yet")?;
        ensure!(operator.get("/readyz")?.0 == 200, "it is still listing");
        Ok(first.at..Instant::now())
    })
}
