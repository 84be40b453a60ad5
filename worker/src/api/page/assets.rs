//! The page's files. They are part of the program, so nothing is loaded from another host.

use axum::{http::header, response::IntoResponse};

use crate::api::{answer, call::Call, handlers::Answer, refusal::Refusal};

macro_rules! files {
    ($($content_type:literal: $($name:literal),+;)+) => {
        &[$($(($name, $content_type, include_str!(concat!("assets/", $name)))),+),+]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "text/css; charset=utf-8": "base.css", "search.css", "details.css";
    "text/javascript; charset=utf-8": "theme.js", "page.js", "parts.js", "times.js", "search.js", "completion.js", "chart.js", "tree.js";
    "image/svg+xml": "icon.svg";
};

pub async fn file(call: &Call) -> Answer {
    let found = FILES.iter().find(|(name, ..)| Some(*name) == call.path_value("name"));
    let (_, content_type, text) = *found.ok_or(Refusal::NoSuch("file"))?;
    Ok(([(header::CONTENT_TYPE, content_type)], answer::etag(&[text.as_bytes()]), text).into_response())
}
