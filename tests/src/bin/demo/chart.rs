//! Draws the scaling table as an SVG image.

use crate::scaling::Row;

const WIDTH: f64 = 760.0;
const LEFT: f64 = 150.0;
const RIGHT: f64 = WIDTH - 15.0;
const TOP: f64 = 40.0;
const PANEL: f64 = 60.0;
const GAP: f64 = 22.0;
const BOTTOM: f64 = TOP + 3.0 * (PANEL + GAP) - GAP;

type Measure = fn(&Row) -> f64;
const PANELS: [(&str, &str, Measure); 3] = [
    ("Queued", "#c2410c", |row| row.reading.queued as f64),
    ("Stored a second", "#15803d", |row| row.rate),
    ("Pods", "#1d4ed8", |row| row.reading.desired as f64),
];

pub fn draw(rows: &[Row]) -> String {
    let end = rows.last().map_or(1.0, |row| row.second);
    let x = |second: f64| LEFT + (RIGHT - LEFT) * second / end;
    let mut parts = vec![r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned()];

    for phase in rows.chunk_by(|one, next| one.phase == next.phase) {
        let left = x(phase[0].second);
        parts.push(format!(r##"<path d="M{left:.0} 10V{BOTTOM}" stroke="#bbb" stroke-dasharray="3"/>"##));
        parts.push(text(left + 5.0, 22.0, "start", phase[0].phase));
        parts.push(text(left, BOTTOM + 18.0, "middle", &format!("{:.0} s", phase[0].second)));
    }
    parts.push(text(RIGHT, BOTTOM + 18.0, "end", &format!("{end:.0} s")));

    for (number, (name, colour, measure)) in (0..).zip(PANELS) {
        let floor = TOP + PANEL + f64::from(number) * (PANEL + GAP);
        let highest = rows.iter().map(measure).fold(1.0, f64::max);
        let steps =
            rows.iter().map(|row| format!("H{:.0}V{:.0}", x(row.second), floor - PANEL * measure(row) / highest));
        let steps: String = steps.collect();
        parts.push(format!(
            r#"<path d="M{LEFT} {floor}{steps}V{floor}z" fill="{colour}" fill-opacity=".2" stroke="{colour}"/>"#
        ));
        parts.push(text(10.0, floor - PANEL / 2.0 + 4.0, "start", name));
        parts.push(text(LEFT - 6.0, floor - PANEL + 8.0, "end", &format!("{highest:.0}")));
        parts.push(text(LEFT - 6.0, floor, "end", "0"));
    }
    let size = format!(r#"width="{WIDTH}" height="{}" font-family="sans-serif" font-size="13""#, BOTTOM + 28.0);
    format!("<svg xmlns=\"http://www.w3.org/2000/svg\" {size}>\n{}\n</svg>\n", parts.join("\n"))
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}">{words}</text>"#)
}
