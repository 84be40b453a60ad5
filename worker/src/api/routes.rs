//! The table of routes, and matching a path against it.

use axum::http::Method;
use futures::future::BoxFuture;
use percent_encoding::percent_decode_str;

use super::{
    call::Call,
    handlers::{Answer, about, body, endpoints, erasures, failed_imports, lists, query, retention, sagas},
    openapi::Shape,
    querying::export,
    refusal::Refusal,
    security::Access,
};

/// The values of a path's `{placeholders}`, by name.
pub type PathValues = Vec<(&'static str, String)>;

pub struct Route {
    pub method: Method,
    pub template: &'static str,
    pub summary: &'static str,
    pub access: Access,
    pub shape: Shape,
    pub handler: fn(&Call) -> BoxFuture<'_, Answer>,
}

macro_rules! routes {
    ($(#[doc = $summary:literal] $method:ident $template:literal, $access:ident, $shape:ident => $handler:path;)+) => {
        /// The first that matches wins.
        pub static ROUTES: &[Route] = &[$(Route {
            method: Method::$method,
            template: $template,
            summary: $summary.trim_ascii(),
            access: Access::$access,
            shape: Shape::$shape,
            handler: |call| Box::pin($handler(call)),
        }),+];
    };
}
pub(super) use routes;

routes! {
    /// Links to the main routes
    GET "/api", Anonymous, Facts => about::root;
    /// The instance's settings
    GET "/api/configuration", Anonymous, Facts => about::configuration;
    /// The instance's settings
    GET "/api/instance-info", Anonymous, Facts => about::configuration;
    /// The queues that endpoints audit to
    GET "/api/connection", Read, Facts => about::connection;
    /// The caller's roles, and the routes open to them
    GET "/api/my/routes", AnyToken, Facts => about::my_routes;
    /// This API in OpenAPI 3.1
    GET "/api/openapi.json", Anonymous, Facts => about::description;

    /// Messages
    GET "/api/messages", Read, List => lists::messages;
    /// Messages that match a search
    GET "/api/messages/search", Read, Search => lists::search;
    /// Messages that match a search
    GET "/api/messages/search/{keyword}", Read, Page => lists::search;
    /// A message's body, by the key in its `body_url`
    GET "/api/messages/{id}/body", Read, Body => body::body;
    /// The first messages that pass the filters
    GET "/api/messages2", Read, Filtered => lists::messages2;
    /// Messages that an endpoint processed
    GET "/api/endpoints/{endpoint}/messages", Read, List => lists::messages;
    /// Messages that an endpoint processed and that match a search
    GET "/api/endpoints/{endpoint}/messages/search", Read, Search => lists::search;
    /// Messages that an endpoint processed and that match a search
    GET "/api/endpoints/{endpoint}/messages/search/{keyword}", Read, Page => lists::search;
    /// The messages of a conversation
    GET "/api/conversations/{conversationId}", Read, Page => lists::conversation;
    /// A saga's history
    GET "/api/sagas/{id}", Read, Saga => sagas::history;
    /// How many messages an endpoint processed on each of the last 30 days
    GET "/api/endpoints/{endpoint}/audit-count", Anonymous, Counts => endpoints::audit_count;
    /// Always empty; for older primaries
    GET "/api/endpoints/known", Read, Nothing => endpoints::known;

    /// Messages that match a query
    GET "/api/query", Read, Query => query::page;
    /// How many messages match a query in each interval of time
    GET "/api/query/histogram", Read, Histogram => query::histogram;
    /// The most frequent values of a field among the matches of a query
    GET "/api/query/facets", Read, Facets => query::facets;
    /// Every message that matches a query, as a file
    GET "/api/query/export", Read, Export => export::export;

    /// Failed imports, newest first
    GET "/api/failed-imports", Read, FailedImports => failed_imports::list;
    /// Deletes the failed imports above an age
    DELETE "/api/failed-imports", Write, DeletionByAge => failed_imports::delete_old;
    /// Retries every failed import
    POST "/api/failed-imports/retry", Write, Retry => failed_imports::retry_all;
    /// One failed import, with its headers
    GET "/api/failed-imports/{id}", Read, FailedImport => failed_imports::details;
    /// Deletes one failed import
    DELETE "/api/failed-imports/{id}", Write, Deletion => failed_imports::delete_one;
    /// The body of a failed import
    GET "/api/failed-imports/{id}/body", Read, Body => failed_imports::body;
    /// Retries one failed import
    POST "/api/failed-imports/{id}/retry", Write, Retry => failed_imports::retry_one;

    /// How much is stored, where, and how much to expect
    GET "/api/storage", Read, Storage => retention::storage;
    /// Applies today's retention to what is stored, or says how many messages that would delete
    POST "/api/retention/apply", Admin, Application => retention::apply;
    /// Erasures, newest first
    GET "/api/erasures", Read, Erasures => erasures::list;
    /// Erases the messages that match a query, or counts them
    POST "/api/erasures", Admin, NewErasure => erasures::erase;
    /// One erasure
    GET "/api/erasures/{id}", Read, Erasure => erasures::details;
}

impl Route {
    /// Whether it waits for a turn and ends at the deadline.
    pub fn is_query(&self) -> bool {
        !matches!(self.shape, Shape::Facts | Shape::Nothing | Shape::Retry | Shape::Export)
    }

    /// Whether the primary asks it for ServicePulse, and so hides or garbles a refusal.
    pub fn is_asked_by_the_primary(&self) -> bool {
        let own = ["/api/failed-imports", "/api/query", "/api/storage", "/api/retention", "/api/erasures"];
        self.is_query() && !own.iter().any(|own| self.template.starts_with(own))
    }

    /// Only those that erase do, which keeps a query out of the logs of proxies.
    pub fn takes_body(&self) -> bool {
        self.access == Access::Admin && self.method == Method::POST
    }
}

pub fn find(routes: &'static [Route], method: &Method, path: &str) -> Result<(&'static Route, PathValues), Refusal> {
    let (first, values) =
        routes.iter().find_map(|route| Some((route, values(route.template, path)?))).ok_or(Refusal::NoSuchRoute)?;
    let same_path = || routes.iter().filter(|route| route.template == first.template);
    let allowed = || same_path().map(|route| route.method.as_str()).collect::<Vec<_>>().join(", ");
    Ok((same_path().find(|route| route.method == method).ok_or_else(|| Refusal::WrongMethod(allowed()))?, values))
}

/// Decoding comes after splitting, so that `%2F` is part of a value.
fn values(template: &'static str, path: &str) -> Option<PathValues> {
    let mut segments = path.split('/').filter(|segment| !segment.is_empty());
    let mut values = Vec::new();
    for expected in template.split('/').filter(|segment| !segment.is_empty()) {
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
        let (route, values) = find(ROUTES, &Method::GET, "/API//Messages/a%2Fb%20C/body/").unwrap();
        assert_eq!((route.template, values), ("/api/messages/{id}/body", vec![("id", "a/b C".to_owned())]));
    }

    #[test]
    fn an_unknown_path_differs_from_a_wrong_method() {
        assert!(matches!(find(ROUTES, &Method::GET, "/api/messages/x"), Err(Refusal::NoSuchRoute)));
        assert!(
            matches!(find(ROUTES, &Method::PUT, "/api/messages"), Err(Refusal::WrongMethod(allowed)) if allowed == "GET")
        );
    }
}
