//! Ordered, first-match policy. It is asked once for each flow.

use std::num::NonZeroU32;
use std::sync::Arc;

use ngfwd_config::{Action, Config};
use ngfwd_wire::DropReason;

use crate::classifier::{Classifier, Question};

/// A rule's place in the policy, from 1.
pub(crate) type RuleNumber = NonZeroU32;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ruling {
    pub(crate) rule: Option<RuleNumber>,
    pub(crate) refusal: Option<DropReason>,
    pub(crate) inspect: bool,
    pub(crate) uplink: Option<u16>,
}

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    classifier: Classifier,
    rules: Vec<(Arc<str>, Ruling)>,
    otherwise: Ruling,
}

impl Policy {
    pub(crate) fn new(config: &Config) -> Self {
        let rules = config.policy.iter().zip(1..).map(|(rule, number)| {
            let refusal = match rule.action {
                Action::Allow => None,
                Action::Drop => Some(DropReason::PolicyDrop),
                Action::Reject => Some(DropReason::PolicyReject),
            };
            let (inspect, uplink) = (rule.inspect, rule.uplink.map(|port| port as u16));
            (
                rule.name.as_str().into(),
                Ruling { rule: RuleNumber::new(number), refusal, inspect, uplink },
            )
        });
        let refusal = Some(DropReason::PolicyDefault);
        Self {
            classifier: Classifier::new(config.policy.iter().map(|rule| &rule.selector)),
            rules: rules.collect(),
            otherwise: Ruling { rule: None, refusal, inspect: false, uplink: None },
        }
    }

    pub(crate) fn inspect_all() -> Self {
        let otherwise = Ruling { rule: None, refusal: None, inspect: true, uplink: None };
        Self { otherwise, ..Self::new(&Config::default()) }
    }

    pub(crate) fn judge(&self, question: &Question<'_>) -> Ruling {
        self.classifier.first(question).map_or(self.otherwise, |at| self.rules[at].1)
    }

    pub(crate) fn name(&self, rule: Option<RuleNumber>) -> Option<Arc<str>> {
        self.rules.get(rule?.get() as usize - 1).map(|(name, _)| name.clone())
    }
}
