//! Tokens, roles and TLS.

use auditorium_tests::{
    Message, Rig, Worker, certificates, issuer::Issuer, process::scratch, servers::LOOPBACK, until,
    worker::ALLOW_ERASURE,
};
use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use reqwest::Method;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};

use crate::http::{header, request};

async fn guarded(more: &[(&str, &str)]) -> (Rig, Issuer, Worker) {
    let issuer = Issuer::start_on(LOOPBACK).await;
    let rig = Rig::new().await.with(&[
        ("SERVICECONTROL_AUDIT_AUTHENTICATION_ENABLED", "True"),
        ("SERVICECONTROL_AUDIT_AUTHENTICATION_AUTHORITY", &format!("{}/", issuer.url)),
        ("SERVICECONTROL_AUDIT_AUTHENTICATION_AUDIENCE", "audit"),
        ("SERVICECONTROL_AUDIT_AUTHENTICATION_REQUIREHTTPSMETADATA", "false"),
    ]);
    let worker = rig.worker(more).await;
    (rig, issuer, worker)
}

async fn with(token: &str, worker: &Worker, method: Method, path: &str) -> reqwest::Response {
    request(worker, method, path, &[("authorization", &format!("Bearer {token}"))]).await
}

#[tokio::test]
async fn s5_lists_and_bodies_need_a_valid_token_and_probes_do_not() {
    let (rig, issuer, worker) = guarded(&[]).await;
    rig.queue.publish([Message::good("m")]).await;
    let (valid, expired) = (issuer.token(json!({})), issuer.token(json!({"exp": 1_000_000})));
    let list = async || with(&valid, &worker, Method::GET, "/messages").await.json::<Value>().await.unwrap();
    until("the message", async || list().await != json!([])).await;

    for path in ["/messages", list().await[0]["body_url"].as_str().unwrap()] {
        assert_eq!(worker.api.call(Method::GET, path).await.1["error"], "unauthorized");
        let late = with(&expired, &worker, Method::GET, path).await;
        assert_eq!((late.status().as_u16(), header(&late, "x-token-expired")), (401, "true".into()));
        assert_eq!(with(&valid, &worker, Method::GET, path).await.status(), 200);
    }
    for path in ["", "/configuration", "/endpoints/Packing/audit-count"] {
        assert_eq!(worker.api.get(path).await.status(), 200);
    }
    let preflight = [("origin", "https://pulse.example"), ("access-control-request-method", "GET")];
    assert_eq!(request(&worker, Method::OPTIONS, "/messages", &preflight).await.status(), 204);
    assert_eq!(worker.probe("/healthz").await.unwrap().0, 200);
    assert!(!worker.log().contains(&valid));
}

#[tokio::test]
async fn each_fault_of_a_token_is_refused() {
    let (_rig, issuer, worker) = guarded(&[]).await;
    let now = jsonwebtoken::get_current_timestamp();
    let valid = issuer.token(json!({"exp": now - 100, "aud": ["other", "audit"]}));
    assert_eq!(with(&valid, &worker, Method::GET, "/messages").await.status(), 200);

    let claims = valid.split('.').nth(1).unwrap();
    let faults = [
        json!({"aud": "other"}),
        json!({"aud": null}),
        json!({"iss": "other"}),
        json!({"iss": null}),
        json!({"exp": null}),
        json!({"nbf": now + 1000}),
    ];
    let unsigned = format!("eyJhbGciOiJub25lIn0.{claims}.");
    let altered = valid.replace(claims, issuer.token(json!({"sub": "other"})).split('.').nth(1).unwrap());
    let foreign = Issuer::start_on(LOOPBACK).await.token(json!({"iss": issuer.url}));
    for token in
        faults.map(|changes| issuer.token(changes)).into_iter().chain([unsigned, altered, foreign, "junk".into()])
    {
        assert_eq!(with(&token, &worker, Method::GET, "/messages").await.status(), 401, "{token}");
    }
}

#[tokio::test]
async fn a_new_key_is_fetched_and_the_withdrawn_one_stops_working() {
    let (_rig, issuer, worker) = guarded(&[]).await;
    let status = async |token: &str| with(token, &worker, Method::GET, "/messages").await.status();
    let old = issuer.token(json!({}));
    assert_eq!(status(&old).await, 200);
    issuer.rotate();
    let new = issuer.token(json!({}));
    until("the new key to count", async || status(&new).await == 200).await;
    assert_eq!(status(&old).await, 401);
    drop(issuer);
    assert_eq!(status(&new).await, 200);
}

#[tokio::test]
async fn reading_needs_a_role_and_changing_a_writing_one() {
    let settings =
        [("AUTHENTICATION_ROLEBASEDAUTHORIZATIONENABLED", "true"), ("AUTHENTICATION_ROLESCLAIM", "realm.roles")];
    let (_rig, issuer, worker) = guarded(&settings).await;
    let requests = [
        (Method::GET, "/my/routes"),
        (Method::GET, "/failed-imports"),
        (Method::POST, "/failed-imports/retry"),
        (Method::DELETE, "/failed-imports?older_than=1d"),
    ];
    for (claims, expected) in [
        (json!({"realm": {"roles": ["guest"]}}), [200, 403, 403, 403]),
        (json!({"realm": {"roles": "Reader"}}), [200, 200, 403, 403]),
        (json!({"realm": {"roles": ["writer"]}}), [200; 4]),
        (json!({"realm": {"roles": ["admin"]}, "sub": null}), [401; 4]),
    ] {
        let token = issuer.token(claims);
        for ((method, path), status) in requests.clone().into_iter().zip(expected) {
            assert_eq!(with(&token, &worker, method, path).await.status(), status, "{path}");
        }
    }
    let reader = issuer.token(json!({"realm": {"roles": "reader"}}));
    let mine: Value = with(&reader, &worker, Method::GET, "/my/routes").await.json().await.unwrap();
    assert_eq!(mine["roles"], json!(["reader"]));
    assert!(mine["routes"].as_array().unwrap().iter().all(|route| route["method"] == "GET"));
    assert_eq!(worker.events("authorization")[1]["allowed"], false);
}

#[tokio::test]
async fn only_an_admin_erases_and_the_record_says_who() {
    let (_rig, issuer, worker) =
        guarded(&[("AUTHENTICATION_ROLEBASEDAUTHORIZATIONENABLED", "true"), ALLOW_ERASURE]).await;
    let post = async |role: &str, path: &str, body: Value| {
        let token = issuer.token(json!({"roles": [role], "sub": "17", "preferred_username": role}));
        worker
            .api
            .http
            .post(format!("{}{path}", worker.api.url))
            .bearer_auth(token)
            .json(&body)
            .send()
            .await
            .unwrap()
            .status()
    };
    for (path, body) in
        [("/erasures", json!({"q": "word", "reason": "why", "expected": 0})), ("/retention/apply", json!({}))]
    {
        assert_eq!([post("writer", path, body.clone()).await, post("admin", path, body).await], [403, 200]);
    }
    let reader = issuer.token(json!({"roles": "reader"}));
    let erasures: Value = with(&reader, &worker, Method::GET, "/erasures").await.json().await.unwrap();
    assert_eq!((erasures.as_array().unwrap().len(), &erasures[0]["by"]), (1, &json!("admin (17)")));
    assert!(!worker.log().contains("anyone who can use the API"));
}

#[tokio::test]
async fn tls_is_served_from_pem_or_pkcs12() {
    let (rig, pem, pfx) = (
        Rig::new().await.with(&[("HTTPS_ENABLED", "true")]),
        &certificates::shared().server,
        scratch("tls").join("api.PFX"),
    );
    let key = PrivateKey::from_der(PrivateKeyDer::from_pem_file(pem).unwrap().secret_der()).unwrap();
    let certificate = Certificate::from_der(&CertificateDer::from_pem_file(pem).unwrap()).unwrap();
    let mut store = KeyStore::new();
    store.add_entry("api", KeyStoreEntry::PrivateKeyChain(PrivateKeyChain::new("api", key, [certificate])));
    std::fs::write(&pfx, store.writer("sesame").write().unwrap()).unwrap();

    for path in [pem, pfx.to_str().unwrap()] {
        let mut worker =
            rig.worker(&[("HTTPS_CERTIFICATEPATH", path), ("HTTPS_CERTIFICATEPASSWORD", "sesame\n")]).await;
        worker.api.url = worker.api.url.replace("http:", "https:");
        assert_eq!(worker.api.json("").await["configuration"], format!("{}/configuration", worker.api.url));
    }
    let mut locked_out =
        rig.spawn(&[], &[("HTTPS_CERTIFICATEPATH", pfx.to_str().unwrap()), ("HTTPS_CERTIFICATEPASSWORD", "barley")]);
    assert!(!locked_out.exit().await.success());
    assert!(locked_out.log().contains("Https.CertificatePassword") && !locked_out.log().contains("barley"));
}
