//! What surrounds every screen.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::{
    address::{self, Address},
    sign_in,
};
use crate::api::call::Call;

const SECTIONS: [(&str, &str); 4] =
    [("Search", "./"), ("Failed imports", "failed-imports"), ("Erasures", "erasures"), ("Status", "status")];

pub fn screen(call: &Call, title: &str, content: Markup) -> Response {
    let (root, instance) = (address::root(call), &call.api.instance.name);
    part(html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · " (instance) " · Auditorium" }
                @if root != "./" { base href=(root); }
                link rel="icon" href="assets/icon.svg";
                @for name in ["base", "search", "details"] { link rel="stylesheet" href={ "assets/" (name) ".css" }; }
                script src="assets/theme.js" {}
                script type="module" src="assets/page.js" {}
            }
            body {
                header.top {
                    a.brand href="./" { img src="assets/icon.svg" alt=""; "Auditorium" }
                    nav aria-label="Screens" {
                        @for (name, address) in SECTIONS.into_iter().filter(|(name, _)| *name != "Erasures" || call.api.instance.allows_erasure) {
                            a href=(address) aria-current=[(name == title).then_some("page")] { (name) }
                        }
                    }
                    span.instance title="The instance" { (instance) }
                    button #zone type="button" title="Switch between local time and UTC" { "UTC" }
                    button #theme type="button" title="Switch between light and dark" { "Theme" }
                    @if sign_in::is_signed_in(call) {
                        form method="post" action="sign-out" { button { "Sign out" } }
                    }
                }
                main {
                    @if title == "Problem" { h1.hidden { "There is a problem" } }
                    (content)
                }
            }
        }
    })
}

pub fn part(content: Markup) -> Response {
    Html(content.into_string()).into_response()
}

/// The place of a part, which says that it is loading until a script has put the part there.
pub fn place(id: &str, label: &str, source: &Address) -> Markup {
    html! {
        section.part id=(id) aria-label=(label) aria-busy="true" data-source=(source) {
            p.loading { "Loading…" }
            noscript { p { "This needs JavaScript." } }
        }
    }
}
