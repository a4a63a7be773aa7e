//! The commands reach a cluster by the same settings as kubectl.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use testbed::Port;

use super::*;

fn list_with(world: &World, settings: &[(&str, String)]) -> Output {
    Output::of(world.sandbox().command(refguard()).arg("list").envs(settings.iter().cloned()))
}

/// An HTTP proxy that tunnels each connection to `server`, whatever it asks for.
fn tunnel(server: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let upstream = TcpStream::connect(&server).unwrap();
            for ends in [[&client, &upstream], [&upstream, &client]] {
                let [mut from, mut to] = ends.map(|end| end.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    url
}

#[test]
fn a_missing_kubeconfig_is_passed_over_and_a_broken_one_is_not() {
    let world = World::start();
    let [missing, broken] =
        ["missing", "broken"].map(|name| world.sandbox().path(name).display().to_string());
    fs::write(&broken, "clusters: 7").unwrap();
    let with = |files: String| list_with(&world, &[("KUBECONFIG", files)]);
    let right = world.kubeconfig().display().to_string();
    with(format!("{missing}:{right}")).ok().unwrap();
    assert_mentions(&with(format!("{broken}:{right}")).stderr, &["no usable kubeconfig"]);
    assert_mentions(&with(missing.clone()).stderr, &["there is no kubeconfig; set KUBECONFIG"]);
    // With no port, it fails before it reads a token.
    let in_a_pod = [("KUBECONFIG", missing), ("KUBERNETES_SERVICE_HOST", "127.0.0.1".to_owned())];
    assert_mentions(&list_with(&world, &in_a_pod).stderr, &["the Pod's service account"]);
}

#[test]
fn a_proxy_is_used_unless_the_server_is_exempt() {
    let world = World::start();
    let server = world.kubectl(&["config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"]);
    let proxy = tunnel(server.trim_start_matches("https://").to_owned());
    let nobody_listens = Port::free().unwrap();
    let behind = |name, mut cluster: Value| {
        cluster["server"] = format!("https://{nobody_listens}").into();
        ("KUBECONFIG", world.altered_kubeconfig(name, cluster, json!({})).unwrap().display().to_string())
    };
    list_with(&world, &[behind("named", json!({"proxy-url": proxy}))]).ok().unwrap();
    let no_exemption = ("NO_PROXY", "other.example".to_owned());
    list_with(&world, &[behind("unnamed", json!({})), ("HTTPS_PROXY", proxy), no_exemption]).ok().unwrap();
    let exempt = [("HTTPS_PROXY", format!("http://{nobody_listens}")), ("NO_PROXY", "127.0.0.1".to_owned())];
    list_with(&world, &exempt).ok().unwrap();
}
