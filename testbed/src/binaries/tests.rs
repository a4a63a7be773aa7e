//! Fetching from the official releases, played by a server on loopback.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use super::*;

/// Serves `files` by path on loopback, and records what was asked for.
fn release_server(files: HashMap<String, Vec<u8>>) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let asked = Arc::<Mutex<Vec<String>>>::default();
    let record = asked.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let path = head[0].split(' ').nth(1).unwrap();
            record.lock().unwrap().push(path.to_owned());
            let (status, body) = files.get(path).map_or(("404 Not Found", &[][..]), |body| ("200 OK", body));
            stream.write_all(&[format!("HTTP/1.0 {status}\r\n\r\n").as_bytes(), body].concat()).unwrap();
        }
    });
    (url, asked)
}

#[test]
fn official_releases_are_verified_and_fetched_once() {
    let dir = tempfile::tempdir().unwrap();
    let shell = |script| Output::of(Command::new("sh").args(["-c", script]).current_dir(&dir)).ok().unwrap();
    shell("mkdir top; echo real | tee kubectl top/etcd top/helm; tar czf archive top");
    let read = |name| fs::read(dir.path().join(name)).unwrap();
    let (plain, packed) = (&shell("sha256sum kubectl")[..64], &shell("sha256sum archive")[..64]);
    let arch = go_arch();
    let bin = format!("/v1.30.9/bin/linux/{arch}");
    let (etcd, helm) =
        (format!("etcd-v{ETCD}-linux-{arch}.tar.gz"), format!("helm-v{HELM}-linux-{arch}.tar.gz"));
    let (url, asked) = release_server(HashMap::from([
        ("/stable-1.30.txt".into(), "v1.30.9\n".into()),
        (format!("{bin}/kubectl"), read("kubectl")),
        (format!("{bin}/kubectl.sha256"), plain.into()),
        (format!("{bin}/kube-apiserver"), "damaged".into()),
        (format!("{bin}/kube-apiserver.sha256"), plain.into()),
        (format!("/v{ETCD}/{etcd}"), read("archive")),
        (
            format!("/v{ETCD}/SHA256SUMS"),
            format!("{plain}  etcd-v{ETCD}-darwin.zip\n{packed}  {etcd}\n").into(),
        ),
        (format!("/{helm}"), read("archive")),
        (format!("/{helm}.sha256sum"), format!("{packed}  {helm}\n").into()),
    ]));
    let source = Source::Releases { kubernetes: url.clone(), etcd: url.clone(), helm: url };
    let cache = &Cache { dir: dir.path().join("cache"), kubernetes: "1.30".into(), source };

    thread::scope(|scope| {
        for tool in [Tool::Kubectl, Tool::Etcd, Tool::Helm].repeat(3) {
            scope.spawn(move || assert_eq!(fs::read_to_string(cache.get(tool).unwrap()).unwrap(), "real\n"));
        }
    });
    assert_eq!(asked.lock().unwrap().len(), 7, "each file is asked for once");
    for (tool, cause) in
        [(Tool::ApiServer, "checksum"), (Tool::ApiServer, "checksum"), (Tool::ControllerManager, "404")]
    {
        let error = format!("{:#}", cache.get(tool).unwrap_err());
        assert!(error.contains(cause) && error.contains("REFGUARD_KUBE_BIN"), "{error}");
    }
}
