//! How well a model does on captures that it has not learned from, beside a guess by port.

use std::collections::BTreeMap;

use ngfwd_apps::model::Model;
use serde::Serialize;

use super::connections::Connection;
use crate::terminal::{self, number};

/// The captures are dealt into this many parts, and each is tested on a model of the others.
const FOLDS: usize = 5;

#[derive(Default, Serialize)]
pub(super) struct Report {
    overall: Row,
    apps: BTreeMap<&'static str, Row>,
}

#[derive(Default, Serialize)]
struct Row {
    connections: u64,
    model: Score,
    by_port: Score,
}

#[derive(Default, Serialize)]
struct Score {
    answers: u64,
    right: u64,
    /// Null without answers.
    precision: Option<f64>,
    recall: Option<f64>,
}

pub(super) fn cross_validate(by_capture: &[Vec<Connection>], confidence: f32) -> Report {
    let mut report = Report::default();
    for fold in 0..FOLDS.min(by_capture.len()) {
        let part = |is_tested| {
            by_capture
                .iter()
                .enumerate()
                .filter(move |(at, _)| (at % FOLDS == fold) == is_tested)
                .flat_map(|it| it.1)
        };
        let model = Model::train(part(false).map(|it| &it.example));
        let mut by_port = BTreeMap::<_, BTreeMap<_, u64>>::new();
        part(false).for_each(|it| {
            *by_port.entry(it.service).or_default().entry(it.example.app).or_default() += 1
        });
        let known = Vec::from_iter(by_port.values().flat_map(|apps| apps.keys().copied()));
        for Connection { example, service } in part(true) {
            let answer = model
                .as_ref()
                .and_then(|it| it.predict(&example.features))
                .filter(|it| it.1 >= confidence);
            let answer = answer.and_then(|(name, _)| known.iter().copied().find(|it| *it == name));
            let guess = by_port
                .get(service)
                .and_then(|apps| apps.iter().max_by_key(|it| it.1))
                .map(|it| *it.0);
            report.note(example.app, [answer, guess]);
        }
    }
    report.apps.values_mut().chain([&mut report.overall]).for_each(Row::finish);
    report
}

impl Report {
    /// The model's answer, and the port's.
    fn note(&mut self, truth: &'static str, answers: [Option<&'static str>; 2]) {
        self.overall.connections += 1;
        self.apps.entry(truth).or_default().connections += 1;
        for (which, answer) in
            answers.into_iter().enumerate().filter_map(|(which, it)| Some((which, it?)))
        {
            for row in [&mut self.overall, self.apps.entry(answer).or_default()] {
                let score = &mut row.scores()[which];
                score.answers += 1;
                score.right += u64::from(answer == truth);
            }
        }
    }

    pub(super) fn as_text(&self) -> String {
        let percent =
            |share: Option<f64>| share.map_or("-".into(), |it| format!("{:.0}%", 100.0 * it));
        let rows = self.apps.iter().chain([(&"(all)", &self.overall)]).map(
            |(name, Row { connections, model, by_port })| {
                let [a, b, c, d] =
                    [model.precision, model.recall, by_port.precision, by_port.recall].map(percent);
                [name.to_string(), number(*connections), a, b, c, d]
            },
        );
        terminal::table(
            ["APP", "CONNECTIONS", "PRECISION", "RECALL", "BY PORT: PRECISION", "RECALL"],
            rows,
        ) + "Each connection was tested on a model that had not seen its capture.\n"
    }
}

impl Row {
    fn scores(&mut self) -> [&mut Score; 2] {
        [&mut self.model, &mut self.by_port]
    }

    fn finish(&mut self) {
        let (connections, share) = (self.connections, |part: u64, whole: u64| {
            (whole > 0).then(|| part as f64 / whole as f64)
        });
        for score in self.scores() {
            (score.precision, score.recall) =
                (share(score.right, score.answers), share(score.right, connections));
        }
    }
}
