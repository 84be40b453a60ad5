//! One export request, in any of OTLP's three protocols.

use std::{io::Write, time::Duration};

use flate2::{Compression, write::GzEncoder};
use http_body_util::BodyExt;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use prost::Message;
use reqwest::{RequestBuilder, header::HeaderMap, redirect::Policy};
use url::Url;

use crate::{
    monitor::{Fault, Reason},
    net::{
        root_cause,
        tls::{TlsFiles, Verify},
    },
};

const GRPC_METHOD: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";

pub struct CollectorSettings {
    /// For gRPC, its path does not count.
    pub url: Url,
    pub protocol: Protocol,
    /// They often hold a key.
    pub headers: HeaderMap,
    pub compresses: bool,
    pub timeout: Duration,
    pub tls: TlsFiles,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Grpc,
    Protobuf,
    Json,
}

pub struct Collector {
    settings: CollectorSettings,
    http: reqwest::Client,
}

impl Collector {
    pub fn new(mut settings: CollectorSettings) -> Result<Self, Fault> {
        let unusable = |error: anyhow::Error| Fault::new(Reason::Error, format_args!("cannot use OTLP: {error:#}"));
        let mut tls = settings.tls.client_config(Verify::AuthorityAndName).map_err(unusable)?;
        let mut http = reqwest::Client::builder().timeout(settings.timeout).redirect(Policy::none());
        if settings.protocol == Protocol::Grpc {
            settings.url.set_path(GRPC_METHOD);
            tls.alpn_protocols = vec![b"h2".into()];
            http = http.http2_prior_knowledge();
        }
        let http = http.tls_backend_preconfigured(tls).build().map_err(|error| unusable(error.into()))?;
        Ok(Self { settings, http })
    }

    pub async fn send(&self, metrics: &ExportMetricsServiceRequest) -> Result<(), Fault> {
        let (server, protocol) = (self.settings.url.origin().ascii_serialization(), self.settings.protocol);
        let failed = |reason, why: &str| {
            let advice = "check the OTLP endpoint, OTEL_EXPORTER_OTLP_PROTOCOL and OTEL_EXPORTER_OTLP_HEADERS";
            Fault::new(reason, format_args!("{server} took no metrics by {protocol:?}: {why}; {advice}"))
        };
        let unreachable = |error| failed(Reason::Unreachable, &root_cause(&error));
        let request = self.request(metrics).map_err(|error| Fault::new(Reason::Error, error))?;
        let answer = request.send().await.map_err(unreachable)?;
        let (head, body) = axum::http::Response::from(answer).into_parts();
        let body = body.collect().await.map_err(unreachable)?;
        // gRPC gives its status after the body, unless there is none.
        let grpc_status = body.trailers().unwrap_or(&head.headers).get("grpc-status").and_then(|it| it.to_str().ok());
        match grpc_status {
            _ if !head.status.is_success() => Err(failed(Reason::Rejected, &head.status.to_string())),
            Some("0") => Ok(()),
            _ if protocol != Protocol::Grpc => Ok(()),
            status => Err(failed(Reason::Rejected, &format!("the gRPC status is {:.10}", status.unwrap_or("missing")))),
        }
    }

    fn request(&self, metrics: &ExportMetricsServiceRequest) -> std::io::Result<RequestBuilder> {
        let CollectorSettings { url, protocol, headers, compresses, .. } = &self.settings;
        let (content_type, encoding_header, mut body) = match protocol {
            Protocol::Grpc => ("application/grpc", "grpc-encoding", metrics.encode_to_vec()),
            Protocol::Protobuf => ("application/x-protobuf", "content-encoding", metrics.encode_to_vec()),
            Protocol::Json => ("application/json", "content-encoding", serde_json::to_vec(metrics)?),
        };
        let mut request = self.http.post(url.clone()).headers(headers.clone()).header("content-type", content_type);
        if *compresses {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&body)?;
            (body, request) = (encoder.finish()?, request.header(encoding_header, "gzip"));
        }
        if *protocol == Protocol::Grpc {
            body = [&[u8::from(*compresses)][..], &(body.len() as u32).to_be_bytes(), &body].concat();
            request = request.header("te", "trailers");
        }
        Ok(request.body(body))
    }
}
