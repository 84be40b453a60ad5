//! The conditions about the stored messages: the cap, the retention, and the import.

use std::time::Duration;

use auditorium_contract::value::show_duration;

use auditorium_crds::AuditInstanceStatus;

use super::informational::ConditionDraft;
use crate::{
    conditions::{CAPPED, IMPORTED, RETENTION_OUTDATED, find},
    scaling::sample::{History, ImportProgress},
};

/// Until a pod has spoken, those of `previous` stay.
pub fn conditions(
    history: Option<History>,
    import_id: Option<u64>,
    previous: &AuditInstanceStatus,
) -> Vec<ConditionDraft> {
    let Some(history) = history.map(|history| history.of_import(import_id)) else {
        return [CAPPED, RETENTION_OUTDATED, IMPORTED]
            .iter()
            .filter_map(|kind| find(previous, kind))
            .map(Into::into)
            .collect();
    };
    let outdated = "The retention has changed, which touches only new messages. Earlier ones keep their expiry, until \
                    POST /api/retention/apply changes it";
    let outdated = ConditionDraft::new(RETENTION_OUTDATED, Some(true), "OnlyNewMessages", outdated);
    let of_retention = history.has_outdated_retention.then_some(outdated);
    let waiting = || ConditionDraft::new(IMPORTED, Some(false), "Importing", "No worker has begun the import yet");
    let of_import = import_id.map(|_| history.import.map_or_else(waiting, imported));
    [history.is_capped.map(capped), of_retention, of_import].into_iter().flatten().collect()
}

fn capped(is_capped: bool) -> ConditionDraft {
    let (reason, message) = match is_capped {
        true => (
            "CapReached",
            "The oldest messages are deleted before their retention has passed, to stay under spec.maxStorageSize",
        ),
        false => ("BelowCap", "The retention, and not spec.maxStorageSize, decides what is kept"),
    };
    ConditionDraft::new(CAPPED, Some(is_capped), reason, message)
}

fn imported(ImportProgress { has_ended, read, total, missing, seconds_left, .. }: ImportProgress) -> ConditionDraft {
    let mut message = format!("{read} of {total} messages have been read");
    if let Some(seconds) = seconds_left {
        message +=
            &format!(", and about {} are left", show_duration(Duration::from_mins(seconds.div_ceil(60).min(1 << 30))));
    }
    if missing > 0 {
        message += &format!(". {missing} messages, bodies or sagas could not be got; the workers' log lists them");
    }
    let reason = match has_ended {
        false => "Importing",
        true if read < total => "Incomplete",
        true => "Complete",
    };
    ConditionDraft::new(IMPORTED, Some(reason == "Complete"), reason, &message)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::scaling::sample::Sample;

    fn shown(import_id: Option<u64>, metrics: &[&str]) -> Vec<String> {
        let least = [
            "messages_stored_total 1",
            "write_duration_seconds_count 1",
            "write_duration_seconds_sum 1",
            "cpu_seconds_total 1",
            "cpu_limit_cores 1",
        ];
        let page: String = least.iter().chain(metrics).map(|line| format!("auditorium_{line}\n")).collect();
        let history = Sample::parse("pod", &page, Timestamp::UNIX_EPOCH).unwrap().history;
        conditions(Some(history), import_id, &AuditInstanceStatus::default())
            .iter()
            .map(|it| format!("{} {} {}", it.kind, it.status, it.reason))
            .collect()
    }

    #[test]
    fn each_is_there_only_when_it_applies() {
        assert!(shown(None, &["storage_capped 0", "retention_outdated 0"]).is_empty());
        assert_eq!(shown(None, &["storage_cap_bytes 9"]), ["Capped False BelowCap"]);
        let all = ["storage_cap_bytes 9", "storage_capped 1", "retention_outdated 1"];
        assert_eq!(
            shown(Some(7), &all),
            ["Capped True CapReached", "RetentionOutdated True OnlyNewMessages", "Imported False Importing"]
        );
    }

    #[test]
    fn an_import_is_complete_only_if_it_is_the_present_one_and_has_read_all() {
        let ended = |id, read| {
            let read = format!(r#"import_messages{{part="read"}} {read}"#);
            shown(Some(id), &[r#"import_remaining_seconds{id="7"} 0"#, r#"import_messages{part="total"} 5"#, &read])
        };
        assert_eq!(ended(7, 4), ["Imported False Incomplete"]);
        assert_eq!(ended(7, 5), ["Imported True Complete"]);
        assert_eq!(ended(8, 5), ["Imported False Importing"]);
    }
}
