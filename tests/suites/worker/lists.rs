//! Paging, sorting and filtering.

use auditorium_tests::{Message, Rig, Worker};

pub const SORTS: [&str; 9] = [
    "time_sent",
    "processed_at",
    "critical_time",
    "processing_time",
    "delivery_time",
    "message_type",
    "status",
    "message_id",
    "id",
];

/// Part of the storage suite. The instance must be empty.
pub async fn lists_are_sorted_paged_and_filtered(rig: &Rig, worker: &Worker) {
    let timed = |id, kind, [sent, started, ended]: [u8; 3]| {
        let at = |second| format!("2031-04-09 08:15:{second:02}:000000 Z");
        let message = Message::good(id).with("EnclosedMessageTypes", kind).with("TimeSent", &at(sent));
        message.with("ProcessingStarted", &at(started)).with("ProcessingEnded", &at(ended))
    };
    rig.queue
        .publish([
            timed("a", "Zebra", [1, 20, 21]),
            timed("B", "mule", [2, 3, 30]).with("ServiceControl.RetryId", "r"),
            timed("c", "Ass", [3, 8, 10]),
            Message::good("system").without("EnclosedMessageTypes").with("ControlMessage", "True").without("TimeSent"),
        ])
        .await;
    worker.api.wait_for(4).await;

    let ids = async |query: &str| worker.api.list(&format!("/messages?{query}")).await.ids().join(" ");
    let ascending = ["a B c", "c a B", "c a B", "a c B", "B c a", "c B a", "c a B", "a B c", "a B c"];
    for (sort, expected) in SORTS.into_iter().zip(ascending) {
        assert_eq!(ids(&format!("sort={sort}&direction=asc")).await, expected, "{sort}");
        assert_eq!(ids(&format!("sort={sort}")).await, expected.chars().rev().collect::<String>(), "{sort}");
    }
    assert_eq!(ids("sort=colour&direction=ASC&Include_System_Messages=TRUE").await, "c B a system");
    assert_eq!([ids("per_page=2&page=0").await, ids("per_page=2&page=2").await], ["c B", "a"]);
    let past_the_end = worker.api.list("/messages/?per_page=2&page=9").await;
    assert_eq!((past_the_end.rows.len(), past_the_end.total), (0, 3));
    let filtered = async |path: &str| worker.api.list(path).await.ids().join(" ");
    assert_eq!(filtered("/endpoints/PACKING/messages").await, "c B a");
    assert_eq!(filtered("/endpoints/Pack/messages").await, "");
    assert_eq!(filtered("/messages2/?endpoint_name=&from=&to=&q=&page_size=2&page=2").await, "c B");
    assert_eq!(filtered("/messages2?page_size=9&from=2031-04-09T08:15:02Z&to=2031-04-09T10:15:03+02:00").await, "c B");
    assert_eq!(filtered("/messages2?page_size=9&to=2031-04-09T08:15:01").await, "a");
    let counted = worker.api.list("/messages2").await;
    assert_eq!((counted.rows.len(), counted.total), (0, 3));
    for query in ["page=two", "per_page=1.5", "include_system_messages=maybe"] {
        assert_eq!(worker.api.get(&format!("/messages?{query}")).await.status(), 400, "{query}");
    }
}
