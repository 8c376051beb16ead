//! From rule files to [`Rule`]s. A rule is either honoured in full or rejected with its reason.

mod classes;
mod dialect;
mod draft;
mod header;
mod keywords;
mod lower;
mod sources;
mod symbols;
mod syntax;
mod variables;

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

pub use dialect::Dialect;
use draft::Draft;
use symbols::Symbols;
use syntax::Statement;
use variables::Variables;

use crate::Error;
use crate::rule::{Header, Rule, address_key};

/// Why a rule is rejected, in words for its author.
type Parsed<T = ()> = Result<T, String>;

#[derive(Clone, Debug, Default)]
pub struct RuleOptions {
    /// Files, folders of `*.rules`, or `.tar.gz` archives of them.
    pub paths: Vec<PathBuf>,
    /// Added to, or replacing, the stock variables.
    pub variables: BTreeMap<String, String>,
    /// Overrides recognition.
    pub dialect: Option<Dialect>,
}

impl RuleOptions {
    /// A test for membership of `HOME_NET`.
    pub fn home_net(&self) -> Result<impl Fn(IpAddr) -> bool + Send + 'static + use<>, Error> {
        let set = Variables::new(&self.variables)?.addresses("$HOME_NET");
        let set = set.map_err(|problem| Error::Variable { name: "HOME_NET".into(), problem })?;
        Ok(move |address| set.contains(address_key(address)))
    }
}

#[derive(Clone, Debug)]
pub struct Rejected {
    pub sid: Option<u32>,
    pub file: PathBuf,
    pub line: usize,
    pub reason: String,
}

#[derive(Debug)]
pub struct RuleSet {
    pub(crate) rules: Vec<Rule>,
    pub(crate) headers: Vec<Header>,
    pub(crate) flow_bits: usize,
    rejected: Vec<Rejected>,
}

impl RuleSet {
    pub fn load(options: &RuleOptions) -> Result<Self, Error> {
        let mut loader = Loader {
            options,
            symbols: Symbols::new(Variables::new(&options.variables)?),
            rules: Vec::new(),
            rejected: Vec::new(),
            files: Vec::new(),
            origins: HashMap::new(),
        };
        for path in &options.paths {
            let bundle = sources::open(path)?;
            if let Some(text) = bundle.beside(Path::new("classification.config"))? {
                loader.symbols.classes.read(&text);
            }
            bundle.each_rule_file(|file, text| loader.add_file(&bundle, file, text))?;
        }
        let Loader { symbols, rules, rejected, .. } = loader;
        let flow_bits = symbols.flow_bits.len();
        Ok(Self { rules, headers: symbols.into_headers(), flow_bits, rejected })
    }

    pub fn loaded(&self) -> usize {
        self.rules.len()
    }

    pub fn rejected(&self) -> &[Rejected] {
        &self.rejected
    }
}

struct Loader<'a> {
    options: &'a RuleOptions,
    symbols: Symbols,
    rules: Vec<Rule>,
    rejected: Vec<Rejected>,
    files: Vec<PathBuf>,
    /// By gid and sid.
    origins: HashMap<(u32, u32), Origin>,
}

#[derive(Clone, Copy)]
struct Origin {
    rule: usize,
    file: usize,
    line: usize,
}

impl Loader<'_> {
    fn add_file(&mut self, bundle: &sources::Bundle, file: &Path, text: &str) {
        self.files.push(file.to_owned());
        let lines: Vec<_> = syntax::rule_lines(text).collect();
        let usual = || dialect::most_common(lines.iter().map(|(_, text)| &**text));
        let mut fallback = None;
        for (line, text) in &lines {
            let dialect = self.options.dialect.or_else(|| dialect::evident(text));
            let dialect = dialect.unwrap_or_else(|| *fallback.get_or_insert_with(usual));
            let rule = Statement::parse(text, dialect)
                .and_then(|statement| Draft::read(&statement, dialect, &mut self.symbols, bundle))
                .and_then(lower::lower);
            match rule {
                Ok(rule) => self.add_rule(rule, *line),
                Err(reason) => {
                    self.rejected.push(Rejected {
                        sid: syntax::sid(text),
                        file: file.to_owned(),
                        line: *line,
                        reason,
                    });
                }
            }
        }
    }

    /// Of two rules with one sid, the higher revision stays, or else the first.
    fn add_rule(&mut self, rule: Rule, line: usize) {
        let (gid, sid, rev) = (rule.signature.gid, rule.signature.sid, rule.signature.rev);
        let mut other = Origin { rule: self.rules.len(), file: self.files.len() - 1, line };
        let kept = self.origins.entry((gid, sid)).or_insert(other);
        let Some(earlier) = self.rules.get_mut(kept.rule) else { return self.rules.push(rule) };
        if rev > earlier.signature.rev {
            *earlier = rule;
            other.rule = kept.rule;
            std::mem::swap(kept, &mut other);
        }
        let reason = format!(
            "the rule at {}:{} has the same sid",
            self.files[kept.file].display(),
            kept.line
        );
        self.rejected.push(Rejected {
            sid: Some(sid),
            file: self.files[other.file].clone(),
            line: other.line,
            reason,
        });
    }
}
