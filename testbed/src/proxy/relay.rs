//! Moves requests and responses, and applies the faults on the way.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail};
use futures::{StreamExt, channel::mpsc, stream};
use http::{Response, StatusCode, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Bytes, Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use super::{Fault, Request, Shared};

type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        socket.set_nodelay(true).ok();
        let shared = shared.clone();
        // An error from `relay` closes the connection.
        let service = service_fn(move |request| relay(shared.clone(), request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        while connections.try_join_next().is_some() {}
    }
}

async fn relay(shared: Arc<Shared>, incoming: http::Request<Incoming>) -> Result<Response<Body>> {
    let (mut head, body) = incoming.into_parts();
    let body = body.collect().await?.to_bytes();
    let request = shared.record(Request::parse(&head, &body));

    let on_arrival = |fault| matches!(fault, Fault::Status(_) | Fault::Throttle | Fault::Cut | Fault::Hold);
    while let Some(rule) = shared.strike(&request, on_arrival) {
        match rule.fault {
            Fault::Status(code) => {
                let response =
                    Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
                return Ok(response.body(whole(status(code).to_string().into()))?);
            }
            Fault::Throttle => {
                let response = Response::builder().status(429).header(header::RETRY_AFTER, "1");
                return Ok(response.body(whole(status(429).to_string().into()))?);
            }
            Fault::Hold => shared.lifted(&rule).await,
            _ => bail!("cut"),
        }
    }

    head.headers.remove(header::HOST);
    head.headers.remove(header::ACCEPT_ENCODING);
    let response = shared.upstream.client.send(http::Request::from_parts(head, body.into())).await?;
    let (mut head, body) = response.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.remove(header::TRANSFER_ENCODING);
    if request.verb == "watch" && head.status.is_success() {
        return Ok(Response::from_parts(head, watch(shared, request, body)));
    }

    let mut body = body.collect_bytes().await?;
    let on_return = |fault| matches!(fault, Fault::Truncate | Fault::Lag(_) | Fault::Freeze | Fault::Corrupt);
    let rule = shared.strike(&request, on_return);
    // It is no longer open, however long the answer is kept back.
    drop(request);
    if let Some(rule) = rule {
        match rule.fault {
            Fault::Lag(lag) => sleep(lag).await,
            Fault::Freeze => shared.lifted(&rule).await,
            Fault::Corrupt => body = corrupt(&body),
            _ => return Ok(Response::from_parts(head, truncated(&body))),
        }
    }
    Ok(Response::from_parts(head, whole(body)))
}

/// Relays a watch event by event.
fn watch(shared: Arc<Shared>, request: Arc<Request>, upstream: kube::client::Body) -> Body {
    let (to_client, mut frames) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        let (arrived, events) = mpsc::unbounded();
        let send = |line| drop(to_client.send(Ok(Frame::data(line))));
        // Reading goes on while delivery waits, so that lag does not add up.
        let reading = async {
            split(upstream, arrived).await;
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = to_client.closed() => {}
            () = reading => {}
            outcome = deliver(&shared, &request, events, send) => if let Err(error) = outcome {
                to_client.send(Err(error)).ok();
            },
        }
    });
    StreamBody::new(stream::poll_fn(move |context| frames.poll_recv(context))).boxed_unsync()
}

/// A line of a watch, with its time of arrival.
type Arrival = (Instant, Result<Bytes>);

async fn split(mut upstream: kube::client::Body, arrived: mpsc::UnboundedSender<Arrival>) {
    let mut buffer = Vec::new();
    while let Some(frame) = upstream.frame().await {
        match frame {
            Ok(frame) => buffer.extend(frame.into_data().unwrap_or_default()),
            Err(error) => return drop(arrived.unbounded_send((Instant::now(), Err(error.into())))),
        }
        while let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
            arrived.unbounded_send((Instant::now(), Ok(buffer.drain(..=end).collect()))).ok();
        }
    }
}

async fn deliver(
    shared: &Shared,
    request: &Request,
    mut events: mpsc::UnboundedReceiver<Arrival>,
    send: impl Fn(Bytes),
) -> Result<()> {
    let ends_it = |fault| matches!(fault, Fault::Status(_) | Fault::Cut | Fault::Gone);
    let delays_it = |fault| matches!(fault, Fault::Freeze | Fault::Hold | Fault::Lag(_));
    let damages_it = |fault| matches!(fault, Fault::Corrupt | Fault::Lose | Fault::Truncate);
    let mut rules = shared.rules.subscribe();
    let ending = async {
        loop {
            match shared.strike(request, ends_it) {
                Some(rule) => return rule.fault,
                None => rules.changed().await.expect("the sender is borrowed"),
            }
        }
    };
    let passing = async {
        loop {
            let event = events.next().await;
            if let Some(rule) = shared.strike(request, delays_it) {
                match (rule.fault, &event) {
                    (Fault::Lag(lag), Some((at, _))) => sleep_until(*at + lag).await,
                    (Fault::Lag(_), None) => {}
                    _ => shared.lifted(&rule).await,
                }
            }
            let Some((_, line)) = event else { return Ok(()) };
            let line = line?;
            match shared.strike(request, damages_it).map(|rule| rule.fault) {
                None => send(line),
                Some(Fault::Corrupt) => send(corrupt(&line)),
                Some(Fault::Lose) => {}
                Some(_) => {
                    send(line.slice(..line.len() / 2));
                    return Err(cut_after_flush().await);
                }
            }
        }
    };
    tokio::select! {
        biased;
        fault = ending => match fault {
            Fault::Cut => bail!("cut"),
            Fault::Gone => send(format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into()),
            _ => {}
        },
        outcome = passing => outcome?,
    }
    Ok(())
}

fn status(code: u16) -> Value {
    let reason = match code {
        410 => "Expired".to_owned(),
        500 => "InternalError".to_owned(),
        _ => StatusCode::from_u16(code)
            .ok()
            .and_then(|code| code.canonical_reason())
            .unwrap_or("")
            .replace(' ', ""),
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": "injected by the test proxy",
    })
}

/// Still one whole line, and no longer JSON.
fn corrupt(line: &Bytes) -> Bytes {
    [&line[..line.len() / 2], b"\0\n"].concat().into()
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

fn truncated(bytes: &Bytes) -> Body {
    let half = stream::iter([Ok(Frame::data(bytes.slice(..bytes.len() / 2)))]);
    StreamBody::new(half.chain(stream::once(async { Err(cut_after_flush().await) }))).boxed_unsync()
}

/// hyper discards what it has not yet written when a body fails.
async fn cut_after_flush() -> anyhow::Error {
    sleep(Duration::from_millis(10)).await;
    anyhow!("cut")
}
