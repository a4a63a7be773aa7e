//! `/healthz`, `/readyz` and `/metrics`. The loop answers each itself, so all fail if it is stuck.

use std::time::Duration;

use http::{Response, StatusCode, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};

use super::{Context, Operator};

const PATIENCE: Duration = Duration::from_secs(4);
const PLAIN: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Answer = (StatusCode, &'static str, String);

pub(super) async fn serve(listener: TcpListener, context: Context) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let context = context.clone();
        let service = service_fn(move |request| respond(context.clone(), request.uri().path().to_owned()));
        tokio::spawn(
            http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
        );
    }
}

async fn respond(context: Context, path: String) -> Result<Response<String>, !> {
    let answer = timeout(PATIENCE, context.ask(move |operator| answer(operator, &path))).await.ok().flatten();
    let (status, content_type, body) =
        answer.unwrap_or_else(|| plain(StatusCode::SERVICE_UNAVAILABLE, "the work loop does not answer"));
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    Ok(response)
}

fn answer(operator: &Operator, path: &str) -> Answer {
    match path {
        "/readyz" if !operator.scene().is_synced => {
            plain(StatusCode::SERVICE_UNAVAILABLE, "watches are not synced")
        }
        "/healthz" | "/readyz" => plain(StatusCode::OK, "ok"),
        "/metrics" => (StatusCode::OK, OPEN_METRICS, operator.shared.context.metrics.render(operator)),
        _ => plain(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics"),
    }
}

fn plain(status: StatusCode, text: &str) -> Answer {
    (status, PLAIN, format!("{text}\n"))
}
