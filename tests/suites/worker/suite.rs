//! The storage suite: what must hold on every database, under every engine, with bodies in either place.

use auditorium_tests::{Message, Rig, Worker, api::encode, strict};

use crate::{
    lists::{SORTS, lists_are_sorted_paged_and_filtered},
    screens::audit_counts_cover_thirty_days,
};

const CONVERSATION: &str = "0b1c7d52-1f6e-4c0a-9a55-0d3b6f1e2a48";

/// What an engine can find.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Finds {
    Ids,
    Words,
    PartsOfWords,
}

/// Runs with inline bodies, then with Blob bodies on the same database, which must be empty. Returns the second worker.
pub async fn run(rig: &Rig, engine: &str, finds: Finds) -> Worker {
    let settings = |bodies| {
        [("SearchEngine", engine), ("Database_BodyStorageType", bodies), ("Database_BodyWriterBatchTimeout", "20ms")]
    };
    let mut inline = rig.worker(&settings("Database")).await;
    lists_are_sorted_paged_and_filtered(rig, &inline).await;
    s1_what_is_stored_can_be_found(rig, &inline, finds).await;
    rig.queue.publish(plants(0..6)).await;
    inline.api.wait_for(13).await;
    inline.stop().await;

    let worker = rig.worker(&settings("Blob")).await;
    rig.queue.publish(plants(4..12).chain([Message::good("bad").without("ProcessingEndpoint")])).await;
    rig.drained(&[&worker]).await;
    worker.api.wait_for(19).await;
    assert_eq!((rig.count("messages").await, rig.count("failed_imports").await), (19, 1));
    let listed = worker.api.all().await;
    for plant in plants(0..12) {
        assert_eq!(worker.api.body(listed.row(&plant.native_id)).await, Some(plant.body));
    }
    match finds {
        Finds::Ids => assert_refused(&worker, "fern").await,
        _ => words_are_found_in_headers_and_bodies(&worker).await,
    }
    audit_counts_cover_thirty_days(rig, &worker).await;
    rig.queue.publish([Message::saga_update(format!(r#"{{"SagaId":"{CONVERSATION}","Initiator":{{}}}}"#))]).await;
    rig.drained(&[&worker]).await;
    worker.api.strictly(&format!("/sagas/{CONVERSATION}"), strict::SAGA).await;
    assert_eq!(worker.api.json("/failed-imports").await[0]["message_id"], "bad");
    match finds {
        Finds::PartsOfWords => s2_partial_terms_are_found(rig, &worker).await,
        _ => assert_refused(&worker, "fer*").await,
    }
    worker
}

async fn s2_partial_terms_are_found(rig: &Rig, worker: &Worker) {
    let sent = |body, hour| {
        Message::good(&format!("at-{hour}")).with_body(body).with("TimeSent", &format!("2031-04-09T{hour}:00:00Z"))
    };
    let (before, japanese) = (worker.api.total().await, sent("注文が完了しました Ünïcode", 15));
    rig.queue.publish([sent("marigold", 10), sent("juniper", 11), japanese]).await;
    worker.api.wait_for(before + 3).await;
    for text in ["MARIGOLD", "mari*", "*gold", "*rigo*"] {
        assert_eq!(worker.api.search(text).await.ids(), ["at-10"], "{text}");
    }
    for text in ["完了", "üNÏ*"] {
        assert_eq!(worker.api.search(text).await.ids(), ["at-15"], "{text}");
    }
    assert_eq!(worker.api.search("marigold juniper").await.ids(), ["at-11", "at-10"]);
    let narrowed = worker
        .api
        .list("/messages2?page_size=9&q=marigold+juniper&from=2031-04-09T10:30:00Z&to=2031-04-09T11:30:00Z")
        .await;
    assert_eq!((narrowed.ids(), narrowed.total), (vec!["at-11"], 1));
    assert_eq!(worker.api.search("*").await.total, before + 3);
}

/// Every second one has `fern` in its body, and every third in a header.
fn plants(numbers: std::ops::Range<u8>) -> impl Iterator<Item = Message> {
    numbers.map(|number| {
        let name = |is_fern| if is_fern { "Fern" } else { "moss" };
        Message::good(&format!("p{number:02}"))
            .with("Garden.Bed", name(number % 3 == 0))
            .with("TimeSent", &format!("2031-04-09 08:15:{:02}:000000 Z", number / 4))
            .with_body(format!(r#"{{"Plant":"green {} leaf","Price":"$ne.*"}}"#, name(number % 2 == 0)))
    })
}

async fn s1_what_is_stored_can_be_found(rig: &Rig, worker: &Worker, finds: Finds) {
    let talk = [
        ("7e1c7d52-1f6e-4c0a-9a55-0d3b6f1e2a01", "Send", "PlaceOrder"),
        ("order-placed/7", "Publish", "OrderPlaced"),
        ("Reply 3", "Reply", "OrderReceipt"),
    ];
    let message = |(id, intent, kind)| {
        let message = Message::good(id).with("MessageIntent", intent).with("ConversationId", CONVERSATION);
        message.with("EnclosedMessageTypes", &format!("Shop.Sales.{kind}, Shop")).with("ProcessingEndpoint", "Sales")
    };
    rig.queue.publish(talk.map(message)).await;
    worker.api.wait_for(7).await;

    let conversation = worker.api.list(&format!("/conversations/{}", CONVERSATION.to_uppercase())).await;
    assert_eq!(conversation.total, 3);
    for (id, _, kind) in talk {
        conversation.row(id);
        let terms = [format!("\"{id}\""), kind.into(), format!("Shop.Sales.{kind}")];
        for term in terms.iter().take(if finds == Finds::Ids { 1 } else { 3 }).map(|term| encode(term)) {
            for path in [
                format!("/messages/search?q={term}"),
                format!("/messages/search/{term}"),
                format!("/endpoints/sales/messages/search?q={term}"),
                format!("/endpoints/Sales/messages/search/{term}"),
                format!("/messages2?page_size=9&q={term}"),
                format!("/messages2?page_size=9&q={term}&endpoint_name=Sales"),
            ] {
                assert_eq!(worker.api.list(&path).await.ids(), [id], "{path}");
            }
            assert_eq!(worker.api.list(&format!("/endpoints/Packing/messages/search/{term}")).await.total, 0);
        }
    }
    assert_eq!(worker.api.search(CONVERSATION).await.total, 3);
}

async fn words_are_found_in_headers_and_bodies(worker: &Worker) {
    for (text, total) in [
        ("FERN", 8),
        ("fern moss", 12),
        ("\"fern leaf\"", 6),
        ("\"leaf fern\"", 0),
        ("\"moss leaf\" PlaceOrder", 7),
        ("-fern", 8),
        ("ferns", 0),
        ("f.rn", 0),
        ("{\"$gt\": \"\"}", 0),
        ("$ne", 12),
        ("", 0),
    ] {
        assert_eq!(worker.api.search(text).await.total, total, "{text}");
    }
    let ferns = ["p00", "p02", "p03", "p04", "p06", "p08", "p09", "p10"];
    for (sort, direction) in SORTS.into_iter().zip(["asc", "desc"].into_iter().cycle()) {
        let order = format!("sort={sort}&direction={direction}");
        let everything = worker.api.list(&format!("/messages?{order}")).await;
        let mut paged = Vec::new();
        for page in 1..=4 {
            let list = worker.api.list(&format!("/messages/search?q=fern&{order}&per_page=3&page={page}")).await;
            assert_eq!(list.total, ferns.len());
            paged.extend(list.ids().into_iter().map(str::to_owned));
        }
        assert_eq!(paged, everything.ids().into_iter().filter(|id| ferns.contains(id)).collect::<Vec<_>>(), "{order}");
    }
    let late = worker.api.list("/messages2?q=fern&page_size=9&sort=id&from=2031-04-09T08:15:02Z").await;
    assert_eq!((late.ids(), late.total), (vec!["p10", "p09", "p08"], 3));
}

async fn assert_refused(worker: &Worker, text: &str) {
    let response = worker.api.get(&format!("/messages/search/{text}")).await;
    assert_eq!(response.status(), 400);
    assert!(response.text().await.unwrap().contains("unsupported_search"));
}
