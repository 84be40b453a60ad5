//! The headers around the answers.

use std::process::Command;

use auditorium_tests::{
    Message, Rig, Worker,
    process::{installed, scratch},
};
use reqwest::{Method, Response};
use serde_json::Value;

pub async fn request(worker: &Worker, method: Method, path: &str, headers: &[(&str, &str)]) -> Response {
    let request = worker.api.http.request(method, format!("{}{path}", worker.api.url));
    headers.iter().fold(request, |request, &(name, value)| request.header(name, value)).send().await.unwrap()
}

pub fn header(response: &Response, name: &str) -> String {
    response.headers().get_all(name).iter().map(|value| value.to_str().unwrap()).collect::<Vec<_>>().join(", ")
}

#[tokio::test]
async fn lists_have_links_and_tags_and_are_compressed() {
    let rig = Rig::new().await;
    let worker = rig.worker(&[]).await;
    rig.queue.publish(Message::many("m", 50)).await;
    worker.api.wait_for(50).await;
    let get = async |path: &str, headers: &[(&str, &str)]| request(&worker, Method::GET, path, headers).await;
    let first = get("/messages?per_page=1&sort=id&direction=asc", &[]).await;
    assert_eq!([header(&first, "link"), header(&first, "cache-control")], ["", "private, max-age=0"]);
    let tags = format!("\"other\", {}", header(&first, "etag"));
    let unchanged = get("/messages?per_page=1&sort=id&direction=asc", &[("if-none-match", &tags)]).await;
    assert_eq!((unchanged.status().as_u16(), header(&unchanged, "total-count")), (304, "50".into()));
    assert_ne!(header(&first, "request-id"), header(&unchanged, "request-id"));

    rig.queue.publish([Message::good("z")]).await;
    worker.api.wait_for(51).await;
    assert_eq!(get("/messages?per_page=1&sort=id&direction=asc", &[("if-none-match", &tags)]).await.status(), 200);
    let link = |page, relation| format!("<messages?per_page=20&note=a%3E%0D%0A&page={page}>; rel=\"{relation}\"");
    let expected = [link(1, "first"), link(1, "prev"), link(3, "last"), link(3, "next")].join(", ");
    assert_eq!(header(&get("/messages?page=2&per_page=20&note=a%3E%0D%0A", &[]).await, "link"), expected);
    assert_eq!(header(&get("/messages?page=3", &[]).await, "link"), "");

    let plain = get("/messages", &[]).await.bytes().await.unwrap();
    for (accepted, encoding) in [("gzip, deflate", "gzip"), ("br", "br")] {
        let packed = get("/messages", &[("accept-encoding", accepted)]).await;
        assert_eq!(header(&packed, "content-encoding"), encoding);
        assert!(packed.bytes().await.unwrap().len() < plain.len() / 4);
    }
    let (unknown, wrong) = (get("/nothing", &[]).await, request(&worker, Method::POST, "/messages", &[]).await);
    assert_eq!((unknown.status().as_u16(), wrong.status().as_u16(), header(&wrong, "allow")), (404, 405, "GET".into()));
    assert!(!header(&unknown, "request-id").is_empty() && header(&unknown, "x-particular-version").is_empty());
}

#[tokio::test]
async fn a_body_cannot_run_as_a_page_or_add_a_header() {
    let rig = Rig::new().await;
    let worker = rig.worker(&[]).await;
    let cases = [("text/html", "text/html"), ("text/html\r\nSet-Cookie: a=b", "application/octet-stream")];
    rig.queue
        .publish(
            cases.map(|(stored, id)| Message::good(id).with("ContentType", stored).with_body("<script>1</script>")),
        )
        .await;
    worker.api.wait_for(2).await;
    for row in worker.api.all().await.rows {
        let response = worker.api.get(row["body_url"].as_str().unwrap()).await;
        assert_eq!(header(&response, "content-type"), row["message_id"]);
        assert!(header(&response, "content-security-policy").starts_with("sandbox;"));
        assert_eq!([header(&response, "x-content-type-options"), header(&response, "set-cookie")], ["nosniff", ""]);
    }
}

#[tokio::test]
async fn any_origin_may_call_unless_some_are_listed() {
    let rig = Rig::new().await;
    let (open, listed) = tokio::join!(
        rig.worker(&[]),
        rig.worker(&[("CORS_ALLOWEDORIGINS", "HTTPS://Pulse.example:443/app; http://b:1")])
    );
    let allowed = async |worker, origin| {
        let response = request(worker, Method::GET, "/messages", &[("origin", origin)]).await;
        assert!(header(&response, "access-control-expose-headers").contains("total-count"));
        ["access-control-allow-origin", "access-control-allow-credentials"].map(|name| header(&response, name))
    };
    assert_eq!(allowed(&open, "https://any.example").await, ["*", ""]);
    assert_eq!(allowed(&listed, "https://pulse.example").await, ["https://pulse.example", "true"]);
    assert_eq!(allowed(&listed, "https://any.example").await[0], "");
}

#[tokio::test]
async fn forwarded_headers_shape_links_redirects_and_hsts() {
    let rig = Rig::new().await;
    let settings = [
        ("HTTPS_REDIRECTHTTPTOHTTPS", "true"),
        ("HTTPS_PORT", "8443"),
        ("HTTPS_ENABLEHSTS", "true"),
        ("HTTPS_HSTSINCLUDESUBDOMAINS", "true"),
    ];
    let worker = rig.worker(&settings).await;
    let through = async |scheme| {
        let headers =
            [("x-forwarded-proto", scheme), ("x-forwarded-host", "outer.example"), ("x-forwarded-prefix", "/audit")];
        request(&worker, Method::GET, "?a=b", &headers).await
    };
    let redirect = through("http").await;
    assert_eq!(
        (redirect.status().as_u16(), header(&redirect, "location")),
        (307, "https://outer.example:8443/audit/api?a=b".into())
    );
    assert_eq!(header(&redirect, "strict-transport-security"), "");
    let root = through("https").await;
    assert_eq!(header(&root, "strict-transport-security"), "max-age=31536000; includeSubDomains");
    assert_eq!(root.json::<Value>().await.unwrap()["configuration"], "https://outer.example/audit/api/configuration");
}

#[tokio::test]
async fn schemathesis_finds_no_answer_that_the_document_does_not_describe() {
    let rig = Rig::new().await;
    let worker = rig.worker(&[]).await;
    rig.queue.publish(auditorium_tests::messages::samples().iter().map(Message::from_json)).await;
    rig.drained(&[&worker]).await;
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance";
    let mut schemathesis = Command::new(installed("schemathesis/bin/schemathesis"));
    schemathesis.args(["run", &format!("{}/openapi.json", worker.api.url), "--checks", checks]);
    schemathesis
        .args(["--seed=1", "--max-examples=15", "--phases=coverage,fuzzing"])
        .env("NO_PROXY", "*")
        .current_dir(scratch("schemathesis"));
    let output = tokio::process::Command::from(schemathesis).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    assert!(worker.metric("http_request_duration_seconds_count", &["/api/messages2", "200"]).await > 0.0);
}
