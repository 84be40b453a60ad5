//! Keeps the generated parts of the docs in step with the code. `make generate` rewrites them.

use std::{fs, path::Path};

use auditorium_contract::{metric, setting};

const MARKER: &str = "<!-- The rest of this page is generated from worker/contract by `make generate`. -->";

fn assert_current(name: &str, expected: impl FnOnce(&str) -> String) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(name);
    let expected = expected(&fs::read_to_string(&path).unwrap());
    if std::env::var_os("AUDITORIUM_GENERATE").is_some() {
        fs::write(&path, &expected).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == expected, "docs/{name} is out of date: run `make generate`");
}

fn assert_table(name: &str, columns: &str, rows: impl Iterator<Item = [String; 3]>) {
    let rows: String = rows.map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    assert_current(name, |page| {
        format!("{}{MARKER}\n\n| {columns} |\n|---|---|---|\n{rows}", page.split_once(MARKER).unwrap().0)
    });
}

#[test]
fn the_settings_reference_is_current() {
    let rows = setting::ALL.iter().map(|it| [format!("`{}`", it.name), it.default.into(), it.about.trim().into()]);
    assert_table("settings.md", "Setting | Default | Meaning", rows);
}

#[test]
fn the_metrics_reference_is_current() {
    let rows = metric::ALL
        .iter()
        .chain(metric::operator::ALL)
        .map(|it| [format!("`{}`", it.name), it.labels.join(", "), it.help.into()]);
    assert_table("metrics.md", "Metric | Labels | Meaning", rows);
}

#[test]
fn the_openapi_document_is_current() {
    assert_current("openapi.json", |_| format!("{:#}\n", crate::api::openapi::document()));
}
