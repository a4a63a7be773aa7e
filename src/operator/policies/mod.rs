//! Follows each ReferencePolicy from apply to Ready, and from delete to gone.
//!
//! ```text
//! watched ─► check ─► drain finalizer ─► guardedKinds ─► (targets are protected) ─► Ready
//! deleted or edited ─► (targets are released) ─► sweep ─► guardedKinds ─► drain finalizer
//! ```

mod check;
mod conditions;
mod store;
mod sweep;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use kube::ResourceExt;

use self::{check::Check, conditions::Readiness, store::Store, sweep::Sweep};
use super::{Admission, Context, Scene, Targets, admission::Denial, mirror::Mirror, retry::Retry};
use crate::{
    api::{Counts, Kind, Mode, Name, OnDelete, ReferencePolicy, Resource, Span, Version},
    cluster::Error,
    compile::Compiled,
    decide::{Census, Findings, Need},
    index::{Health, Policy, Update},
};

const CONCURRENT_CHECKS: usize = 4;
/// How long lists wait for checks that are under way.
const CHECKS_AWAITED: Duration = Duration::from_millis(300);
/// How long the first checks wait for the watches that would tell them of a new kind.
const DEFINITIONS_AWAITED: Duration = Duration::from_secs(1);
const CENSUS_DELAY: Duration = Duration::from_secs(2);

pub(super) enum Message {
    Watched(Box<Update<ReferencePolicy>>),
    Verified(Instant, Result<BTreeMap<Name, Version>, Error>),
    /// For the policy with this name and uid.
    Done(Name, String, Outcome),
}

pub(super) enum Outcome {
    /// For this generation.
    Checked(Option<i64>, Result<Box<Compiled>, Error>),
    Swept(Kind, BTreeSet<Need>, Result<Findings, Error>),
    Stored(Result<Box<ReferencePolicy>, Error>),
}

pub(super) struct Policies {
    mirror: Mirror<ReferencePolicy>,
    /// By the same names as the mirror.
    tracked: BTreeMap<Name, Tracked>,
    started: Instant,
    verify: Retry,
    verified_at: Option<Instant>,
    census_due: Option<Instant>,
    census_took: Duration,
}

#[derive(Default)]
struct Tracked {
    uid: String,
    check: Check,
    sweep: Sweep,
    store: Store,
    readiness: Readiness,
    census: Census,
}

/// Runs a task for one policy.
fn spawn<F>(context: &Context, object: &ReferencePolicy, task: impl FnOnce(Context) -> F)
where
    F: Future<Output = Outcome> + Send + 'static,
{
    let (name, uid) = (object.name_any().into(), object.uid().unwrap_or_default());
    context.spawn(|context| {
        let task = task(context);
        async move { super::Message::Policies(Message::Done(name, uid, task.await)) }
    });
}

fn denies(object: &ReferencePolicy) -> bool {
    object.spec.on_delete == OnDelete::Deny && object.spec.mode == Mode::Enforce && !object.is_deleted()
}

impl Policies {
    pub fn start(context: &Context) -> Self {
        context.mirror(Resource::of::<ReferencePolicy>(), None, |it| {
            super::Message::Policies(Message::Watched(it))
        });
        Self {
            mirror: Mirror::default(),
            tracked: BTreeMap::new(),
            started: Instant::now(),
            verify: Retry::default(),
            verified_at: None,
            census_due: None,
            census_took: Duration::ZERO,
        }
    }

    /// Returns whether a policy has just been found right, and so has its rights.
    pub fn handle(&mut self, scene: &Scene<'_>, targets: &Targets, message: Message) -> bool {
        match message {
            Message::Watched(update) => self.watched(*update),
            Message::Verified(began, listed) => {
                let known =
                    self.mirror.objects.iter().map(|(name, object)| (name.clone(), Version::of(object)));
                if listed.is_ok_and(|listed| listed.into_iter().eq(known)) {
                    self.verified_at = Some(began);
                    self.verify.succeed();
                } else {
                    self.verify.back_off(Duration::from_secs(1));
                }
            }
            Message::Done(name, uid, outcome) => {
                let Some(tracked) = self.tracked.get_mut(&name).filter(|it| it.uid == uid) else {
                    return false;
                };
                match outcome {
                    Outcome::Checked(generation, outcome) => {
                        return tracked.check.finish(generation, outcome);
                    }
                    Outcome::Swept(kind, needs, findings) => {
                        let policy = scene.index.policies().iter().find(|policy| policy.name == name);
                        tracked.sweep.finish(scene, targets, policy, kind, &needs, &findings);
                    }
                    Outcome::Stored(outcome) => {
                        if let Some(object) = tracked.store.finish(&name, outcome) {
                            self.mirror.written(name, object);
                        }
                    }
                }
            }
        }
        false
    }

    fn watched(&mut self, update: Update<ReferencePolicy>) {
        self.mirror.apply(update);
        let objects = &self.mirror.objects;
        self.tracked.retain(|name, it| {
            objects.get(name).is_some_and(|object| object.uid().as_ref() == Some(&it.uid))
        });
        for (name, object) in objects {
            let new = || Tracked { uid: object.uid().unwrap_or_default(), ..Tracked::default() };
            self.tracked.entry(name.clone()).or_insert_with(new);
        }
    }

    fn all(&self) -> impl Iterator<Item = (&ReferencePolicy, &Tracked)> {
        self.mirror.objects.values().zip(self.tracked.values())
    }

    fn all_mut(&mut self) -> impl Iterator<Item = (&ReferencePolicy, &mut Tracked)> {
        self.mirror.objects.values().zip(self.tracked.values_mut())
    }

    /// The policies as the index is to see them.
    pub fn views(&self, admission: &Admission) -> Vec<Policy> {
        let views = self.all().map(|(object, tracked)| {
            let mut policy = tracked.check.view(object);
            tracked.sweep.narrow(object, &mut policy);
            // With the watch down, any of them may have been edited.
            policy.paused |= !self.mirror.is_synced();
            policy.ready &= !denies(object) || matches!(admission.denial(&policy.guarded), Denial::Active);
            policy
        });
        views.collect()
    }

    pub fn tend(&mut self, scene: &Scene<'_>, targets: &Targets, admission: &Admission) {
        self.start_checks(scene);
        let is_census_due = self.census_due.take_if(|due| *due <= scene.now).is_some();
        let (is_watched, mut census_took) = (self.mirror.is_synced(), Duration::ZERO);
        for ((object, tracked), policy) in self.all_mut().zip(scene.index.policies()) {
            let denial = denies(object).then(|| admission.denial(&policy.wanted_kinds()));
            let is_leading = scene.authority.leads && is_watched;
            tracked.sweep.tend(scene, targets, object, policy, &tracked.check);
            let has_changed =
                tracked.readiness.assess(scene, targets, object, policy, &tracked.check, denial);
            if is_census_due || has_changed {
                let began = Instant::now();
                tracked.census = Census::of(scene.index, policy);
                census_took += began.elapsed();
            }
            if is_leading && let Some(status) = conditions::status(scene, targets, object, policy, tracked) {
                tracked.store.tend(scene, object, &status, &tracked.census);
            }
        }
        if is_census_due {
            self.census_took = census_took;
        }
    }

    fn start_checks(&mut self, scene: &Scene<'_>) {
        let mut definitions =
            Resource::definitions().into_iter().filter_map(|resource| scene.index.feed(resource));
        if definitions.any(|feed| feed.health == Health::Listing)
            && scene.now < self.started + DEFINITIONS_AWAITED
        {
            return;
        }
        // One that hangs gives up its place.
        let mut room = CONCURRENT_CHECKS.saturating_sub(self.prompt_checks(scene.now).count());
        for (object, tracked) in self.all_mut() {
            if room > 0 && tracked.check.tend(scene, object) {
                room -= 1;
            }
        }
    }

    fn prompt_checks(&self, now: Instant) -> impl Iterator<Item = &Check> {
        let checks = self.tracked.values().map(|tracked| &tracked.check);
        checks.filter(move |check| check.running_since().is_some_and(|since| now < since + CHECKS_AWAITED))
    }

    /// Whether a policy's first check is about to finish.
    pub fn expects_more(&self, now: Instant) -> bool {
        self.prompt_checks(now).any(|check| !check.has_finished())
    }

    /// Counts follow late, so that their writes come in no burst, and not amid the work that changed them.
    pub fn index_changed(&mut self) {
        self.census_due.get_or_insert_with(|| Instant::now() + CENSUS_DELAY.max(self.census_took * 100));
    }

    /// A call about this kind was refused, so the policies that name it are checked again.
    pub fn suspect(&mut self, kind: Kind) {
        for (_, tracked) in self.all_mut().filter(|(object, _)| object.kinds().any(|named| named == kind)) {
            tracked.check.suspect();
        }
    }

    pub fn redefined(&mut self, group: Option<&str>) {
        let concerns =
            |object: &ReferencePolicy| object.kinds().any(|kind| group.is_none_or(|it| it == kind.group()));
        for (_, tracked) in self.all_mut().filter(|(object, _)| concerns(object)) {
            tracked.check.redefined(group.is_some());
        }
    }

    /// Finds out whether the watch on policies is up to date.
    pub fn verify(&mut self, context: &Context) {
        let began = Instant::now();
        if self.verify.begin(began) {
            context.spawn(|context| async move {
                let need = Need { resource: Resource::of::<ReferencePolicy>(), span: Span::Cluster };
                let listed = context.cluster.listing(&need).await;
                let listed =
                    listed.map(|it| it.objects.into_iter().map(|(key, at)| (key.name.clone(), at)).collect());
                super::Message::Policies(Message::Verified(began, listed))
            });
        }
    }

    pub fn verified_at(&self) -> Option<Instant> {
        self.verified_at
    }

    pub fn are_watched(&self) -> bool {
        self.mirror.is_synced()
    }

    /// They are watched, and the first check of each has ended, well or badly.
    pub fn are_known(&self) -> bool {
        self.are_watched() && self.tracked.values().all(|tracked| tracked.check.has_finished())
    }

    /// Whether a policy of this name exists that enforces, or has yet to clean up after having done so.
    pub fn may_write(&self, name: &str) -> bool {
        let object = self.mirror.objects.get(name);
        object.is_some_and(|it| it.spec.mode == Mode::Enforce || !it.guarded_kinds().is_empty())
    }

    pub fn guarded_resources(&self, under_deny_only: bool) -> BTreeSet<Resource> {
        let chosen = self.all().filter(|(object, _)| !under_deny_only || denies(object));
        chosen.flat_map(|(object, tracked)| tracked.check.view(object).guarded_resources).collect()
    }

    /// Whether it is Ready, and its counts.
    pub fn summary(&self, name: &str) -> (bool, Counts) {
        self.tracked.get(name).map(|it| (it.readiness.is_ready(), it.census.counts)).unwrap_or_default()
    }
}
