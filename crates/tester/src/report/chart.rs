//! Grouped bars, as SVG.

use maud::{Markup, html};

const WIDTH: f64 = 960.0;
const HEIGHT: f64 = 260.0;
const LEFT: f64 = 84.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = HEIGHT - 24.0;
/// In pairs, and apart even for the colour-blind.
const COLOURS: [&str; 6] = ["#56b4e9", "#0b5fa5", "#f0b440", "#c45500", "#6fcfa8", "#00785a"];

pub(super) struct Bar {
    pub(super) group: String,
    pub(super) series: String,
    pub(super) value: f64,
    pub(super) is_testers: bool,
}

/// Three digits, with an SI prefix if it is large.
pub(super) fn figure(value: f64, unit: &str) -> String {
    let scales = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, prefix) = scales.into_iter().find(|it| value >= it.0 * 0.9995).unwrap_or((1.0, ""));
    let scaled = value / scale;
    let decimals =
        if scaled >= 99.95 || scaled.fract() == 0.0 { 0 } else { 1 + usize::from(scaled < 9.995) };
    match (prefix, unit) {
        ("k", "µs") => format!("{scaled:.decimals$} ms"),
        ("M", "µs") => format!("{scaled:.decimals$} s"),
        _ => format!("{scaled:.decimals$} {prefix}{unit}").trim_end().into(),
    }
}

fn distinct<'a>(all: impl Iterator<Item = &'a String>) -> Vec<&'a String> {
    all.fold(Vec::new(), |mut seen, name| {
        seen.extend(Some(name).filter(|it| !seen.contains(it)));
        seen
    })
}

/// 1, 2 or 5 times a power of ten, of which at most five reach `most`.
fn tick(most: f64) -> f64 {
    let power = 10_f64.powf((most / 5.0).log10().floor());
    [1.0, 2.0, 5.0]
        .map(|it| it * power)
        .into_iter()
        .find(|it| 5.0 * it >= most)
        .unwrap_or(10.0 * power)
}

/// An `earlier` bar is a line across the place of its like.
pub(super) fn draw(title: &str, unit: &str, bars: &[Bar], earlier: &[Bar]) -> Markup {
    let all = || bars.iter().chain(earlier);
    let (groups, series) =
        (distinct(all().map(|it| &it.group)), distinct(all().map(|it| &it.series)));
    let most = all().map(|it| it.value).fold(1.0, f64::max);
    let (step, room) = (tick(most), (WIDTH - LEFT) / groups.len() as f64);
    let (ticks, width) = ((most / step).ceil(), (0.8 * room / series.len() as f64).min(64.0));
    let y = |value: f64| (BOTTOM - (BOTTOM - TOP) * value.max(0.0) / (ticks * step)).round();
    let place = |names: &[&String], name| names.iter().position(|it| *it == name).unwrap_or(0);
    let middle = |group: usize| (LEFT + room * (group as f64 + 0.5)).round();
    let x = |bar: &Bar| {
        let within = series.iter().position(|it| **it == bar.series).unwrap_or(0) as f64
            - series.len() as f64 / 2.0;
        (middle(groups.iter().position(|it| **it == bar.group).unwrap_or(0)) + width * within)
            .round()
    };
    let colour =
        |name| COLOURS[(place(&series, name) + usize::from(series.len() == 1)) % COLOURS.len()];
    let label = |bar: &Bar| format!("{}, {}: {}", bar.group, bar.series, figure(bar.value, unit));
    let inner = (width - 2.0).round();
    html! {
        svg viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) role="img" aria-label=(title) {
            @for value in (0..=ticks as u32).map(|it| f64::from(it) * step) {
                line x1=(LEFT) x2=(WIDTH) y1=(y(value)) y2=(y(value)) stroke="#d9dee5" {}
                text x=(LEFT - 8.0) y=(y(value) + 4.0) text-anchor="end" { (figure(value, unit)) }
            }
            @for (at, group) in groups.iter().enumerate() {
                text x=(middle(at)) y=(HEIGHT - 6.0) text-anchor="middle" { (group) }
            }
            @for bar in bars {
                rect x=(x(bar)) y=(y(bar.value)) width=(inner) height=(BOTTOM - y(bar.value))
                    fill=(colour(&bar.series)) stroke=(colour(&bar.series))
                    fill-opacity=[bar.is_testers.then_some(0.15)] { title { (label(bar)) } }
            }
            @for bar in earlier {
                line x1=(x(bar) - 1.0) x2=(x(bar) + inner + 1.0) y1=(y(bar.value)) y2=(y(bar.value))
                    stroke="#000" stroke-width="3" stroke-dasharray=[bar.is_testers.then_some("3 2")] {
                    title { "Earlier: " (label(bar)) }
                }
            }
        }
        p.legend {
            @for name in &series {
                span { i style=(format!("background:{}", colour(name))) {} (name) }
            }
            @if all().any(|bar| bar.is_testers) {
                span { i style="outline:1px solid #5d6878" {} "hollow or dashed: limited by the tester" }
            }
            @if !earlier.is_empty() {
                span { i style="background:#000;height:3px;vertical-align:middle" {} "the earlier run" }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn figures_have_three_digits() {
        let all = [(0.0, ""), (999.7, "B"), (14_880_952.0, "pps"), (1234.0, "µs"), (0.256, "µs")];
        assert_eq!(
            all.map(|it| super::figure(it.0, it.1)),
            ["0", "1.00 kB", "14.9 Mpps", "1.23 ms", "0.26 µs"]
        );
    }
}
