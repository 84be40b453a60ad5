//! Tells one import from another, so that the operator does not take the end of an earlier one for the present one's.

use twox_hash::XxHash3_64;
use url::Url;

/// The id of the import with these values of `Import/Url` and `Import/Repeat`.
pub fn id(url: &Url, repeat: &str) -> u64 {
    XxHash3_64::oneshot(format!("{url} {repeat}").as_bytes())
}
