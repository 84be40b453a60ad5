//! OpenTelemetry's standard variables.

use std::{collections::BTreeMap, time::Duration};

use auditorium_contract::{
    setting::OTLP_ENDPOINT_URL,
    value::{self, InvalidValue},
};
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderMap;
use url::Url;

use super::Environment;
use crate::{
    monitor::{Fault, Reason},
    net::tls::TlsFiles,
    otlp::{CollectorSettings, OtlpSettings, Protocol},
};

/// `None` if no export is asked for. Platforms set these variables for every pod, so an error must not stop the worker.
pub(crate) fn read(environment: &Environment, instance_name: &str) -> Result<Option<OtlpSettings>, Fault> {
    let variables = Variables(environment);
    let names_otlp = |text: &str| Ok(text.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")));
    let is_named = variables.read("METRICS_EXPORTER", names_otlp)?;
    if is_named == Some(false) || variables.read("SDK_DISABLED", value::boolean)? == Some(true) {
        return Ok(None);
    }
    let Some((url, protocol)) = variables.endpoint(is_named.is_some())? else { return Ok(None) };
    let file = |name| variables.of_exporter(name, |path| Ok(path.into()));
    let collector = CollectorSettings {
        url,
        protocol,
        headers: variables.of_exporter("HEADERS", headers)?.unwrap_or_default(),
        compresses: variables
            .of_exporter("COMPRESSION", |text| one_of(text, [("gzip", true), ("none", false)]))?
            .unwrap_or(false),
        timeout: variables.of_exporter("TIMEOUT", milliseconds)?.unwrap_or(Duration::from_secs(10)),
        tls: TlsFiles { ca: file("CERTIFICATE")?, certificate: file("CLIENT_CERTIFICATE")?, key: file("CLIENT_KEY")? },
    };
    let deltas = |text: &str| one_of(text, [("cumulative", false), ("delta", true), ("lowmemory", true)]);
    // Without an id of its own, one pod's counts would overwrite another's.
    let id = variables.0.variable("HOSTNAME").map_or_else(|| uuid::Uuid::new_v4().to_string(), Into::into);
    let own = [("service.name", instance_name), ("service.version", crate::VERSION), ("service.instance.id", &id)];
    let mut resource: BTreeMap<String, String> = own.into_iter().map(|(key, text)| (key.into(), text.into())).collect();
    resource.extend(variables.read("RESOURCE_ATTRIBUTES", pairs)?.into_iter().flatten());
    resource.extend(variables.read("SERVICE_NAME", |name| Ok(("service.name".into(), name.into())))?);
    Ok(Some(OtlpSettings {
        collector,
        interval: variables.read("METRIC_EXPORT_INTERVAL", milliseconds)?.unwrap_or(Duration::from_mins(1)),
        sends_deltas: variables.of_exporter("TEMPORALITY_PREFERENCE", deltas)?.unwrap_or(false),
        resource: resource.into_iter().collect(),
    }))
}

struct Variables<'a>(&'a Environment);

impl Variables<'_> {
    /// The error shows no value, as headers and URLs hold keys.
    fn read<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T, InvalidValue>) -> Result<Option<T>, Fault> {
        let name = format!("OTEL_{name}");
        self.0
            .variable(&name)
            .filter(|text| !text.is_empty())
            .map(parse)
            .transpose()
            .map_err(|why| invalid(&name, &why))
    }

    /// The variable for metrics wins over the one for every signal.
    fn of_exporter<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T, InvalidValue>) -> Result<Option<T>, Fault> {
        match self.read(&format!("EXPORTER_OTLP_METRICS_{name}"), &parse)? {
            None => self.read(&format!("EXPORTER_OTLP_{name}"), parse),
            found => Ok(found),
        }
    }

    fn endpoint(&self, is_asked_for: bool) -> Result<Option<(Url, Protocol)>, Fault> {
        let endpoints = ["OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"];
        let is_set = |name: &str| self.0.variable(name).is_some_and(|text| !text.is_empty());
        if !is_asked_for && self.0.text(OTLP_ENDPOINT_URL).is_none() && !endpoints.into_iter().any(is_set) {
            return Ok(None);
        }
        let protocols =
            [("grpc", Protocol::Grpc), ("http/protobuf", Protocol::Protobuf), ("http/json", Protocol::Json)];
        let protocol = self.of_exporter("PROTOCOL", |text| one_of(text, protocols))?;
        let scheme = if self.of_exporter("INSECURE", value::boolean)? == Some(true) { "http" } else { "https" };
        let url = |text: &str| {
            value::http_url(&if text.contains("://") { text.into() } else { format!("{scheme}://{text}") })
        };

        // ServiceControl uses gRPC, and the standard prefers HTTP. Only a base URL gets the path for metrics.
        let own = self.0.text(OTLP_ENDPOINT_URL).map(|text| url(&text)).transpose();
        let (mut url, usual, is_base) = if let Some(url) = own.map_err(|why| invalid(OTLP_ENDPOINT_URL.name, &why))? {
            let is_base = url.path() == "/";
            (url, Protocol::Grpc, is_base)
        } else if let Some(url) = self.read("EXPORTER_OTLP_METRICS_ENDPOINT", url)? {
            (url, Protocol::Protobuf, false)
        } else {
            let local =
                if protocol == Some(Protocol::Grpc) { "http://localhost:4317" } else { "http://localhost:4318" };
            let base = self.read("EXPORTER_OTLP_ENDPOINT", url)?.or(Url::parse(local).ok());
            let Some(url) = base else { return Ok(None) };
            (url, Protocol::Protobuf, true)
        };
        if is_base {
            url.set_path(&format!("{}/v1/metrics", url.path().trim_end_matches('/')));
        }
        let by_port = match url.port() {
            Some(4317) => Protocol::Grpc,
            Some(4318) => Protocol::Protobuf,
            _ => usual,
        };
        Ok(Some((url, protocol.unwrap_or(by_port))))
    }
}

fn invalid(name: &str, why: &InvalidValue) -> Fault {
    Fault::new(Reason::Error, format_args!("no metrics are sent by OTLP, as {name} cannot be read: {why}"))
}

fn one_of<T, const N: usize>(text: &str, choices: [(&str, T); N]) -> Result<T, InvalidValue> {
    let allowed = format!("use one of {}", choices.each_ref().map(|(name, _)| *name).join(", "));
    choices.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, it)| it).ok_or(InvalidValue(allowed))
}

fn milliseconds(text: &str) -> Result<Duration, InvalidValue> {
    let millis = value::count(text).ok().filter(|&millis| millis > 0).ok_or("use a number of milliseconds above 0")?;
    Ok(Duration::from_millis(millis.into()))
}

fn pairs(text: &str) -> Result<Vec<(String, String)>, InvalidValue> {
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = text.split(',').filter(|pair| !pair.trim().is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').map(|(key, value)| (decoded(key), decoded(value))));
    pairs.collect::<Option<_>>().ok_or("write it as key=value,key=value".into())
}

fn headers(text: &str) -> Result<HeaderMap, InvalidValue> {
    let headers = pairs(text)?.into_iter().map(|(name, value)| name.parse().ok().zip(value.parse().ok()));
    headers.collect::<Option<_>>().ok_or("it has a character that a header cannot have".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(variables: &str) -> String {
        let variables = variables.replace("~", "OTEL_EXPORTER_OTLP_");
        match read(&variables.split(' ').filter_map(|pair| pair.split_once('=')).collect(), "audit") {
            Ok(Some(OtlpSettings { collector, .. })) => format!("{:?} {}", collector.protocol, collector.url),
            Ok(None) => "off".into(),
            Err(fault) => fault.message,
        }
    }

    #[test]
    fn the_variables_choose_the_endpoint_and_the_protocol() {
        for (variables, expected) in [
            ("OTEL_SERVICE_NAME=a ~PROTOCOL=http ~ENDPOINT=", "off"),
            ("~ENDPOINT=http://a OTEL_SDK_DISABLED=TRUE", "off"),
            ("~ENDPOINT=http://a OTEL_METRICS_EXPORTER=none", "off"),
            ("OTEL_METRICS_EXPORTER=prometheus,OTLP", "Protobuf http://localhost:4318/v1/metrics"),
            ("~ENDPOINT=http://a/otlp/\n", "Protobuf http://a/otlp/v1/metrics"),
            ("~ENDPOINT=a:4317 ~INSECURE=true", "Grpc http://a:4317/"),
            (
                "~ENDPOINT=http://a ~METRICS_ENDPOINT=http://b/c ~PROTOCOL=grpc ~METRICS_PROTOCOL=http/json",
                "Json http://b/c",
            ),
            ("~ENDPOINT=http://a OtlpEndpointUrl=https://b", "Grpc https://b/"),
            ("~ENDPOINT=http://a ~PROTOCOL=http", "OTEL_EXPORTER_OTLP_PROTOCOL cannot be read: use one of grpc"),
            ("~ENDPOINT=http://a ~HEADERS=secret", "OTEL_EXPORTER_OTLP_HEADERS cannot be read"),
        ] {
            let summary = summary(variables);
            assert!(summary.contains(expected) && !summary.contains("secret"), "{variables}: {summary}");
        }
    }
}
