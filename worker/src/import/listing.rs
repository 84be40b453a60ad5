//! Finds every message of the other instance, the latest first, as its oldest expire meanwhile.
//!
//! Where it has time ranges, windows of time are read whole, which rests on no order and no offset. Otherwise, and for
//! whatever the counts then show to be missing, the list of all messages is paged through.

use reqwest::StatusCode;
use twox_hash::XxHash3_64;

use super::{
    Import,
    client::Version,
    progress::{Pass, Progress, Stage},
    row::Row,
};
use crate::{
    message::time::Ticks,
    monitor::{Fault, Reason},
};

const FIRST_WITH_TIME_RANGES: Version = (6, 6);
/// The oldest storage cuts a page at 1,024 rows, and every version builds it in memory.
const PAGE_SIZE: i64 = 500;
/// A page that is shorter than this lacks rows for another reason than its size.
const LEAST_CUT: i64 = 100;
const MOST_PASSES: i64 = 3;
/// Bounds the stored progress. Past it, a row that comes twice is counted twice.
const MOST_TIED: usize = 20_000;

type Parameters = Vec<(&'static str, String)>;

/// Some rows, and how many the list has in all.
struct Page {
    rows: Vec<Row>,
    /// With those that could not be read.
    length: i64,
    total: i64,
}

impl Import {
    /// Takes one step.
    pub(super) async fn copy_messages(&self, progress: &mut Progress, version: Version) -> Result<(), Fault> {
        progress.stage = match progress.stage.clone() {
            Stage::Start => self.start(progress, version).await?,
            Stage::Window { before, span, with_system_messages } => {
                self.copy_window(before, span, with_system_messages, progress).await?
            }
            Stage::Pages(pass) => self.copy_page(pass, progress).await?,
            later => later,
        };
        Ok(())
    }

    async fn start(&self, progress: &mut Progress, version: Version) -> Result<Stage, Fault> {
        (progress.total, progress.page_size) = (self.total().await?, PAGE_SIZE);
        if version < FIRST_WITH_TIME_RANGES {
            return Ok(Stage::Pages(Pass::default()));
        }
        // Only a search lists system messages, and that `*` matches all is not promised.
        let [with, without] = [true, false].map(|with| window(0, Ticks::MAX.count(), with, 0));
        let (with, without) = (self.count("messages2", &with).await?, self.count("messages2", &without).await?);
        let with_system_messages = with >= without;
        progress.needs_pages = !with_system_messages && without < Some(progress.total);
        Ok(Stage::Window { before: Ticks::MAX.count(), span: (Ticks::MAX - Ticks::now()).0, with_system_messages })
    }

    async fn copy_window(
        &self,
        before: i64,
        span: i64,
        with_system_messages: bool,
        progress: &mut Progress,
    ) -> Result<Stage, Fault> {
        let (from, next) = ((before - span).max(0), |before, span: i64| Stage::Window {
            before,
            span: span.max(1),
            with_system_messages,
        });
        let span = before - from;
        let count = self.count("messages2", &window(from, before, with_system_messages, 0)).await?.unwrap_or(0);
        if count > progress.page_size && span > 1 {
            return Ok(next(before, span / (1 + count / progress.page_size).min(16)));
        }
        if count > 0 {
            let page = self.page("messages2", &window(from, before, with_system_messages, count)).await?;
            if span > 1 && page.as_ref().is_none_or(|page| page.length < page.total) {
                progress.page_size = page.map_or(count / 2, |page| page.length.max(LEAST_CUT)).max(1);
                return Ok(next(before, span / 2));
            }
            let rows = page.map(|page| page.rows).unwrap_or_default();
            // Neighbours share their boundary, whose rows the later one has had.
            let is_own =
                |row: &&Row| row.time_sent.is_some_and(|sent| sent.count() < before || before == Ticks::MAX.count());
            let own = rows.iter().filter(is_own).count() as i64;
            self.copy_rows(&rows, progress).await?;
            progress.read += own;
            // What made a page short may have been one odd row.
            progress.page_size = (progress.page_size + progress.page_size / 8 + 1).min(PAGE_SIZE);
        }
        match from {
            // Whatever the counts say, as messages that have expired since they were read hide those that were not.
            0 => {
                progress.page_size = PAGE_SIZE;
                Ok(Stage::Pages(Pass { is_of_untimed: !progress.needs_pages, ..Pass::default() }))
            }
            _ => Ok(next(
                from,
                span.saturating_mul(if count == 0 { 4 } else { (progress.page_size / count).clamp(1, 2) }),
            )),
        }
    }

    async fn copy_page(&self, mut pass: Pass, progress: &mut Progress) -> Result<Stage, Fault> {
        let (size, [sort, direction]) =
            (progress.page_size, if pass.is_of_untimed { ["time_sent", "asc"] } else { ["processed_at", "desc"] });
        let mut parameters = all_messages(size);
        parameters.extend([
            ("page", (pass.pages + 1).to_string()),
            ("sort", sort.into()),
            ("direction", direction.into()),
        ]);
        let page = self.page("messages", &parameters).await?;
        // The offset goes by the size that was asked for, so a page that is cut short would skip rows.
        let smaller = match &page {
            Some(page) => Some(page.length)
                .filter(|&length| (LEAST_CUT..size).contains(&length) && pass.pages * size + length < page.total),
            None => Some(size / 4),
        };
        if let Some(smaller) = smaller.filter(|&smaller| smaller > 0) {
            progress.page_size = smaller;
            return Ok(Stage::Pages(Pass { pages: pass.pages * size / smaller, ..pass }));
        }
        let Page { mut rows, length, total } =
            page.unwrap_or(Page { rows: Vec::new(), length: 0, total: progress.total });
        let listed = rows.len();
        rows.retain(|row| !pass.is_of_untimed || row.time_sent.is_none());
        let (new, stored) = (pass.count(&rows), self.copy_rows(&rows, progress).await?);
        // What is stored only now was missed before.
        progress.read =
            if pass.is_of_untimed { progress.read + new } else { (progress.read + stored).max(pass.distinct) };
        (progress.total, pass.pages) = (total, pass.pages + 1);
        let has_ended = length < size || pass.pages * size >= total || rows.len() < listed;
        if !has_ended && (pass.number == 0 || progress.read < total) {
            return Ok(Stage::Pages(pass));
        }
        if !pass.is_of_untimed {
            // Other boundaries between pages, at which other rows tie.
            progress.page_size = (size * 7 / 8).max(1);
        }
        let next = Pass { number: pass.number + 1, ..Pass::default() };
        self.after_listing(Some(next).filter(|next| next.number < MOST_PASSES), progress).await
    }

    /// Compares the counts. If messages are missing, it goes on with `next`.
    async fn after_listing(&self, next: Option<Pass>, progress: &mut Progress) -> Result<Stage, Fault> {
        progress.total = self.total().await?;
        let short = progress.total - progress.read;
        if short > 0 && next.is_none() {
            progress.note_missing(short, format!("{short} messages that the other instance counts, and does not list"));
        }
        Ok(next.filter(|_| short > 0).map_or(Stage::Sagas, Stage::Pages))
    }

    pub(super) async fn total(&self) -> Result<i64, Fault> {
        let uncounted = || Fault::new(Reason::Protocol, "the other instance refuses to count its messages");
        self.count("messages", &all_messages(1)).await?.ok_or_else(uncounted)
    }

    async fn count(&self, path: &str, parameters: &Parameters) -> Result<Option<i64>, Fault> {
        Ok(self.list(path, parameters).await?.map(|(_, total)| total))
    }

    /// `None` if the request is past a limit of either side.
    async fn list(&self, path: &str, parameters: &Parameters) -> Result<Option<(bytes::Bytes, i64)>, Fault> {
        let answer = self.client.get(&[path], parameters).await?;
        match (answer.status, answer.total_count()) {
            (StatusCode::OK, Some(total)) => Ok(answer.content.map(|content| (content, total))),
            (StatusCode::BAD_REQUEST, _) => Ok(None),
            _ => Err(answer.unexpected(path)),
        }
    }

    /// A row that cannot be read is not counted, and so shows as missing in the end.
    async fn page(&self, path: &str, parameters: &Parameters) -> Result<Option<Page>, Fault> {
        let Some((content, total)) = self.list(path, parameters).await? else { return Ok(None) };
        let no_list =
            |_| Fault::new(Reason::Protocol, format_args!("the other instance answered /api/{path} with no list"));
        let listed: Vec<&serde_json::value::RawValue> = serde_json::from_slice(&content).map_err(no_list)?;
        let read = |row: &&serde_json::value::RawValue| {
            let unreadable =
                |error: &serde_json::Error| tracing::warn!(column = error.column(), "a listed message cannot be read");
            serde_json::from_str(row.get()).inspect_err(unreadable).ok()
        };
        Ok(Some(Page { rows: listed.iter().filter_map(read).collect(), length: listed.len() as i64, total }))
    }
}

impl Pass {
    /// Returns how many of these rows it has not had.
    fn count(&mut self, rows: &[Row]) -> i64 {
        let before = self.distinct;
        for row in rows {
            let time = Some(row.processed_at.filter(|_| !self.is_of_untimed).unwrap_or_default().count());
            if self.last_time.is_none() || time < self.last_time {
                (self.last_time, self.tied) = (time, Vec::new());
            }
            // A later row has been pushed down by a new one, or is one.
            let hash = XxHash3_64::oneshot(format!("{row:?}").as_bytes()).cast_signed();
            if time == self.last_time && !self.tied.contains(&hash) {
                self.distinct += 1;
                self.tied.extend(Some(hash).filter(|_| self.tied.len() < MOST_TIED));
            }
        }
        self.distinct - before
    }
}

fn all_messages(size: i64) -> Parameters {
    vec![("include_system_messages", "true".into()), ("per_page", size.to_string())]
}

/// The first and the last window are open, as a time of sending may be anything.
fn window(from: i64, to: i64, with_system_messages: bool, size: i64) -> Parameters {
    let bounds = [("from", from), ("to", to)].into_iter().filter(|(_, time)| (1..Ticks::MAX.count()).contains(time));
    let bounds = bounds.map(|(name, time)| (name, Ticks::new(time).to_string()));
    bounds.chain(with_system_messages.then(|| ("q", "*".into()))).chain([("page_size", size.to_string())]).collect()
}
