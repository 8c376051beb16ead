//! `report.html`: one file, without scripts or anything to fetch.

mod chart;
mod sections;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::sections::Section;
use crate::results::Results;

/// Longer tables start folded.
const SHORT_TABLE: usize = 30;

pub fn render(results: &Results, earlier: Option<&Results>) -> String {
    let before = sections::all(earlier.unwrap_or(&Results::default()));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Benchmark of " (results.device) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "Benchmark of " (results.device) }
                p.faint {
                    (results.started)
                    @if let Some(earlier) = earlier { ", beside " (earlier.device) " at " (earlier.started) }
                }
                (verdict(results))
                @for (own, old) in sections::all(results).iter().zip(&before) {
                    @if !own.bars.is_empty() || !old.bars.is_empty() { (section(own, old)) }
                }
                h2 { "Hardware, software and configuration" }
                (facts(results, earlier))
                h2 { "Departures from the RFCs" }
                ul { @for departure in &results.departures { li { (departure) } } }
            }
        }
    };
    page.into_string()
}

fn verdict(Results { failures, proofs, is_complete, .. }: &Results) -> Markup {
    html! {
        div.verdict.bad[!failures.is_empty() || !is_complete] {
            @if !is_complete { p { b { "The run did not finish." } } }
            @if !failures.is_empty() {
                p { b { "The device failed, so its figures count for nothing." } }
                ul { @for failure in failures { li { (failure) } } }
            } @else if *is_complete {
                p { b { "The device forwarded and blocked what it should." } " A figure marked ≥ was limited by the tester." }
            }
            details { summary { "What was proven first" } ul { @for proof in proofs { li { (proof) } } } }
        }
    }
}

fn section(own: &Section, old: &Section) -> Markup {
    html! {
        h2 { (own.title) }
        p.faint { (own.about) }
        (chart::draw(own.title, own.unit, &own.bars, &old.bars))
        (table("Figures", own, own.rows.len() <= SHORT_TABLE))
        (table("Figures of the earlier run", old, false))
    }
}

/// A column without any figure is left out.
fn table(name: &str, Section { headings, rows, .. }: &Section, is_open: bool) -> Markup {
    let columns =
        Vec::from_iter((0..headings.len()).filter(|&at| rows.iter().any(|row| row[at] != "–")));
    html! {
        @if !rows.is_empty() {
            details.wide open[is_open] {
                summary { (name) }
                table {
                    tr { @for &at in &columns { th { (headings[at]) } } }
                    @for row in rows { tr { @for &at in &columns { td { (row[at]) } } } }
                }
            }
        }
    }
}

fn facts(results: &Results, earlier: Option<&Results>) -> Markup {
    let before = |name| Some(&earlier?.facts.iter().find(|[it, _]| it == name)?[1]);
    html! {
        table.facts {
            @for [name, value] in &results.facts {
                tr {
                    td.faint { (name) }
                    td {
                        (value)
                        @if let Some(old) = before(name).filter(|old| *old != value) {
                            br; span.faint { "Earlier: " (old) }
                        }
                    }
                }
            }
        }
    }
}
