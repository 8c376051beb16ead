//! A file on a block list is just as unwelcome inside an archive.

use ngfwd_protocols::Field;

use crate::rule::{Op, Rule, Section, SetTest, Source};

/// The same rule about zip members, for one that looks a file's SHA-256 up in a block list.
pub(super) fn twin(rule: &Rule) -> Option<Rule> {
    let is_lookup = |section: &Section| {
        section.source == Source::Field(Field::FileSha256)
            && matches!(*section.ops, [Op::Dataset { test: SetTest::Member, .. }])
    };
    let at = rule.sections.iter().position(is_lookup)?;
    let mut twin = rule.clone();
    twin.sections[at].source = Source::Field(Field::ZipMemberSha256);
    Some(twin)
}
