//! Every name that users have written into manifests, values, settings, clients and dashboards still exists.

use std::{collections::BTreeSet, fs};

use auditorium_contract::trouble::{Component, Reason};
use auditorium_tests::process::test_file;
use serde_json::Value;

fn read(path: &str) -> String {
    fs::read_to_string(test_file("..").join(path)).unwrap()
}

fn fields(schema: &Value, path: &str, names: &mut BTreeSet<String>) {
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        fields(inner, &path, names);
        names.insert(path);
    }
}

/// The cells of the generated table of a page.
fn rows(page: &str) -> impl Iterator<Item = Vec<&str>> {
    let table = page.split_once("<!-- The rest of this page is generated").unwrap().1;
    table.lines().filter_map(|line| line.strip_prefix("| `")).map(|row| row.split(['`', '|']).map(str::trim).collect())
}

/// From the generated references, which other tests keep in step with the code.
fn current() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let crd: Value = serde_yaml::from_str(&read("crds/auditinstances.yaml")).unwrap();
    for version in crd["spec"]["versions"].as_array().unwrap() {
        fields(
            &version["schema"]["openAPIV3Schema"],
            &format!("field {}", version["name"].as_str().unwrap()),
            &mut names,
        );
    }
    for chart in ["auditorium", "audit-instance"] {
        let schema = serde_json::from_str(&read(&format!("charts/{chart}/values.schema.json"))).unwrap();
        fields(&schema, &format!("value {chart}"), &mut names);
    }
    names.extend(rows(&read("docs/settings.md")).map(|cells| format!("setting {}", cells[0])));
    for cells in rows(&read("docs/metrics.md")) {
        names.extend(cells[2].split(", ").map(|label| format!("metric {} {label}", cells[0]).trim().to_owned()));
    }
    names.extend(Component::NAMES.iter().map(|name| format!("trouble component {name}")));
    names.extend(Reason::NAMES.iter().map(|name| format!("trouble reason {name}")));
    let api: Value = serde_json::from_str(&read("docs/openapi.json")).unwrap();
    for (path, methods) in api["paths"].as_object().unwrap() {
        names.extend(methods.as_object().unwrap().keys().map(|method| format!("route {method} {path}")));
    }
    names
}

#[test]
fn no_name_is_taken_away_and_each_new_one_is_listed() {
    let (path, current) = (test_file("data/compatibility/names.txt"), current());
    let mut promised: BTreeSet<_> = fs::read_to_string(&path).unwrap().lines().map(str::to_owned).collect();
    if std::env::var_os("AUDITORIUM_GENERATE").is_some() {
        promised.extend(current.iter().cloned());
        fs::write(&path, promised.iter().map(|name| format!("{name}\n")).collect::<String>()).unwrap();
    }
    let [gone, new] = [&promised - &current, &current - &promised];
    assert!(gone.is_empty(), "users rely on {gone:#?}");
    assert!(new.is_empty(), "run `make generate` to list {new:#?}");
}
