//! Each example in the manual is accepted by whatever a reader would give it to.

use std::{fs, os::unix::fs::symlink};

use anyhow::{Result, bail};
use regex::Regex;
use testbed::Sandbox;

use super::{Page, Piece, assert_each, pages};
use crate::support::*;

fn blocks(languages: &[&str]) -> Vec<Piece> {
    let wanted = |(language, block): (String, Piece)| languages.contains(&language.as_str()).then_some(block);
    pages().iter().flat_map(Page::blocks).filter_map(wanted).collect()
}

fn spans() -> Vec<Piece> {
    pages().iter().flat_map(Page::spans).collect()
}

/// The arguments of each run of `program`, in a shell block or in a sentence.
fn commands(program: &str) -> Vec<Piece> {
    let run = format!(r"(?m)(?:^|^\$ |\| |&& |kubectl ){program} ([^|>#&\n]+)");
    let run = Regex::new(&run).unwrap();
    let mut commands = Vec::new();
    for Piece { place, text } in blocks(&["sh", "console"]).into_iter().chain(spans()) {
        for found in run.captures_iter(&text.replace("\\\n", "")) {
            commands.push(Piece { place: place.clone(), text: found[1].to_owned() });
        }
    }
    commands
}

/// A policy around some fields of its spec or of a reference. Any other fragment gives nothing.
fn policy_around(fragment: &Value) -> Option<Value> {
    let crd = documents(&read("crds/referencepolicies.yaml")).remove(0);
    let of_spec =
        &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    let of_reference = &of_spec["references"]["items"]["properties"];
    let first = fragment.as_object()?.keys().next()?;
    let mut spec = pods_hold_secrets();
    let part = match (of_spec.get(first), of_reference.get(first)) {
        (Some(_), _) => &mut spec,
        (_, Some(_)) => &mut spec["references"][0],
        _ => return None,
    };
    *part = merged(part.take(), fragment.clone());
    Some(POLICY.named("fragment").with(json!({"spec": spec})))
}

/// What a kustomization installs, from a folder of its own at the top of the repository.
fn kustomized(kustomization: &Value) -> Result<String> {
    let sandbox = Sandbox::new()?;
    symlink(repository("config"), sandbox.path("config"))?;
    fs::create_dir(sandbox.path("overlay"))?;
    fs::write(sandbox.path("overlay/kustomization.yaml"), kustomization.to_string())?;
    kustomize(&sandbox.path("overlay")).ok()
}

/// The objects that one YAML document stands for.
fn objects(world: &World, document: &Value) -> Result<String> {
    if document["kind"] == "Kustomization" {
        kustomized(document)
    } else if document["kind"].is_string() {
        Ok(document.to_string())
    } else if let Some(policy) = policy_around(document) {
        Ok(policy.to_string())
    } else {
        let values = world.sandbox().path("values.json");
        fs::write(&values, document.to_string())?;
        let rendered = chart(&["--values", values.to_str().unwrap()]).ok();
        rendered.context("it is not an object, nor part of a policy, so it was taken for the chart's values")
    }
}

/// The API server must take every field, and `check` every policy, against the cluster's own schemas.
fn accept(world: &World, objects: &str) -> Result<()> {
    let file = world.sandbox().path("example.yaml");
    fs::write(&file, objects)?;
    let file = file.to_str().unwrap();
    let dry_run = ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict"];
    world.try_kubectl(&[&dry_run[..], &["-f", file]].concat())?.ok()?;
    if documents(objects).iter().any(|object| object["kind"] == POLICY.1) {
        let checked = world.cli(&["check", "-f", file]);
        ensure!(checked.code == Some(0) && checked.stderr.is_empty(), "{}{}", checked.stdout, checked.stderr);
    }
    Ok(())
}

#[test]
fn every_yaml_example_and_chart_value_is_accepted() {
    let world = World::start();
    assert_each(&blocks(&["yaml"]), |yaml| {
        let documents: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
        documents.iter().try_for_each(|document| accept(&world, &objects(&world, document)?))
    });

    // Such as `onDelete: Deny` in a sentence.
    let in_policy = |text: &str| policy_around(&serde_saphyr::from_str(text).ok()?);
    let mut fields = spans();
    fields.retain(|span| in_policy(&span.text).is_some());
    fields.sort_by(|left, right| left.text.cmp(&right.text));
    fields.dedup_by(|left, right| left.text == right.text);
    assert_each(&fields, |field| accept(&world, &in_policy(field).unwrap().to_string()));

    let mut installs = commands("helm");
    installs.retain(|command| command.text.contains("--set"));
    assert_each(&installs, |command| {
        let settings = command.split("--set").skip(1).filter_map(|rest| rest.split_whitespace().next());
        let flags: Vec<_> = settings.flat_map(|setting| ["--set", setting.trim_start_matches('=')]).collect();
        accept(&world, &chart(&flags).ok()?)
    });
}

#[test]
fn no_yaml_hides_in_another_kind_of_block() {
    let label = |(language, block): (String, Piece)| Piece { text: language, ..block };
    let languages: Vec<_> = pages().iter().flat_map(Page::blocks).map(label).collect();
    assert_each(&languages, |language| match language {
        "yaml" | "sh" | "console" | "text" => Ok(()),
        _ => bail!("no test reads a block of {language:?}"),
    });
    assert_each(&blocks(&["sh", "console", "text"]), |block| {
        ensure!(!block.contains("<<") && !block.contains("apiVersion:"), "give the YAML a block of its own");
        Ok(())
    });
}

#[test]
fn every_command_and_flag_exists() {
    let sandbox = Sandbox::new().unwrap();
    assert_each(&commands("refguard"), |arguments| {
        // What comes before `--help` is parsed, and nothing is run.
        let mut command = sandbox.command(refguard());
        Output::of(command.args(arguments.split_whitespace()).arg("--help")).ok().map(drop)
    });
}

#[test]
fn the_readme_shows_what_why_really_prints() {
    let world = World::start();
    let _operator = world.operator(&[]);
    world.manifest("workloads");
    world.namespace("shop");
    let secret = world.secret("shop", "db");
    for (kind, name) in [("Deployment", "web"), ("StatefulSet", "orders")] {
        let labels = json!({"app": name});
        let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(&["db"])});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        world.put(&Kind("apps/v1", kind).at("shop", name), spec);
    }
    world.ready(&POLICY.named("workloads"));
    world.hold(&secret);

    let blocks = Page::read(repository("README.md")).blocks();
    let session = blocks.iter().find_map(|(_, block)| block.text.strip_prefix("$ refguard why ")).unwrap();
    let (object, shown) = session.split_once('\n').unwrap();
    let printed = world.cli(&[vec!["why"], object.split(' ').collect()].concat()).ok().unwrap();
    let age = Regex::new(r"for \d+[sm]").unwrap();
    assert_eq!(age.replace(&printed, "for a while"), age.replace(shown, "for a while"));
}
