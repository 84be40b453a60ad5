//! An export is read back, however another tool has saved it.

use std::io::Write;

use auditorium_tests::{Message, Rig, process::scratch, worker::ALLOW_ERASURE};
use flate2::{Compression, write::GzEncoder};

use super::{everything, hours_ago, run};

async fn import(rig: &Rig, content: &[u8]) -> (bool, serde_json::Value, String) {
    let path = scratch("export").join("audit.jsonl");
    std::fs::write(&path, content).unwrap();
    run(rig, &["--import-file", path.to_str().unwrap()], &[("TransportType", ""), ("ConnectionString", "")]).await
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

#[tokio::test]
async fn an_export_gives_the_same_store_however_it_was_saved_and_a_bad_line_costs_only_itself() {
    let old = Rig::new().await;
    let source = old.worker(&[ALLOW_ERASURE]).await;
    let message = |id: &str| Message::good(id).at(hours_ago(1));
    let messages = [
        message("text").with("Own.Name", "Björk 注文").with_body("Åsa\r\n注文"),
        message("binary").with_body([0, 159, 146, 150]),
        message("system").without("EnclosedMessageTypes").with("ControlMessage", "True"),
        message("no id").without("MessageId"),
        message("no id and no body").without("MessageId").with_body(""),
    ];
    old.queue.publish(&messages).await;
    source.api.wait_for(messages.len()).await;
    let text = source.api.get("/query/export?bodies=true&q=system:*").await.text().await.unwrap();
    let expected = everything(&source).await;

    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [text.trim_end().into(), gzip(windows.as_bytes()), utf16] {
        let rig = Rig::new().await;
        let (has_succeeded, summary, log) = import(&rig, &content).await;
        assert!(has_succeeded && summary["imported"] == 5 && summary["without_body"] == 0, "{log}");
        assert_eq!(everything(&rig.worker(&[]).await).await, expected);
    }

    let (rig, (first, rest)) = (Rig::new().await, text.split_once('\n').unwrap());
    let spoiled =
        [first.as_bytes(), b"\n\n{\"headers\": \"secret\"}\n\xff\xfe\n", rest.as_bytes(), &first.as_bytes()[..40]]
            .concat();
    let (has_succeeded, summary, log) = import(&rig, &spoiled).await;
    assert!(!has_succeeded && summary["imported"] == 5 && !log.contains("secret"), "{log}");
    for named in [
        "line 3 is left out: it is no message",
        "line 4 is left out: it is not JSON",
        "line 9 is left out",
        "3 lines were left out",
    ] {
        assert!(log.contains(named), "{named}: {log}");
    }
    assert_eq!(everything(&rig.worker(&[]).await).await, expected);

    let packed = gzip(text.as_bytes());
    let (has_succeeded, _, log) = import(&rig, &packed[..packed.len() - 30]).await;
    assert!(!has_succeeded && log.contains("only the lines before "), "{log}");

    // Into the store that it came from, it adds nothing: not even what has been erased since.
    source.api.erased(&source.api.erase("id:text", 1).await).await;
    assert!(import(&old, text.as_bytes()).await.0);
    source.api.wait_for(4).await;
}
