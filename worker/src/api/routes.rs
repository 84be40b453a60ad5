//! The table of routes, and matching a path against it.

use axum::{http::Method, response::Response};
use futures::future::BoxFuture;
use percent_encoding::percent_decode_str;

use super::{about, body, call::Call, lists, refusal::Refusal};

/// The values of a path's `{placeholders}`, by name.
pub type PathValues = Vec<(&'static str, String)>;

pub struct Route {
    pub method: Method,
    pub template: &'static str,
    pub handler: fn(&Call) -> BoxFuture<'_, Result<Response, Refusal>>,
}

macro_rules! route {
    ($method:ident $template:literal => $handler:path) => {
        Route { method: Method::$method, template: $template, handler: |call| Box::pin($handler(call)) }
    };
}

/// The first that matches wins.
pub static ROUTES: &[Route] = &[
    route!(GET "/api" => about::root),
    route!(GET "/api/messages" => lists::messages),
    route!(GET "/api/messages/search" => lists::search),
    route!(GET "/api/messages/search/{keyword}" => lists::search),
    route!(GET "/api/messages/{id}/body" => body::body),
    route!(GET "/api/messages2" => lists::messages2),
    route!(GET "/api/endpoints/{endpoint}/messages" => lists::messages),
    route!(GET "/api/endpoints/{endpoint}/messages/search" => lists::search),
    route!(GET "/api/endpoints/{endpoint}/messages/search/{keyword}" => lists::search),
    route!(GET "/api/conversations/{conversationId}" => lists::conversation),
    route!(GET "/api/configuration" => about::configuration),
    route!(GET "/api/instance-info" => about::configuration),
];

pub fn find(method: &Method, path: &str) -> Result<(&'static Route, PathValues), Refusal> {
    let mut allowed = Vec::new();
    for route in ROUTES {
        match values(route.template, path) {
            Some(values) if route.method == method => return Ok((route, values)),
            Some(_) => allowed.push(route.method.as_str()),
            None => {}
        }
    }
    Err(if allowed.is_empty() { Refusal::NoSuchRoute } else { Refusal::WrongMethod(allowed.join(", ")) })
}

/// Decoding comes after splitting, so that `%2F` is part of a value.
fn values(template: &'static str, path: &str) -> Option<PathValues> {
    let mut segments = path.split('/').filter(|segment| !segment.is_empty());
    let mut values = Vec::new();
    for expected in template.split('/').skip(1) {
        let segment = percent_decode_str(segments.next()?).decode_utf8_lossy();
        match expected.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
            Some(name) => values.push((name, segment.into_owned())),
            None if expected.eq_ignore_ascii_case(&segment) => {}
            None => return None,
        }
    }
    segments.next().is_none().then_some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_stray_slashes_are_ignored_and_values_are_decoded() {
        let (route, values) = find(&Method::GET, "/API//Messages/a%2Fb%20C/body/").unwrap();
        assert_eq!((route.template, values), ("/api/messages/{id}/body", vec![("id", "a/b C".to_owned())]));
    }

    #[test]
    fn an_unknown_path_differs_from_a_wrong_method() {
        assert!(matches!(find(&Method::GET, "/api/messages/x"), Err(Refusal::NoSuchRoute)));
        assert!(matches!(find(&Method::PUT, "/api/messages"), Err(Refusal::WrongMethod(allowed)) if allowed == "GET"));
    }
}
