//! `undelete`: what it brings back, what it refuses, and that no interruption loses data.

use std::os::unix::fs::PermissionsExt;

use super::*;

const CLAIM: Kind = Kind("v1", "PersistentVolumeClaim");
const SERVICE: Kind = Kind("v1", "Service");
const ENDPOINTS: Kind = Kind("v1", "Endpoints");

fn saved_copies(folder: &std::path::Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files
        .filter(|path| {
            path.extension().is_some_and(|it| it == "json")
                && path.to_string_lossy().contains("/refguard-undelete-")
        })
        .collect()
}

#[track_caller]
fn assert_back(world: &World, key: &Key, password: &str) {
    let object = world.get(key);
    assert!(is_protected(&object) && !is_terminating(&object), "{object}");
    assert_eq!(object["data"]["password"], password);
}

#[test]
fn undelete_brings_an_object_back_unless_that_would_do_harm() {
    let world = World::start();
    world.define(WIDGET);
    world.manifest("admission");
    let _operator = world.operator(&[]);
    let terminal = Terminal::new(world.sandbox());
    world.policy("pods", pods_hold_secrets());
    world.policy("widgets", spec(WIDGET, "spec.uses", WIDGET));

    let (db, pod) = held_secret(&world, "db");
    world.label(&db, "team", Some("shop"));
    let before = world.marked_held(&db);
    terminal.run("undelete secret/db", 1);
    terminal.run("undelete secret/db --dry-run", 0);
    terminal.run("undelete secret/db --yes --save-in absent", 1);
    world.assert_held(&db);
    terminal.answer("undelete secret/db", "y\n", 0);
    assert_back(&world, &db, PASSWORD);
    let after = world.get(&db)["metadata"].take();
    assert_ne!(after["uid"], before["metadata"]["uid"]);
    assert_eq!((&after["labels"], &after["annotations"]), (&json!({"team": "shop"}), &Value::Null));
    let manages_data = |it: &&Value| !it["fieldsV1"]["f:data"].is_null();
    let managers = |metadata: &Value| {
        items(&metadata["managedFields"]).iter().filter(manages_data).cloned().collect::<Vec<_>>()
    };
    assert_eq!(managers(&after), managers(&before["metadata"]));
    terminal.run("undelete secret/db --yes", 1);

    world.hold(&db);
    world.marked_held(&db);
    let rotated = |fields| SECRET.named("db").with(fields).to_string();
    terminal.answer("undelete secret/db --yes -f -", &SECRET.named("other").bare().to_string(), 1);
    terminal.answer("undelete secret/db --yes -f -", &rotated(json!({"data": {"no key": PASSWORD}})), 1);
    terminal.answer("undelete secret/db --yes -f -", &rotated(json!({"dta": {"password": PASSWORD}})), 1);
    let mistyped = json!({"metadata": {"lables": {}}, "stringData": {"pin": 1234}});
    terminal.answer("undelete secret/db --yes -f -", &rotated(mistyped), 1);
    world.assert_held(&db);
    terminal.answer("undelete secret/db --yes -f -", &rotated(json!({"stringData": {"password": "new"}})), 0);
    assert_back(&world, &db, "bmV3");
    assert_eq!(saved_copies(&world.sandbox().path("")), [] as [PathBuf; 0]);
    snapshot!("undelete", terminal);

    refusals(&world, &terminal);
    snapshot!("undelete_refusals", terminal);

    world.hold(&db);
    let tenant = Terminal::of_tenant(&world, &[rule("", "secrets", "get list patch create")]);
    tenant.run("undelete secret/db --yes", 1);
    assert_mentions(&tenant.take(), &["you may not list `configmaps`", "--ignore-unreadable"]);
    tenant.run("undelete secret/db --yes --ignore-unreadable", 0);
    world.delete(&pod);
    world.unprotected(&db);
}

fn refusals(world: &World, terminal: &Terminal<'_>) {
    let refuse = |key: &Key| {
        let uid = world.get(key)["metadata"]["uid"].take();
        terminal
            .run(&format!("undelete {}/{} -n {} --yes", key.kind.to_lowercase(), key.name, key.namespace), 1);
        assert_eq!(world.get(key)["metadata"]["uid"], uid);
    };
    let widget = |name, uses| world.put(&WIDGET.at("default", name), json!({"uses": uses}));

    let shared = secret(world, "default", "shared");
    world.set_finalizers(&shared, &[FOREIGN]);
    refuse(&held_secret(world, "shared").0);

    let (parent, _) = held_secret(world, "parent");
    world.set_owner(&widget("child", json!([])), &parent);
    refuse(&parent);

    let ((orphan, _), owner) = (held_secret(world, "orphan"), widget("owner", json!([])));
    world.set_owner(&orphan, &owner);
    world.delete(&owner);
    refuse(&orphan);

    let pinned = widget("pinned", json!([]));
    widget("pin", json!({"name": "pinned", "uid": world.get(&pinned)["metadata"]["uid"]}));
    world.hold(&pinned);
    refuse(&pinned);

    let chain = [widget("root", json!([])), widget("middle", json!("root"))];
    widget("leaf", json!("middle"));
    chain.iter().for_each(|key| world.hold(key));
    refuse(&chain[1]);
    for key in &chain {
        Output::of(&mut terminal.command(&format!("undelete widget/{} --yes", key.name))).ok().unwrap();
        assert!(!is_terminating(&world.get(key)));
    }

    let doomed = secret(world, world.namespace("doomed"), "db");
    world.pod("doomed", "web", &["db"]);
    world.hold(&doomed);
    world.delete(&NAMESPACE.named("doomed"));
    refuse(&doomed);

    let claim =
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}});
    for object in [CLAIM.at("default", "data").with(claim), SERVICE_ACCOUNT.at("default", "robot").bare()] {
        let key = world.apply(&object);
        world.set_finalizers(&key, &[IN_USE]);
        world.delete(&key);
        refuse(&key);
    }
}

#[test]
fn a_service_with_endpoints_is_refused() {
    let world = World::start();
    world.define(APP);
    let _operator = world.operator(&[]);
    let terminal = Terminal::new(world.sandbox());
    world.policy("services", spec(APP, "spec.services", SERVICE));
    world.put(&APP.at("default", "shop"), json!({"services": ["web", "alias"]}));
    let alias = json!({"type": "ExternalName", "externalName": "db.example"});
    world.hold(&world.put(&SERVICE.at("default", "alias"), alias));
    terminal.run("undelete service/alias --yes", 0);
    terminal.take();

    let web = world.put(&SERVICE.at("default", "web"), json!({"ports": [{"port": 80}]}));
    let endpoints = world.apply(&ENDPOINTS.at("default", "web").bare());
    world.hold(&web);
    terminal.run("undelete service/web --yes", 1);
    assert_mentions(&terminal.take(), &["its endpoints would go with it"]);
    world.assert_held(&web);
    world.set_finalizers(&web, &[]);
    world.gone(&endpoints);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    DryRun,
    Release,
    Create,
}

impl Step {
    fn request(self) -> On {
        match self {
            Self::Release => On::patch("secrets"),
            _ => On::resource("secrets")
                .verb("create")
                .when(move |it| it.query.contains_key("dryRun") == (self == Self::DryRun)),
        }
    }
}

#[test]
fn no_interruption_of_an_undelete_loses_data() {
    let world = World::start();
    let _operator = world.operator(&[]);
    world.policy("pods", pods_hold_secrets());
    let names =
        (0..14).map(|number| format!("stopped-{number}")).chain(["lost", "busy", "edited"].map(String::from));
    names.for_each(|name| drop(held_secret(&world, &name)));
    let begin = |name: &str, step: Step, times, fault| {
        let key = SECRET.at("default", name);
        // Otherwise the label could arrive in mid-course, and add a round.
        world.marked_held(&key);
        let (proxy, folder) = (world.proxy(), world.sandbox().path(name));
        fs::create_dir(&folder).unwrap();
        let rule = proxy.inject(step.request().times(times), fault);
        let mut command = Terminal::new(world.sandbox()).command(&format!("undelete secret/{name} --yes"));
        command.env("KUBECONFIG", proxy.kubeconfig()).current_dir(&folder);
        let process = world.sandbox().spawn("undelete", &mut command).unwrap();
        rule.struck(1).unwrap();
        (key, folder, process, (rule, proxy))
    };

    // Hold stops it before the request takes effect, and Freeze after.
    let stops = itertools::iproduct!(
        [Step::DryRun, Step::Release, Step::Create],
        [Fault::Hold, Fault::Freeze],
        [Some(Signal::KILL), Some(Signal::INT)]
    );
    let failures = [(Step::Create, Fault::Status(403), None), (Step::Release, Fault::Cut, None)];
    for (number, (step, fault, signal)) in stops.chain(failures).enumerate() {
        let (key, folder, process, _fault) = begin(&format!("stopped-{number}"), step, usize::MAX, fault);
        match (step, fault) {
            (Step::Release, Fault::Freeze) => world.gone(&key),
            (Step::Create, Fault::Freeze) => drop(world.until(&key, "is back", |it| !is_terminating(it))),
            _ => {}
        }
        if let Some(signal) = signal {
            process.signal(signal).unwrap();
        }
        assert!(!process.exit().unwrap().success());
        let (copies, log) = (saved_copies(&folder), process.log());
        assert_eq!(copies.len(), usize::from(step != Step::DryRun), "{log}");
        assert!(copies.iter().all(|it| it.metadata().unwrap().permissions().mode() & 0o777 == 0o600));
        assert!(!log.contains(PASSWORD));
        if step != Step::DryRun && signal != Some(Signal::KILL) {
            assert_mentions(log.split_once("error:").unwrap().1, &["kubectl create -f"]);
        }
        match world.api.get(&key).unwrap() {
            None => paste(&world, &log, "create"),
            Some(object) if is_terminating(&object) => {
                Terminal::new(world.sandbox()).run(&format!("undelete secret/{} --yes", key.name), 0);
            }
            Some(_) => {}
        }
        assert_back(&world, &key, PASSWORD);
    }

    // It gets over a lost reply and a passing error by itself.
    for (name, step, fault) in
        [("lost", Step::Release, Fault::Truncate), ("busy", Step::Create, Fault::Status(503))]
    {
        let (key, folder, process, _fault) = begin(name, step, 1, fault);
        assert!(process.exit().unwrap().success() && saved_copies(&folder).is_empty(), "{}", process.log());
        assert_back(&world, &key, PASSWORD);
    }

    // An edit that lands after the copy was made is not lost either.
    let (key, _, process, (rule, _proxy)) = begin("edited", Step::Release, 1, Fault::Hold);
    world.patch(&key, &json!({"data": {"password": "bmV3"}}));
    drop(rule);
    assert!(process.exit().unwrap().success(), "{}", process.log());
    assert_back(&world, &key, "bmV3");
}
