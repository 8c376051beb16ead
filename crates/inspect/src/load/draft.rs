//! A rule while its keywords are being read.

use std::sync::Arc;

use ngfwd_protocols::Field;

use super::classes::{Class, DEFAULT_PRIORITY};
use super::sources::Bundle;
use super::symbols::Symbols;
use super::syntax::{self, Statement};
use super::{Dialect, Parsed, header, keywords};
use crate::Signature;
use crate::rule::*;

const MAX_STEPS: usize = 256;

/// A buffer as a rule sees it. Steps in equal places form one section.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Place {
    pub(super) source: Source,
    pub(super) transforms: Vec<Transform>,
    /// Tells apart selections of one buffer that do not share a cursor.
    pub(super) instance: usize,
}

impl Place {
    pub(super) const PAYLOAD: Self = Self::of(Source::Payload);

    pub(super) const fn of(source: Source) -> Self {
        Self { source, transforms: Vec::new(), instance: 0 }
    }

    /// Made by [`Draft::require`].
    fn is_required(&self) -> bool {
        self.instance > MAX_STEPS
    }
}

pub(super) struct Draft<'a> {
    pub(super) dialect: Dialect,
    pub(super) symbols: &'a mut Symbols,
    pub(super) bundle: &'a Bundle,

    pub(super) action: Action,
    pub(super) header: Header,
    pub(super) apps: Apps,
    /// Snort 3's `service`.
    pub(super) services: Option<Apps>,
    pub(super) directions: [bool; 2],
    pub(super) raw: Option<RawScope>,
    /// Snort 3's `raw_data` was named.
    pub(super) raw_data: bool,
    pub(super) logs: bool,

    pub(super) gid: u32,
    pub(super) sid: Option<u32>,
    pub(super) rev: u32,
    pub(super) message: String,
    pub(super) class: Option<Class>,
    pub(super) priority: Option<u8>,

    pub(super) tests: Vec<Test>,
    pub(super) effects: Vec<Effect>,
    pub(super) rates: Vec<Rate>,
    pub(super) steps: Vec<(Place, Op)>,
    /// The sticky buffer; `None` until one is named.
    pub(super) selected: Option<Place>,
    /// How many steps there were when it was named.
    pub(super) selected_at: usize,
    pub(super) variables: Vec<String>,
}

impl<'a> Draft<'a> {
    pub(super) fn read(
        statement: &Statement<'_>,
        dialect: Dialect,
        symbols: &'a mut Symbols,
        bundle: &'a Bundle,
    ) -> Parsed<Self> {
        let heading = header::parse(statement.header, dialect, &mut symbols.variables)?;
        let silent = syntax::named(statement.header).0.eq_ignore_ascii_case("sdrop");
        let mut draft = Self {
            dialect,
            symbols,
            bundle,
            action: heading.action,
            header: heading.header,
            apps: heading.apps,
            services: None,
            directions: [true; 2],
            raw: heading.raw,
            raw_data: false,
            logs: heading.action != Action::Pass && !silent,
            gid: 1,
            sid: None,
            rev: 0,
            message: String::new(),
            class: None,
            priority: None,
            tests: heading.test.into_iter().collect(),
            effects: Vec::new(),
            rates: Vec::new(),
            steps: Vec::new(),
            selected: None,
            selected_at: 0,
            variables: Vec::new(),
        };
        for &(keyword, value) in &statement.options {
            keywords::apply(&mut draft, keyword, value)?;
            if draft.steps.len() > MAX_STEPS {
                return Err(format!("the rule has more than {MAX_STEPS} steps"));
            }
        }
        Ok(draft)
    }

    pub(super) fn is_snort(&self) -> bool {
        self.dialect != Dialect::Suricata
    }

    /// Where the next step goes. Without a sticky buffer, a relative one follows the last.
    pub(super) fn place(&self, relative: bool) -> Place {
        let last = self
            .steps
            .last()
            .map(|(place, _)| place)
            .filter(|place| relative && !place.is_required());
        self.selected.as_ref().or(last).cloned().unwrap_or(Place::PAYLOAD)
    }

    pub(super) fn push(&mut self, op: Op, relative: bool) {
        self.steps.push((self.place(relative), op));
    }

    /// Adds a step over `field`, whatever buffer is selected.
    pub(super) fn require(&mut self, field: Field, op: Op) {
        let place =
            Place { instance: MAX_STEPS + 1 + self.steps.len(), ..Place::of(Source::Field(field)) };
        // It goes first, out of the way of keywords that refer to the last step.
        self.steps.insert(0, (place, op));
        self.selected_at += 1;
    }

    /// Adds a step after the one just required, over the same value.
    pub(super) fn require_more(&mut self, op: Op) {
        self.steps.insert(1, (self.steps[0].0.clone(), op));
        self.selected_at += 1;
    }

    pub(super) fn last_content(&mut self) -> Parsed<(&mut Place, &mut Content)> {
        let content = self.steps.iter_mut().rev().find_map(|(place, op)| match op {
            Op::Content(content) if !place.is_required() => Some((place, content)),
            _ => None,
        });
        content.ok_or_else(|| "it must follow a content".into())
    }

    pub(super) fn operand(&self, text: &str) -> Parsed<Operand> {
        self.variable(text).map_or_else(
            || syntax::number(text).map(Operand::Fixed),
            |index| Ok(Operand::Variable(index)),
        )
    }

    pub(super) fn variable(&self, name: &str) -> Option<u8> {
        self.variables.iter().position(|known| known == name).map(|index| index as u8)
    }

    pub(super) fn define_variable(&mut self, name: &str) -> Parsed<u8> {
        if self.variable(name).is_none() {
            self.variables.push(name.to_owned());
        }
        let index = self.variable(name).filter(|&index| usize::from(index) < MAX_VARIABLES);
        index.ok_or_else(|| format!("a rule may have {MAX_VARIABLES} variables at most"))
    }

    pub(super) fn signature(&self) -> Parsed<Arc<Signature>> {
        let class = self.class.as_ref();
        Ok(Arc::new(Signature {
            gid: self.gid,
            sid: self.sid.ok_or("the rule has no sid")?,
            rev: self.rev,
            message: self.message.as_str().into(),
            category: class.map_or_else(Arc::default, |class| Arc::clone(&class.description)),
            severity: self
                .priority
                .or(class.map(|class| class.priority))
                .unwrap_or(DEFAULT_PRIORITY),
        }))
    }
}
